"""The agent under Wine, against a real console. Wine's processes are this machine's, so they can be watched."""

import contextlib
import json
import signal
import uuid

import psutil
import pytest

from gridconsole.formats.limits import OUT_OF_MEMORY
from tests.rig import is_alive, until
from tests.windows.wine import SLOW_S, windows_path

NODE = "win"
SHOW_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = ["two words", "a&b|c", "a^b", "!OS!", 'say "hi"', "C:\\a folder\\", "", "(x)", "é€"]
# The middle process ends at once, so that nothing links the last to the first.
DAEMONISING = """
import subprocess, sys, time
daemon = [sys.executable, "-c", "import time; time.sleep(600)", sys.argv[1]]
subprocess.run([sys.executable, "-c", f"import subprocess; subprocess.Popen({daemon!r}, creationflags=8)"])
print("started")
time.sleep(int(sys.argv[2]))
"""
COUNTING = """
import itertools, os, sys, time
print("started")
for count in itertools.count():
    if os.path.exists(sys.argv[1] + ".stop"):
        sys.exit(print("finished"))
    with open(sys.argv[1], "ab") as file:
        file.write(b".")
    time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def agents(machine):
    return [machine.node(NODE, "--cpus=2")]


@pytest.fixture
def client(machine, agents):
    yield machine.console.admin
    machine.console.admin.act_on_many("cancel", state="unfinished")
    assert "Traceback" not in machine.logs, machine.logs


@pytest.fixture
def python(machine, client):
    def submit(code, *arguments, **options):
        return client.submit([machine.job_python, "-c", code, *arguments], **options).id

    return submit


def ended(client, job_id):
    client.wait(job_id, SLOW_S)
    return client.task(job_id).attempts[-1]


def said(client, job_id):
    attempt = ended(client, job_id)
    assert attempt.state == "completed", (attempt, client.output(job_id, stream="stderr"))
    return client.output(job_id).decode().strip().splitlines()


def marked(mark):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] if mark in process.cmdline() else []
    return found


def test_it_joins_as_windows_and_leaves_other_jobs_to_linux(client):
    node = client.node(NODE)
    assert node.shared_account and node.cpus == 2
    assert client.task(client.wait(client.submit(["true"]).id).id).node != NODE


def test_a_batch_script_runs_with_its_variables_output_and_exit_code(client):
    script = "@echo off\ngoto end\necho skipped\n:end\necho %GRID_NODE% %colour%\necho oops>&2\nexit /b 3\n"
    unix = {"PATH": "/usr/bin:/bin", "COLOUR": "red"}
    job_id = client.submit(script=script, env=unix, cwd="/home/ada", cwd_fallback=True).id
    attempt = ended(client, job_id)
    assert (attempt.exit_code, attempt.reason, attempt.node) == (3, "Exited with code 3.", NODE)
    assert client.output(job_id) == b"win red\r\n" and client.output(job_id, stream="stderr") == b"oops\r\n"
    assert "it runs Windows" in attempt.note and attempt.account == client.node(NODE).shared_account


def test_many_short_tasks_share_a_claim_and_leave_no_scratch(machine, client):
    job_id = client.submit(["cmd", "/c", "echo %GRID_TASK_INDEX%"], task_count=12).id
    assert client.wait(job_id, SLOW_S).state == "completed"
    assert [int(client.output(job_id, index)) for index in range(12)] == list(range(12))
    until(lambda: not list(machine.drive.glob("win-scratch/gridagent-*/*")) + list(machine.drive.glob("win/claims/*/")))


def test_arguments_reach_a_program_and_pass_through_a_batch_file_as_text(machine, client, python):
    assert json.loads(said(client, python(SHOW_ARGUMENTS, *AWKWARD, "%OS%"))[0]) == [*AWKWARD, "%OS%"]
    script = f'@echo off\n"{machine.job_python}" -c "{SHOW_ARGUMENTS}" %*\n'
    assert json.loads(said(client, client.submit(script=script, arguments=AWKWARD).id)[0]) == AWKWARD
    assert "line break" in ended(client, client.submit(script=script, arguments=["a\nb"]).id).reason


def test_a_task_has_none_of_its_agents_rights_as_an_administrator(machine, client):
    code = "import win32security as s; print(s.CheckTokenMembership(None, s.ConvertStringSidToSid('S-1-5-32-544')))"
    assert machine.evaluate(code) == "True"
    assert said(client, client.submit([machine.python, "-c", code]).id) == ["False"]


def test_a_crash_and_a_missing_program_are_explained(client, python):
    crash = ended(client, python("import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"))
    assert crash.exit_code == 255 and "0xC0000005, which on Windows means an access violation" in crash.reason
    assert "no such program" in ended(client, client.submit(["nothing"], os="windows").id).reason


def test_a_cancel_ends_the_whole_tree(client, python):
    job_id = python(DAEMONISING, mark := uuid.uuid4().hex, "600")
    until(lambda: client.output(job_id), SLOW_S)
    tree = until(lambda: len(found := marked(mark)) == 2 and found)
    client.cancel(job_id)
    assert ended(client, job_id).state == "cancelled"
    until(lambda: not any(map(is_alive, tree)))


def test_a_daemon_does_not_outlive_its_task(client, python):
    attempt = ended(client, python(DAEMONISING, mark := uuid.uuid4().hex, "0"))
    assert attempt.state == "completed" and "Nothing outlives its task" in attempt.note
    until(lambda: not marked(mark))


def test_a_memory_hog_is_ended_and_its_use_recorded(client, python):
    attempt = ended(client, python("import time; held = b'x' * 300 * 2**20; time.sleep(600)", memory_mb=100))
    assert attempt.reason.startswith(OUT_OF_MEMORY) and attempt.peak_memory_mb > 100


def test_inputs_a_package_and_outputs_arrive_byte_for_byte(client, python, tmp_path):
    (tmp_path / "tool/bin").mkdir(parents=True)
    (tmp_path / "tool/bin/greet.bat").write_bytes(b"@echo hello from the package\r\n")
    client.publish("tool", tmp_path / "tool")
    (tmp_path / "data/deep").mkdir(parents=True)
    (tmp_path / "data/deep/in.bin").write_bytes(data := bytes(range(256)) + b"\r\n\x1a")
    code = r"""
