import io
import tarfile

import pytest
from django.test import Client as DjangoClient
from django.utils import timezone

from gridconsole.jobs.models import Checkpoint
from gridconsole.protocol import Outcome
from gridconsole.results.models import Bundle
from gridconsole.results.tasks import settle_files
from gridconsole.storage import collection
from gridconsole.storage.models import Blob, Piece, Upload
from tests.storage.conftest import content_of, files_in, sha, tar_of


def test_a_node_fetches_only_what_its_claims_need(client, join, node, started, bench):
    used, unused = (client.upload(io.BytesIO(data)).digest for data in (b"0123456789", b"private"))
    started(inputs=[{"digest": used, "path": "x"}])
    answer = node.http.get(f"/agent/blobs/{used}", headers={"Range": "bytes=4-"})
    assert (answer.status_code, answer.content) == (206, b"456789")
    assert node.http.get(f"/agent/blobs/{unused}").status_code == 404
    assert join("n2").http.get(f"/agent/blobs/{used}").status_code == 404
    bench.run_to_the_end()
    assert node.http.get(f"/agent/blobs/{used}").status_code == 404


def test_a_checkpoint_is_replaced_whole_and_only_by_its_live_attempt(client, join, node, started, bench, alice):
    job = started(checkpoint={"files": ["n"]})
    first, second = tar_of({"n": b"1"}), tar_of({"n": b"2" * 20_000})
    assert node.send(job, first, kind="checkpoint").json() == {"stored": len(first)}
    path = f"/agent/bundles/{node.attempt(job)}/checkpoint/{sha(second)}?size={len(second)}"
    assert node.http.put(path, second[:1000]).json() == {"stored": 1000}
    assert node.http.put(f"{path}&offset=5000", second[5000:]).json() == {"stored": 1000}
    assert join("n2").http.put(f"{path}&offset=1000", second[1000:]).status_code == 410
    assert b"".join(client.read_checkpoint(job)) == first
    assert node.http.put(f"{path}&offset=1000", second[1000:]).json() == {"stored": len(second)}
    assert content_of(node.http.get(f"/agent/blobs/{sha(second)}")) == second
    assert client.storage().used == client.storage().checkpoints == len(second)
    assert b"The next attempt starts from it" in alice.get(f"/jobs/{job}").content
    bench.run_to_the_end()
    assert node.send(job, first, kind="checkpoint").status_code == 410
    settle_files()
    assert (Checkpoint.objects.count(), client.storage().used) == (0, 0)


@pytest.mark.parametrize(
    ("bundle", "cause"),
    [
        ({"../x": b""}, "leads outside"),
        ({"x": {"type": tarfile.SYMTYPE, "linkname": "/etc/passwd"}}, "leads outside"),
        ({"x": {"type": tarfile.SYMTYPE, "linkname": "y"}, "x/z": b""}, "is not a folder"),
        (b"not an archive", "not a tar archive"),
    ],
)
def test_a_bad_bundle_is_refused_and_takes_no_room(node, started, bundle, cause):
    answer = node.send(started(outputs=["x"]), bundle)
    assert (answer.status_code, Upload.objects.count()) == (422, 0)
    assert cause in answer.json()["detail"]


def test_results_count_towards_the_quota(node, started, admin, connect):
    job = started(outputs=["x"])
    assert connect(admin).set_quota("alice", "0").quota == 0
    assert node.send(job, {"x": b"1"}).status_code == 413
    connect(admin).set_quota("alice", None)
    assert node.send(job, {"x": b"1"}).status_code == 200


def test_a_checkpoint_with_no_room_leaves_the_earlier_one(client, node, started, settings):
    job, settings.STORAGE_QUOTA_MB = started(checkpoint={"files": ["n"]}), 1
    node.send(job, {"n": bytes(600_000)}, kind="checkpoint")
    assert node.send(job, second := {"n": bytes(700_000)}, kind="checkpoint").status_code == 200
    assert node.send(job, {"n": bytes(1_100_000)}, kind="checkpoint").status_code == 413
    assert files_in(b"".join(client.read_checkpoint(job))) == second


