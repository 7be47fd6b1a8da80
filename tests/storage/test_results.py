import io
import os
import random
import tarfile

import httpx
import pytest

from gridconsole.client import GridError, Unreachable
from gridconsole.jobs.models import Checkpoint
from gridconsole.protocol import Outcome
from gridconsole.results.tasks import settle_files
from gridconsole.storage.models import Upload
from tests.storage.conftest import content_of, sha, tar_of

BIG = random.Random(2).randbytes(9_000_000)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    assert tarfile.open(fileobj=io.BytesIO(whole)).extractfile(f"job-{job}/same").read() == b"<script>"
    assert b"".join(client.read_archive(job, start=515)) == whole[515:]


def test_a_fetch_resumes_verifies_and_skips(client, node, started, tmp_path):
    node.send(job := started(outputs=["big"]), {"big": BIG})

    def cut(request, response):
        if client.wire.received > 5_000_000:
            raise httpx.ReadError("cut")
        return response

    client.wire.tamper = cut
    with pytest.raises(Unreachable):
        client.fetch(job, tmp_path)
    assert not (tmp_path / "big").exists()
    client.wire.__init__()
    assert client.fetch(job, tmp_path).written == ["big"]
    assert 5_000_000 < client.wire.received < 5_010_000
    assert tree(tmp_path) == {"big": BIG}
    assert client.fetch(job, tmp_path).present == ["big"]
    client.wire.tamper = lambda request, got: httpx.Response(200, content=b"x") if got.status_code == 206 else got
    with pytest.raises(GridError, match="does not match its SHA-256"):
        client.fetch(job, tmp_path / "again")
    assert tree(tmp_path / "again") == {}


@pytest.mark.parametrize(
    ("names", "landed"), [(["a", "b"], ["a", "b"]), (["a", "A"], ["task-0/a", "task-1/A"])], ids=["apart", "alike"]
)
def test_tasks_do_not_overwrite_each_other(client, node, started, tmp_path, names, landed):
    job = started(outputs=["*"], task_count=2)
    for index, name in enumerate(names):
        node.send(job, {name: b"%d" % index}, index)
    assert client.fetch(job, tmp_path, task=1).written == landed[1:]
    client.fetch(job, tmp_path)
    assert tree(tmp_path) == dict(zip(landed, [b"0", b"1"], strict=True))


def test_streams_go_to_the_names_asked_for_if_those_are_missing(client, node, started, bench, tmp_path):
    groups = [{"count": 2}, {"stdout": "../../away.txt"}]
    job = started(indices="3-5", groups=groups, cwd="/w", stdout="/w/logs/%{job}_%{task:2}.out", stderr="err")
    assert client.fetch(job, tmp_path).written == []
    for claim in list(node.agent.running):
        node.agent.finish(claim, Outcome.COMPLETED, stdout=b"out", stdout_size=3, stderr=b"e", stderr_size=1)
    bench.settle()
    (tmp_path / "away.txt").write_text("mine")
    client.fetch(job, tmp_path)
    errors = {f"task-{index}/err": b"e" for index in (3, 4, 5)}
    assert tree(tmp_path) == {f"logs/{job}_03.out": b"out", f"logs/{job}_04.out": b"out", "away.txt": b"mine", **errors}


def test_a_fetch_stays_in_its_folder_whatever_the_console_says(client, node, started, tmp_path):
    node.send(job := started(outputs=["*"]), dict.fromkeys(["UP", "ROOT", "linked/x", "soft", "hard", "ok"], b"new"))
    folder, outside = tmp_path / "to", tmp_path / "outside"
    folder.mkdir(), outside.mkdir(), (outside / "file").write_bytes(b"old")
    (folder / "linked").symlink_to(outside)
    (folder / "soft").symlink_to(outside / "file")
    os.link(outside / "file", folder / "hard")

    def rename(request, response):
        content = response.content.replace(b"UP", b"../outside/up").replace(b"ROOT", bytes(outside / "root"))
        return httpx.Response(response.status_code, content=content)

    client.wire.tamper = rename
    fetched = client.fetch(job, folder, strict=False)
    assert (sorted(fetched.written), len(fetched.problems)) == (["hard", "ok", "soft"], 3)
    assert tree(outside) == {"file": b"old"}
