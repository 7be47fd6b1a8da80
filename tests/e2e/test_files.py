"""Files on their way to a job and back, through a real console."""

import random
import signal
import sys
from datetime import date, timedelta

import pytest

from benchmarks.transfers import round_trip
from gridconsole.client import Client
from tests.relay import Relay
from tests.rig import Console, until
from tests.storage.conftest import sha, tree

MB = 1_000_000
SCRIPT = """
mkdir -p out/deep
cat src/a.txt table.csv > out/deep/joined
cp data.bin copy.bin
ln -s "$1" out/away
"""


@pytest.fixture
def data(unique):
    """No test's upload is spared by another's."""
    return random.Random(unique("data")).randbytes(30 * MB)


def job_keeping(client, path):
    job = client.wait(client.submit(["true"], inputs=client.stage(path), outputs=[path.name]).id, 60)
    assert job.state == "completed"
    return job.id


def test_a_folder_and_an_input_go_out_and_declared_outputs_come_back(console, tmp_path, workspace, data):
    (project := tmp_path / "project/src").mkdir(parents=True)
    files = {"project/run.sh": SCRIPT, "project/src/a.txt": "a\n", "elsewhere.csv": "b\n", workspace / "open": "c"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (project.parent / "data.bin").write_bytes(data[: 5 * MB])
    (project.parent / "door").symlink_to(workspace)
    options = ["--upload", "--input=../elsewhere.csv=table.csv", "--keep=out", "--keep=copy.*"]
    submitted = console.run("grid", "submit", *options, "--", "sh", "run.sh", workspace / "open", cwd=project.parent)
    assert "Left out: 'door' is a link" in submitted.stderr and "Sending data.bin (5 MiB)." in submitted.stderr
    job = console.admin.wait(int(submitted.stdout.split()[2].rstrip(":")), 60)
    fetched = console.run("grid", "fetch", str(job.id), "--to", tmp_path / "back")
    assert (job.state, fetched.returncode) == ("completed", 0)
    assert tree(tmp_path / "back") == {"out/deep/joined": b"a\nb\n", "copy.bin": data[: 5 * MB]}
    assert "'out/away' leads outside the working folder" in console.admin.task(job.id).attempts[0].note


def test_a_quota_refuses_an_upload_and_fails_a_task_with_the_same_advice(console, new_user, tmp_path):
    user = new_user(role="admin")
    name, env = user.storage().user, {"GRID_URL": console.url, "GRID_TOKEN": user.login.token}
    console.admin.set_quota(name, "2M")
    (tmp_path / "large").write_bytes(bytes(3 * 1024**2))
    refused = console.run("grid", "submit", "--input", tmp_path / "large", "--", "true", env=env)
    assert refused.returncode == 1
    assert f"no room for 3 MiB more: {name} has used 0 B of a storage quota of 2 MiB. Delete files" in refused.stderr

    job = user.wait(user.submit(script="head -c 3000000 /dev/zero > large", outputs=["large"]).id, 60)
    assert job.state == "failed" and "storage quota of 2 MiB. Delete files" in user.task(job.id).attempts[0].reason
    console.admin.set_quota(name, None)
    user.retry(job.id)
    assert until(lambda: user.results(job.id).items)[0].size == 3 * MB


def test_transfers_carry_on_over_a_network_that_keeps_breaking(console, tmp_path, data):
    (source := tmp_path / "data").write_bytes(data)
    with Relay(console.port, bytes_per_connection=9 * MB) as relay, Client(relay.url, console.admin.login.token) as far:
        job_id = job_keeping(far, source)
        assert relay.breaks == 3 and relay.carried["up"] < len(data) + 4 * MB
        far.fetch(job_id, tmp_path / "back")
        assert relay.breaks >= 6 and relay.carried["down"] < len(data) + MB
    assert tree(tmp_path / "back") == {"data": data}


def test_grid_goes_on_from_where_it_was_killed(console, tmp_path, data):
    def kill_then_repeat(way, has_begun, *words):
        token = {"GRID_TOKEN": console.admin.login.token}
        with Relay(console.port, stalls_after=21 * MB) as relay:
            grid = console.spawn([console.bin / "grid", *words], token | {"GRID_URL": relay.url})
            until(has_begun)
            grid.stop(signal.SIGKILL)
        with Relay(console.port) as relay:
            again = console.run("grid", *words, env=token | {"GRID_URL": relay.url})
        assert again.returncode == 0 and 8 * MB < relay.carried[way] < 11 * MB
        return again.stdout

    def is_partly_up():
        return any(each.digest == sha(data) and each.stored >= 20 * MB for each in console.admin.uploads())

    def is_partly_down():
        return any(each.stat().st_size >= 20 * MB for each in back.glob(".grid-*"))

    (source := tmp_path / "data").write_bytes(data)
    back = tmp_path / "back"
    job_id = int(kill_then_repeat("up", is_partly_up, "submit", "-q", f"--input={source}", "--keep=data", "--", "true"))
    console.admin.wait(job_id, 60)
    kill_then_repeat("down", is_partly_down, "fetch", str(job_id), f"--to={back}")
    assert tree(back) == {"data": data}


@pytest.fixture(scope="module")
def own_console():
    with Console() as console:
        yield console


@pytest.mark.skipif(sys.platform != "linux", reason="it reads each process's peak memory from /proc")
def test_no_process_holds_a_large_file_in_memory(own_console):
    assert [str(each) for each in round_trip(own_console, 200) if each.is_missed] == []


def test_transfers_outlast_the_web_server(own_console, tmp_path, data):
    class KillsWeb:
        """A file whose reader, on sending the middle of it, finds the server gone."""

        def __init__(self, file):
            self.read, self._file = file.read, file

        def seek(self, offset):
            if offset == 16 * MB:
                own_console.child("launcher web").kill()
            return self._file.seek(offset)

    (source := tmp_path / "data").write_bytes(data)
    client = own_console.admin
    with source.open("rb") as file:
        assert client.upload(KillsWeb(file)).digest == sha(data)
    job_id = job_keeping(client, source)
    pieces = client.read_result(job_id, client.results(job_id).items[0].id)
    first = next(pieces)
    own_console.child("launcher web").kill()
    assert first + b"".join(pieces) == data


def test_the_worker_expires_old_results(own_console):
    client = own_console.admin
    job = client.wait(client.submit(script="echo kept; echo 1 > x", outputs=["x"]).id, 60)
    long_ago = f"{date.today() - timedelta(32)} 00:00:00"  # As Django writes it: SQLite compares the text.
    own_console.tamper(f"UPDATE jobs_job SET finished_at = '{long_ago}' WHERE id = {job.id}")
    as_beat_would = (
        "from gridconsole.celery import app; due = app.conf.beat_schedule['expire stored files'];"
        "app.send_task(due['task'], **due['options'])"
    )
    own_console.run("python", "-c", as_beat_would, check=True)
    until(lambda: client.job_files(job.id).gone)
    refused = own_console.run("grid", "fetch", str(job.id))
    assert refused.returncode == 1 and f"The results of job {job.id} expired on" in refused.stderr
    assert client.output(job.id) == b"kept\n"
