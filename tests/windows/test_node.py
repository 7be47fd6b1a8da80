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

pytestmark = pytest.mark.takes("wine")

NODE = "win"
OPTIONS = ("--cpus=2", r"--check-dir=C:\checks", "--check-every=2")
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
    (machine.drive / "checks").mkdir()
    return [machine.node(NODE, *OPTIONS)]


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


def restart(machine, agents):
    for process in marked(rf"C:\{NODE}-scratch"):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    agents[-1].process.wait(SLOW_S)
    agents.append(machine.node(NODE, *OPTIONS))


def test_it_joins_as_windows_and_leaves_other_jobs_to_linux(client):
    node = client.node(NODE)
    assert node.shared_account and node.cpus == 2
    for_linux = client.submit(["true"]).id
    assert said(client, client.submit(["cmd", "/c", "echo later"]).id) == ["later"]
    assert not client.task(for_linux).attempts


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
    until(lambda: not machine.find("win-scratch/gridagent-*/*") + machine.find("win/claims/*/"), SLOW_S)


def test_arguments_reach_a_program_and_pass_through_a_batch_file_as_text(machine, client, python):
    assert json.loads(said(client, python(SHOW_ARGUMENTS, *AWKWARD, "%OS%"))[0]) == [*AWKWARD, "%OS%"]
    script = f'@echo off\n"{machine.job_python}" -c "{SHOW_ARGUMENTS}" %*\n'
    assert json.loads(said(client, client.submit(script=script, arguments=AWKWARD).id)[0]) == AWKWARD
    assert "line break" in ended(client, client.submit(script=script, arguments=["a\nb"]).id).reason


def test_a_task_has_none_of_its_agents_rights_as_an_administrator(machine, client):
    code = "import win32security as s; print(s.CheckTokenMembership(None, s.ConvertStringSidToSid('S-1-5-32-544')))"
    assert machine.evaluate(code) == "True"
    assert said(client, client.submit([machine.python, "-c", code]).id) == ["False"]


def test_an_agent_whose_jobs_would_run_as_system_does_not_start(machine):
    """Nothing is SYSTEM under Wine, so the agent is only told that it is."""
    code = "from gridagent import cli; from gridagent.platforms.windows import accounts as it\n"
    code += "it.own_sid(); it._sid_of = lambda token: it.SYSTEM; cli.main()"
    done = machine.run(machine.python, "-c", code, "run", "--url", machine.console.url, "--state-dir", r"C:\refused")
    assert done.returncode == 1 and "Jobs never run as SYSTEM" in done.stdout, done.stdout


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
    restart(machine, agents)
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


def test_an_htcondor_submit_file_runs_and_a_slurm_script_is_told_why_not(machine, client, tmp_path):
    (tmp_path / "job.bat").write_bytes(b"@echo %BATCH_SYSTEM% %1\r\n@echo kept>made.txt\r\n")
    lines = "executable = job.bat", "arguments = first", "output = job.out", 'requirements = OpSys == "WINDOWS"'
    (tmp_path / "job.sub").write_text("\n".join([*lines, "should_transfer_files = yes", "queue"]))
    done = machine.console.run("grid", "submit", "--wait", "job.sub", cwd=tmp_path, timeout=SLOW_S)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [(tmp_path / name).read_text() for name in ("job.out", "made.txt")] == ["HTCondor first\n", "kept\n"]
    refused = ended(client, client.submit(script="#!/bin/sh\ntrue", dialect="slurm", os="windows").id)
    assert refused.reason == "A script for Slurm needs a Unix shell, and this node runs Windows."


def test_it_is_benchmarked(client):
    client.benchmark_nodes([NODE])
    assert until(lambda: [each for each in client.benchmarks() if each.cpu.value], SLOW_S)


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


def test_a_check_script_reports_and_a_disk_limit_is_kept(machine, client, python):
    (machine.drive / "checks/licence.bat").write_bytes(b"@echo 3 seats are free\r\n")
    until(lambda: [each.text for each in client.node(NODE).checks] == ["3 seats are free"], SLOW_S)
    filling = "import time; open('big', 'wb').write(bytes(30 * 2**20)); time.sleep(600)"
    assert "disk limit of 10" in ended(client, python(filling, disk_mb=10)).reason


def test_a_scavenged_task_is_suspended_through_an_agents_restart_and_goes_on(machine, agents, client, python, tmp_path):
    rule = {"name": "d", "nodes": f'Machine == "{NODE}"', "idle_s": 0, "owner_cpus": 0, "evict_after_s": 0}
    count = tmp_path / "count"

    def is_standing_still():
        """For as long as it takes another program to start and rest, however slow the machine is."""
        before = count.stat().st_size
        machine.evaluate("import time; time.sleep(0.5)")
        return count.stat().st_size == before

    job_id = python(COUNTING, windows_path(count))
    until(count.exists, SLOW_S)
    try:
        client.change_policy("default", scavenging=[rule | {"suspend": "true", "resume": "false"}])
        until(lambda: client.task(job_id).attempts[0].suspension)
        until(is_standing_still)
        restart(machine, agents)
        (tmp_path / "count.stop").touch()
        assert is_standing_still() and client.task(job_id).state == "running"
    finally:
        client.change_policy("default", scavenging=[])
    assert said(client, job_id) == ["started", "finished"] and client.task(job_id).attempts[0].suspended_s > 0


def test_input_is_seen_in_the_agents_own_login_and_through_another_logins_reporter(machine):
    code = """
import threading, time, win32api
from gridagent.platforms.windows import input, setting_up

def seen_since(at, read):
    while (read() or 0) < at - 0.1:
        win32api.keybd_event(16, 0, 2)
        time.sleep(0.05)

session = input._own_session()
seen_since(time.time(), lambda: input.Input().latest_at([]))
input._logins, input._own_session = lambda: [session], lambda: 0  # As the service would find things.
(watch := input.Input()).latest_at([])
print(watch.blind_spot)
setting_up.make_folders()
setting_up.start_reporters()
seen_since(time.time(), lambda: input.reported_at(session))
watch.latest_at([])
print(repr(watch.blind_spot))
setting_up.stop_reporters()
"""
    assert machine.evaluate(code).splitlines() == ["someone is logged in whose input is not being reported", "''"]


def test_the_service_joins_runs_a_job_and_stops_gently(machine, client, python):
    """Wine cannot make an account, so that one step is left out. Its services do not run as SYSTEM."""
    code = """
import sys
from gridagent import cli
from gridagent.platforms.windows import service_commands
service_commands._login_for = lambda account: type("NoLogin", (), {"save": lambda self, folder: None})()
cli.main(sys.argv[1:])
"""
    token = {"GRID_JOIN_TOKEN": client.create_join_token("default").token}
    options = ["--url", machine.console.url, "--name", "served", "--attr", "Twice=2*1"]
    done = machine.run(machine.python, "-c", code, "service", "install", *options, **token)
    assert done.returncode == 0 and "The service grid-agent is running" in done.stdout, done.stdout
    job_id = python("import time; print('started'); time.sleep(600)", requirements="Twice == 2")
    until(lambda: client.output(job_id), SLOW_S)
    done = machine.run(machine.python, "-m", "gridagent", "service", "remove")
    assert done.returncode == 0, done.stdout
    until(lambda: not client.node("served").online)
    assert until(lambda: client.task(job_id).attempts[0].reason) == "The node's agent was stopped."
