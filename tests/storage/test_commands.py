"""`grid fetch` and `grid storage`."""

import io
import json
import tarfile

import pytest

from gridconsole.results.tasks import settle_files
from tests.storage.conftest import tar_of, tree


@pytest.fixture
def job(node, started, bench):
    job = started(outputs=["."], name="train")
    node.send(job, {"out/model.pt": b"weights", "clear\x1b[2J": b"", "empty": {"type": tarfile.DIRTYPE}})
    bench.run_to_the_end()
    settle_files()
    return job


def test_fetch_says_what_came_and_what_it_replaced(grid, job, tmp_path):
    first = grid("fetch", job)
    assert first.stdout.endswith(f"out/model.pt (7 B)\nFetched 2 files (7 B) into {tmp_path}.\n")
    assert "\x1b" not in first.stdout
    (tmp_path / "out/model.pt").write_text("changed")
    again = grid("fetch", job).stdout
    assert "out/model.pt (7 B), replacing the one that was here" in again and "1 already there" in again
    assert json.loads(grid("fetch", job, "--to", "a/b", "--json").stdout)["folder"] == str(tmp_path / "a/b")
    assert (tmp_path / "a/b/out/model.pt").read_text() == "weights"


def test_a_list_fetches_nothing(grid, job, tmp_path):
    assert grid("fetch", job, "--list").stdout.splitlines()[2:] == ["0     folder  empty", "0     7 B     out/model.pt"]
    assert json.loads(grid("fetch", job, "--list", "--json").stdout)["count"] == 3
    assert not any(tmp_path.iterdir())


def test_one_file_in_the_way_does_not_stop_the_rest(grid, job, tmp_path):
    (tmp_path / "out/model.pt").mkdir(parents=True)
    result = grid("fetch", job)
    assert (result.exit_code, result.stderr) == (1, "Not fetched: 'out/model.pt' is already a folder.\n")
    assert tree(tmp_path) == {"clear\x1b[2J": b""}


def test_a_refused_fetch_makes_no_folder(grid, job, bob, tmp_path):
    assert "no job 999" in grid("fetch", 999, "--to", "new").stderr
    assert "no task 5" in grid("fetch", job, "--task", 5, "--to", "new").stderr
    assert "Only its owner or an operator" in grid("fetch", job, "--to", "new", by=bob).stderr
    assert not any(tmp_path.iterdir())
    (tmp_path / "file").touch()
    assert "Cannot write in file" in grid("fetch", job, "--to", "file").stderr


def test_fetch_explains_why_nothing_came(grid, job, started, bench):
    other = started()
    assert f"Job {other} is still running" in grid("fetch", other).stderr
    bench.run_to_the_end()
    assert f"Job {other} has no results to fetch" in grid("fetch", other).stderr
    grid("storage", "delete", job)
    for words in ([], ["--list"]):
        result = grid("fetch", job, *words)
        assert result.exit_code == 1 and f"The results of job {job} were deleted on" in result.stderr


def test_checkpoints_are_listed_and_fetched_as_archives(grid, node, started, tmp_path):
    node.send(job := started(checkpoint={"files": ["n"]}), saved := tar_of({"n": b"7"}), kind="checkpoint")
    assert grid("fetch", job, "--checkpoints", "--list").stdout.splitlines()[1].split()[:4] == ["0", "1", "10", "KiB"]
    grid("fetch", job, "--checkpoints")
    assert tree(tmp_path) == {f"job-{job}-task-0-checkpoint.tar": saved}


def test_storage_shows_use_and_the_schedule(grid, job, bob, operator):
    shown = grid("storage").stdout
    for text in ("alice has used 10 KiB of 100 GiB.", "10 KiB, kept 30 days after the job ends", "results  train"):
        assert text in shown
    assert grid("storage", "--user", "alice", by=operator).stdout == shown
    assert json.loads(grid("storage", "--json").stdout)["jobs"]["items"][0]["job"] == job
    for words in (["-u", "alice"], ["uploads", "-u", "alice"], ["-u", "alice", "uploads"], ["users"], ["delete", job]):
        assert "may see or delete a user's stored files" in grid("storage", *words, by=bob).stderr


def test_an_upload_is_deleted_by_the_start_of_its_digest(grid, client):
    digest = client.upload(io.BytesIO(b"data"), name="data.csv").digest
    assert grid("storage", "uploads").stdout.split()[4::4] == [digest[:12], "data.csv"]
    assert "No uploads have a digest that starts with 'zz'" in grid("storage", "delete", "--upload", "zz").stderr
    assert grid("storage", "delete", "--upload", digest[:6]).exit_code == 0
    assert client.storage().used == 0


def test_only_an_admin_sets_a_quota(grid, admin, operator):
    assert grid("storage", "quota", "alice", "2T", by=admin).stdout == "alice has used 0 B of 2 TiB.\n"
    assert "alice  0 B   2 TiB\n" in grid("storage", "users", by=operator).stdout
    assert "Only an admin" in grid("storage", "quota", "alice", "3T", by=operator).stderr
    assert "is not a size" in grid("storage", "quota", "alice", "lots", by=admin).stderr
    assert "There is no user carol" in grid("storage", "quota", "carol", "1G", by=admin).stderr
    assert "100 GiB" in grid("storage", "quota", "alice", "default", by=admin).stdout