import os, shutil, subprocess
os.makedirs("out/more")
shutil.copy(r"data\deep\in.bin", r"out\more\copy.bin")
subprocess.run("greet", shell=True)
print(os.listdir(os.environ["GRID_PACKAGE_TOOL"]))
"""
    files = {"inputs": client.stage(tmp_path / "data"), "outputs": ["out/*/*.bin"], "packages": ["tool"]}
    job_id = python(code, **files)
    assert said(client, job_id) == ["hello from the package", "['bin']"]
    client.fetch(job_id, tmp_path / "fetched")
    assert (tmp_path / "fetched/out/more/copy.bin").read_bytes() == data


def test_a_task_checkpoints_by_exit_code_and_on_eviction(client, python):
    code = """
import os, pathlib, signal, sys, time
state = pathlib.Path("saved/state")
state.parent.mkdir(exist_ok=True)
if not state.exists():
    state.write_text("first")
    sys.exit(85)
if state.read_text() == "evicted":
    sys.exit(print("resumed", os.environ["GRID_RESUMED"]))
signal.signal(signal.SIGINT, lambda *_: (state.write_text("evicted"), sys.exit()))
print("waiting")
while True:
    time.sleep(0.05)
"""
    job_id = python(code, checkpoint={"files": ["saved"], "exit_code": 85, "signal": "INT"})
    until(lambda: client.output(job_id), SLOW_S)
    client.evict_nodes([NODE], drain=False)
    assert said(client, job_id) == ["resumed 1"]


def test_a_batch_script_works_in_a_folder_on_a_share(machine, client):
    share = machine.folder / "wine/dosdevices/unc/server/share/my work"
    share.mkdir(parents=True)
    said(client, client.submit(script="@echo off\necho here>made.txt\n", cwd=r"\\server\share\my work").id)
    assert (share / "made.txt").read_bytes() == b"here\r\n"


def test_a_task_outlives_its_agent_and_the_next_takes_it_over(machine, agents, client, python, tmp_path):
    job_id = python(COUNTING, windows_path(tmp_path / "count"))
    until(lambda: client.output(job_id), SLOW_S)
    for process in marked(rf"C:\{NODE}-scratch"):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    agents[-1].process.wait(SLOW_S)
    agents.append(machine.node(NODE, "--cpus=2"))
    (tmp_path / "count.stop").touch()
    assert said(client, job_id) == ["started", "finished"] and len(client.task(job_id).attempts) == 1


def test_grid_submits_a_batch_file_and_fetches_its_results(machine, client):
    (folder := machine.drive / "my work").mkdir()
    (folder / "in.txt").write_bytes(b"sent\r\n")
    (folder / "job.bat").write_bytes(b"@echo got %1\r\n@copy in.txt out.txt >nul\r\n")
    done = machine.grid("submit", "--wait", "--upload", "--keep", "out.txt", "job.bat", "*.txt", cwd=folder)
    assert done.returncode == 0 and "got *.txt" in done.stdout, done.stdout
    job_id = max(each.id for each in client.jobs())
    done = machine.grid("fetch", str(job_id), "--to", "results", cwd=folder)
    assert done.returncode == 0, done.stdout
    assert (folder / "results/out.txt").read_bytes() == b"sent\r\n"
    assert NODE in machine.grid("nodes", cwd=folder).stdout


def test_grid_on_linux_sends_a_batch_file_to_windows(machine, client, tmp_path):
    (tmp_path / "job.bat").write_text("@echo on %GRID_NODE% with %~1\n")
    done = machine.console.run("grid", "submit", "--wait", "-q", "job.bat", "two words", cwd=tmp_path, timeout=SLOW_S)
    assert (done.returncode, done.stdout.strip()) == (0, "on win with two words"), done.stderr


def test_an_archive_cannot_leave_its_folder_by_names_that_only_windows_minds(machine):
    code = r"""
import io, os, tarfile
from gridconsole.formats import archives
for name in ("..\\up", "C:\\top", "C:near", "a:stream", "sub/NUL.txt", "dot.", "\\\\server\\share\\x", "sub\\fine"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    try:
        archives.unpack(file, r"C:\unpacked\in")
    except archives.ArchiveError:
        print("refused")
"""
    assert machine.evaluate(code).split() == ["refused"] * 7
    made = [each.relative_to(machine.drive).as_posix() for each in machine.drive.glob("unpacked/**/*")]
    assert sorted(made) == ["unpacked/in", "unpacked/in/sub", "unpacked/in/sub/fine"]
