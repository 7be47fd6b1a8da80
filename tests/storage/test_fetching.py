import io
import os
import random
import tarfile

import httpx
import pytest

from gridconsole.client import GridError, Unreachable, transfers
from gridconsole.protocol import Outcome
from tests.storage.conftest import tree

BIG = random.Random(2).randbytes(9_000_000)


@pytest.fixture
def big_job(node, started):
    node.send(job := started(outputs=["big"], task_count=2), {"big": BIG})
    return job


def stop_part_way(client, job, folder):
    def go_down(request, response):
        if "Range" in request.headers and client.wire.received > 4_000_000:
            raise httpx.ConnectError("refused")
        return response

    client.wire.bytes_per_answer, client.wire.tamper = 4_000_000, go_down
    with pytest.raises(Unreachable, match="Run it again to go on from where it stopped"):
        client.fetch(job, folder)
    client.wire.__init__()


def test_a_fetch_rides_out_any_number_of_breaks_and_gets_no_byte_twice(client, big_job, tmp_path):
    client.wire.bytes_per_answer = 1_000_001
    client.fetch(big_job, tmp_path)
    assert tree(tmp_path) == {"big": BIG}
    assert client.wire.received < len(BIG) + 2000


def test_a_second_run_goes_on_from_the_first_and_a_third_skips(client, big_job, tmp_path):
    stop_part_way(client, big_job, tmp_path)
    assert not (tmp_path / "big").exists()
    said = []
    assert client.fetch(big_job, tmp_path, tell=said.append).written == ["big"]
    assert said[0] == "big (9 MiB), going on from 4 MiB"
    assert 5_000_000 < client.wire.received < 5_002_000
    assert tree(tmp_path) == {"big": BIG}
    assert client.fetch(big_job, tmp_path).present == ["big"]


def test_a_damaged_part_is_fetched_afresh(client, big_job, tmp_path):
    stop_part_way(client, big_job, tmp_path)
    next(tmp_path.iterdir()).write_bytes(b"damage")
    client.fetch(big_job, tmp_path)
    assert tree(tmp_path) == {"big": BIG}


def test_wrong_bytes_never_replace_a_file(client, big_job, tmp_path):
    (tmp_path / "big").write_bytes(b"mine")
    client.wire.tamper = lambda request, got: httpx.Response(200, content=b"x") if got.status_code == 206 else got
    with pytest.raises(GridError, match="does not match its SHA-256"):
        client.fetch(big_job, tmp_path)
    assert tree(tmp_path) == {"big": b"mine"}


def test_a_proxy_may_ignore_the_range(client, big_job):
    file_id = client.results(big_job).items[0].id
    client.wire.tamper = lambda request, got: httpx.Response(200, content=iter([BIG[:10], BIG[10:30], BIG[30:]]))
    assert b"".join(client.read_result(big_job, file_id, 20)) == BIG[20:]


def test_an_archive_that_changes_during_a_break_is_not_spliced(client, node, big_job):
    client.wire.bytes_per_answer = 1000
    pieces = client.read_archive(big_job)
    next(pieces)
    node.send(big_job, {"more": b""}, 1)
    with pytest.raises(GridError, match="changed on the console"):
        next(pieces)


def test_a_long_transfer_says_how_far_it_has_got(client, big_job, tmp_path, monkeypatch):
    monkeypatch.setattr(transfers, "TELL_EVERY_S", 0)
    client.wire.bytes_per_answer, down, up = 4_500_000, [], []
    client.fetch(big_job, tmp_path, tell=down.append)
    client.upload(io.BytesIO(BIG), name="big", tell=up.append)
    assert "  50% of 9 MiB" in down
    assert up == ["Sending big (9 MiB).", "  44% of 9 MiB", "  88% of 9 MiB"]


def test_small_files_come_many_to_a_request(client, node, started, tmp_path):
    job, requests = started(outputs=["*"], task_count=2), []
    members = [{f"{task}/{number}": b"%d" % (number * task) for number in range(210)} for task in (0, 1)]
    for task in (0, 1):
        node.send(job, members[task], task)
    client.wire.tamper = lambda request, response: requests.append(request) or response
    client.fetch(job, tmp_path)
    assert tree(tmp_path) == members[0] | members[1]
    assert sum("Range" in each.headers for each in requests) == 3


def test_programs_links_and_empty_folders_come_back_as_they_were(client, node, started, tmp_path):
    members = {"bin/run": {"mode": 0o4755}, "empty": {"type": tarfile.DIRTYPE}, "zero": b""}
    node.send(job := started(outputs=["."]), members | {"go": {"type": tarfile.SYMTYPE, "linkname": "bin/run"}})
    client.fetch(job, tmp_path)
    assert (tmp_path / "go").stat().st_mode & 0o4100 == 0o100
    assert os.readlink(tmp_path / "go") == "bin/run"
    assert (tmp_path / "empty").is_dir() and (tmp_path / "zero").read_bytes() == b""


def test_a_link_that_would_lead_outside_is_not_made(client, node, started, tmp_path):
    targets = {"up": "UP", "root": "ROOT", "through": "door/file"}
    links = {name: {"type": tarfile.SYMTYPE, "linkname": target} for name, target in targets.items()}
    node.send(job := started(outputs=["."]), links)
    (folder := tmp_path / "to").mkdir()
    (folder / "door").symlink_to(tmp_path)

    def retarget(request, response):
        return httpx.Response(200, content=response.content.replace(b"UP", b"..").replace(b"ROOT", bytes(tmp_path)))

    client.wire.tamper = retarget
    assert ["leads outside" in each for each in client.fetch(job, folder, strict=False).problems] == [True] * 3
    assert os.listdir(folder) == ["door"]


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
        if "Range" in request.headers:
            return response
        content = response.content.replace(b"UP", b"../outside/up").replace(b"ROOT", bytes(outside / "root"))
        return httpx.Response(response.status_code, content=content)

    client.wire.tamper = rename
    fetched = client.fetch(job, folder, strict=False)
    assert (sorted(fetched.written), len(fetched.problems)) == (["hard", "ok", "soft"], 3)
    assert tree(outside) == {"file": b"old"}