def test_a_later_attempts_results_replace_an_earlier_ones(client, node, started, bench):
    node.send(job := started(outputs=["*"], retries=1), {"old": bytes(50_000)})
    node.agent.finish_all(Outcome.FAILED, 1)
    bench.settle()
    node.send(job, bundle := tar_of({"new": b""}))
    assert [(each.name, each.attempt) for each in client.results(job)] == [("new", 2)]
    assert client.storage().used == len(bundle)


def test_each_result_downloads_alone_as_an_attachment(client, node, started, alice, bob):
    job = started(outputs=["."])
    files = {"a/<b>.html": b"<script>", "caf\udce9": b"x", "same": {"type": tarfile.LNKTYPE, "linkname": "a/<b>.html"}}
    assert node.send(job, files).json() == node.send(job, files).json()
    page, odd, same = client.results(job)
    assert (odd.name, same.digest) == ("caf%E9", sha(b"<script>"))
    answer = alice.get(f"/api/v1/jobs/{job}/results/{page.id}")
    assert (answer.content, answer["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert answer["Content-Disposition"].startswith("attachment")
    assert b"a/&lt;b&gt;.html" in alice.get(f"/jobs/{job}").content
    for path in ("results", f"results/{page.id}", "results.tar", "checkpoints", "named-streams", "files"):
        assert bob.rest("GET", f"/jobs/{job}/{path}").status_code == 403
    assert bob.rest("GET", f"/jobs/{bob.submit()}/results/{page.id}").status_code == 404
    whole = b"".join(client.read_archive(job))
    assert files_in(whole)[f"job-{job}/same"] == b"<script>"
    assert files_in(b"".join(client.read_archive(job, files=[odd.id]))) == {f"job-{job}/caf%E9": b"x"}
    assert bob.rest("GET", f"/jobs/{bob.submit()}/results.tar?files={page.id}").status_code == 404
    assert "at most 500 ids" in alice.rest("GET", f"/jobs/{job}/results.tar?files=x").json()["detail"]
    assert b"".join(client.read_archive(job, start=515)) == whole[515:]


def test_a_download_resumes_only_the_same_bytes(node, started, alice):
    job = started(outputs=["x"], task_count=2)
    node.send(job, {"x": b"first"})
    path = f"/api/v1/jobs/{job}/results.tar"
    whole = alice.get(path)
    resuming = {"Range": "bytes=512-", "If-Range": whole["ETag"]}
    rest = alice.get(path, headers=resuming)
    assert (rest.status_code, rest.content) == (206, whole.content[512:])
    node.send(job, {"x": b"second"}, 1)
    anew = alice.get(path, headers=resuming)
    assert anew.status_code == 200
    assert files_in(anew.content) == {f"job-{job}/task-0/x": b"first", f"job-{job}/task-1/x": b"second"}


def test_an_operator_may_read_results_and_a_stranger_or_a_node_may_not(client, node, started, operator):
    node.send(job := started(outputs=["x"]), {"x": b"private"})
    path = f"/api/v1/jobs/{job}/results/{client.results(job).items[0].id}"
    assert operator.get(path).content == b"private"
    assert DjangoClient().get(path).status_code == node.http.get(path).status_code == 401
    assert node.http.get(f"/agent/blobs/{Bundle.objects.get().blob_id}").status_code == 404


def test_another_users_page_of_a_job_names_none_of_its_files(node, started, bob):
    node.send(job := started(outputs=["*"]), {"secret-name": b""})
    assert b"secret-name" not in bob.get(f"/jobs/{job}").content


def test_a_replaced_checkpoint_leaves_the_disk_in_minutes_unless_another_task_has_it(node, started):
    job, (shared, own, last) = started(checkpoint={"files": ["n"]}, task_count=2), (tar_of({n: b""}) for n in "abc")
    for index, data in ((1, shared), (0, shared), (0, own), (0, last)):
        node.send(job, data, index, kind="checkpoint")
    collection.sweep(timezone.now())
    assert Blob.objects.count() == 3
    collection.sweep(timezone.now() + collection.BRIEF_GRACE)
    assert set(Piece.objects.values_list("blob", flat=True)) == {sha(shared), sha(last)}
