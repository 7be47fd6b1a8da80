import importlib
import io
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.db import connection
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent
from gridconsole.client import GridError
from gridconsole.jobs.models import OutputChunk
from gridconsole.protocol import Outcome
from gridconsole.results.tasks import expire, settle_files
from gridconsole.storage import collection
from gridconsole.storage.models import Blob, Holding, JobFiles, Piece, Upload
from gridconsole.storage.reading import open_blob
from tests.storage.conftest import sha


def in_days(days):
    return timezone.now() + timedelta(days=days)


@pytest.fixture
def job(client, node, started, bench):
    """It has failed, with an input, a result, and output both in a chunk and in its row."""
    job = started(
        inputs=[{"digest": client.upload(io.BytesIO(b"input"), name="in").digest, "path": "x"}], outputs=["y"]
    )
    node.send(job, {"y": b"result"})
    node.http.post(f"/agent/output/{node.attempt(job)}/stdout/0", b"head ", content_type="application/octet-stream")
    node.agent.finish_all(Outcome.FAILED, 1, stdout=b"tail", stdout_size=9)
    bench.settle()
    settle_files()
    return job


def test_each_kind_expires_in_its_turn_and_says_so(client, job, alice):
    paths = [*Piece.objects.values_list("path", flat=True), OutputChunk.objects.get().path]
    use = client.storage()
    assert (use.uploads, use.results, use.output) == (5, 10240, 9)
    assert list(client.job_files(job).expires_at) == ["inputs", "results", "output"]
    expire(in_days(13))
    assert client.storage() == use
    expire(in_days(15))
    assert (client.storage().uploads, client.results(job).count) == (0, 1)
    with pytest.raises(GridError, match=r"input files of job \d+ expired on"):
        client.retry(job)
    assert alice.rest("POST", "/jobs/bulk", {"action": "retry", "ids": [job]}).json() == {"count": 0}
    expire(in_days(31))
    assert alice.rest("GET", f"/jobs/{job}/results.tar").status_code == 410
    assert b"The results expired on" in alice.get(f"/jobs/{job}").content
    assert client.output(job) == b"head tail"
    expire(in_days(91))
    with pytest.raises(GridError, match="This output expired on"):
        client.output(job)
    assert b"This output expired on" in alice.get(f"/jobs/{job}").content
    assert (client.storage().used, Blob.objects.count()) == (0, 0)
    assert not any(map(default_storage.exists, paths))


def test_nothing_of_a_retried_job_expires(client, job, bench):
    use = client.storage()
    client.retry(job)
    for _ in ("before the controller has seen it", "and after"):
        expire(in_days(100))
        assert client.storage() == use
        bench.settle()


def test_output_from_before_expiry_stays_unless_an_admin_chooses(client, job, settings):
    JobFiles.objects.all().delete()
    migration = importlib.import_module("gridconsole.storage.migrations.0003_existing_output").Migration
    connection.cursor().execute(migration.operations[0].sql)
    expire(in_days(1000))
    assert (client.output(job), client.storage().output) == (b"head tail", 9)
    settings.EXPIRE_OLDER_OUTPUT = True
    expire(in_days(1000))
    assert client.storage().output == 0


def test_a_blob_that_is_used_again_is_not_collected(client, connect, bob):
    digest = client.upload(io.BytesIO(b"data")).digest
    client.delete_upload(digest)
    collection.collect(in_days(0))
    connect(bob).upload(io.BytesIO(b"data"))
    connect(bob).delete_upload(digest)
    collection.collect(in_days(1))  # Someone may have just found it through Bob's upload.
    assert open_blob(Blob.objects.get()).read() == b"data"
    collection.collect(in_days(2))
    assert not Blob.objects.exists() and not Piece.objects.exists()


def test_a_submission_renews_its_uploads_and_a_waiting_job_keeps_them(client, alice):
    digest = client.upload(io.BytesIO(b"data")).digest
    Holding.objects.update(used_at=in_days(-13))
    alice.submit(inputs=[{"digest": digest, "path": "x"}])
    assert Holding.objects.get().used_at > in_days(-1)
    expire(in_days(100))
    assert [each.in_use for each in client.uploads()] == [True]
    with pytest.raises(GridError, match="A job or a package uses"):
        client.delete_upload(digest)


def test_an_abandoned_upload_expires(client, alice):
    alice.rest("PUT", f"/uploads/{sha(b'abcd')}?size=4", b"ab")
    assert [(each.stored, each.size) for each in client.uploads()] == [(2, 4)]
    expire(in_days(3))
    assert not Upload.objects.exists() and not Piece.objects.exists()


def test_files_that_are_deleted_twice_have_not_expired(client, job):
    for _ in range(2):
        client.delete_job_files(job)
        assert [fate.split()[1] for fate in client.job_files(job).gone.values()] == ["deleted"] * 3


def test_the_page_shows_and_deletes_a_jobs_files(client, job, alice, bob, admin, started):
    assert f"Delete the files of job {job}?" in alice.get("/storage").content.decode()
    assert b"in use" in alice.get("/storage?show=uploads").content
    assert b"alice" in admin.get("/storage?show=users").content
    for path in ("/storage?user=alice", "/storage?show=users"):
        assert bob.get(path).status_code == 403
    assert bob.post("/storage/delete", {"job": job}).status_code == 403
    assert bob.post("/storage/quota", {"quota": "1T"}).status_code == 403
    with pytest.raises(GridError, match="has not finished"):
        client.delete_job_files(started())
    alice.post("/storage/delete", {"job": job})
    assert client.storage().used == 0
    with pytest.raises(GridError, match="This output was deleted on"):
        client.output(job)
    assert b"is not a size" in admin.post("/storage/quota?user=alice", {"quota": "lots"}, follow=True).content
    admin.post("/storage/quota?user=alice", {"quota": "2G"})
    assert client.storage().quota == 2 * 1024**3
    assert {"deleted the files of", "set the storage quota of"} <= set(
        AuditEvent.objects.values_list("action", flat=True)
    )
