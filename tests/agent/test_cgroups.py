"""Real agents in a real cgroup. Where the kernel offers no controllers, `tests/vm/run` can run what is skipped."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from gridagent import cgroups
from gridconsole import protocol
from gridconsole.formats.limits import OUT_OF_MEMORY
from gridconsole.protocol import Outcome
from tests.agent.scripted_console import assign
from tests.rig import BIN, PATIENCE_S, is_alive, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
HOG = "dd if=/dev/zero of=/dev/null bs=512M count=1"
KILLED_BY_KERNEL = f"{OUT_OF_MEMORY} of 64 MiB; the kernel let it have no more."
ALWAYS = protocol.Scavenging("always", start="true", suspend="false", resume="true", preempt="false", kill="false")


@pytest.fixture
def group():
    mounts = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"]
    if not mounts:
        pytest.skip("cgroup v2 is not mounted")
    folder = Path(mounts[0], f"gridconsole-test-{uuid.uuid4().hex[:8]}")
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup in {mounts[0]}: {error.strerror}")
    yield folder
    cgroups.remove(str(folder))
    assert not folder.exists()


@pytest.fixture
def start(group, scripted):
    return lambda: scripted.agent("n1", f"--cgroup={group}")


def offered(group):
    return (group / "cgroup.controllers").read_text().split()


def need_controller(group, name):
    if name not in offered(group):
        pytest.skip(f"cgroup v2 has no {name} controller here")


def claim_groups(group):
    return list(group.glob("claim-*"))


def number_in(file):
    return int(until(lambda: file.exists() and file.read_text()))


def counts(file):
    return {name: int(count) for name, count in map(str.split, file.read_text().splitlines())}


def wait_for(file):
    return f"until [ -e {file} ]; do sleep 0.1; done"


def begin(agent, group, workspace, script, memory_mb=256, attempts=(1,)):
    """Returns the claim's group once its task is in it. The script goes on when the workspace has a file `go`."""
    order = assign(1, f"echo $$ >{workspace}/pid; {wait_for(workspace / 'go')}\n{script}", [])
    order.work.memory_mb, order.work.time_limit_s = memory_mb, None
    order.tasks = [protocol.Task(attempt, index, 1) for index, attempt in enumerate(attempts)]
    agent.order(order)
    number_in(workspace / "pid")
    [own] = claim_groups(group)
    return own


def release(agent, *attempts):
    agent.order(protocol.Committed(1, list(attempts)), protocol.Close(1, []))


@contextlib.contextmanager
def stopped(agent):
    """So that its own watch on memory cannot get there before the kernel."""
    process = psutil.Process(agent.program.process.pid)
    process.suspend()
    try:
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def test_a_task_is_in_its_claims_group_which_goes_with_the_claim(group, start, workspace):
    agent = start()
    usable = ", ".join(each for each in ("cpu", "memory", "pids") if each in offered(group))
    assert agent.state.facts.isolation == f"cgroup v2 ({usable or 'no controllers'})"
    own = begin(agent, group, workspace, f"! echo $$ >{group}/cgroup.procs && grep ^0:: /proc/self/cgroup")
    assert str(agent.program.process.pid) not in (own / "cgroup.procs").read_text().split()
    (workspace / "go").touch()
    result = agent.result(1)
    assert result.outcome is Outcome.COMPLETED and result.stdout.decode() == f"0::/{group.name}/{own.name}\n"
    release(agent, 1)
    until(lambda: not own.exists())


def test_stopping_the_agent_leaves_no_task_and_no_group(group, start, workspace):
    agent = start()
    begin(agent, group, workspace, "")
    task = psutil.Process(number_in(workspace / "pid"))
    assert agent.program.stop(signal.SIGTERM) == 0
    assert not claim_groups(group) and not is_alive(task)


@pytest.mark.parametrize("agent_is", ["running", "restarted before", "restarted after"])
def test_a_daemon_is_ended_though_its_job_killed_the_runner(group, start, workspace, agent_is):
    agent = start()
    daemon_script = f"(cd /; setsid env -i /bin/sleep 600 </dev/null >/dev/null 2>&1 & echo $! >{workspace}/daemon)"
    own = begin(agent, group, workspace, f"{daemon_script}; {wait_for(workspace / 'kill')}; kill -9 $PPID")
    runner = psutil.Process(number_in(workspace / "pid")).parent()
    (workspace / "go").touch()
    daemon = psutil.Process(number_in(workspace / "daemon"))
    until(lambda: daemon.name() == "sleep")
    assert os.getsid(daemon.pid) == daemon.pid

    if agent_is != "running":
        agent.program.stop(signal.SIGKILL)
    if agent_is == "restarted before":
        agent = start()
    assert is_alive(daemon)
    (workspace / "kill").touch()
    until(lambda: not is_alive(runner))
    if agent_is == "restarted after":
        assert is_alive(daemon)
        agent = start()

    result = agent.result(1)
    assert result.outcome is Outcome.LOST and result.reason
    until(lambda: not is_alive(daemon))
    release(agent, 1)
    until(lambda: not own.exists())


def test_a_new_agent_clears_its_own_forgotten_groups_and_no_others(group, start, workspace):
    agent = start()
    own = begin(agent, group, workspace, "")
    task = psutil.Process(number_in(workspace / "pid"))
    command = agent.program.process.args
    agent.program.stop(signal.SIGKILL)
    shutil.rmtree(command[command.index("--state-dir") + 1] / "claims" / "1")
    (neighbours := group / "claim-another-1").mkdir()
    start()
    until(lambda: not is_alive(task) and not own.exists())
    assert neighbours.exists()


def test_a_group_goes_with_the_groups_and_processes_within_it(group):
    """A container's runtime may make those. A large process takes a while to die."""
    (inner := group / "outer/inner").mkdir(parents=True)
    program = "import time; held = b'x' * 2**28; print(flush=True); time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        (inner / "cgroup.procs").write_text(str(process.pid))
        process.stdout.readline()
        cgroups.remove(str(group / "outer"))
    assert process.returncode == -signal.SIGKILL and not (group / "outer").exists()


def test_an_agent_that_starts_in_the_group_steps_aside_to_divide_it(group):
    program = (
        "import sys, pathlib; from gridagent import cgroups; cgroups.join(sys.argv[1]);"
        "cgroups.Cgroups.given(pathlib.Path(sys.argv[1]), 'id'); print(open('/proc/self/cgroup').read())"
    )
    lines = subprocess.check_output([sys.executable, "-c", program, group], text=True).splitlines()
    assert f"0::/{group.name}/agent" in lines
    enabled = (group / "cgroup.subtree_control").read_text().split()
    assert set(enabled) == {"cpu", "memory", "pids"} & set(offered(group))


def test_a_group_that_others_are_in_still_holds_tasks_though_without_limits(group, start):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        (group / "cgroup.procs").write_text(str(other.pid))
        agent = start()
        agent.order(assign(1, "grep ^0:: /proc/self/cgroup", []))
        assert f"/{group.name}/claim-" in agent.result(1).stdout.decode()
        assert agent.state.facts.isolation == "cgroup v2 (no controllers)"


def test_a_folder_that_is_not_a_cgroup_is_refused(scripted, tmp_path):
    command = [BIN / "grid-agent", "run", "--url", scripted.url, "--state-dir", tmp_path, "--cgroup", tmp_path]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ran.returncode, ran.stderr) == (1, f"Error: --cgroup: {tmp_path} is not a folder of cgroup v2.\n")


def test_an_agent_that_was_given_no_group_supervises_the_process_tree(scripted):
    assert scripted.agent("n1").state.facts.isolation == "process tree"


@pytest.mark.parametrize("hog", [f"exec {HOG}", f"{HOG}; exit 0", f"{HOG}; sleep 600"])
def test_the_kernel_stops_a_hog_and_the_next_task_is_unaffected(group, start, workspace, hog):
    need_controller(group, "memory")
    agent = start()
    script = f"if mkdir {workspace}/first; then {hog}; fi; dd if=/dev/zero of=/dev/null bs=32M count=1; sleep 1"
    own = begin(agent, group, workspace, script, memory_mb=64, attempts=(1, 2))
    task = psutil.Process(number_in(workspace / "pid"))
    with stopped(agent):
        (workspace / "go").touch()
        until(lambda: not is_alive(task))
    assert counts(own / "memory.events")["oom_kill"] >= 1
    result = agent.result(1)
    assert (result.outcome, result.reason) == (Outcome.FAILED, KILLED_BY_KERNEL) and result.peak_memory_mb >= 64
    assert agent.result(2).outcome is Outcome.COMPLETED


def test_a_task_is_not_blamed_for_the_memory_of_an_earlier_one(group, start, workspace):
    need_controller(group, "memory")
    agent = start()
    script = f"if mkdir {workspace}/first; then exec {HOG}; fi; kill -9 $PPID"
    begin(agent, group, workspace, script, memory_mb=64, attempts=(1, 2))
    task = psutil.Process(number_in(workspace / "pid"))
    with stopped(agent):
        (workspace / "go").touch()
        until(lambda: not is_alive(task))
    assert agent.result(1).reason == KILLED_BY_KERNEL
    assert agent.result(2).outcome is Outcome.LOST


def test_filling_memory_with_files_is_the_tasks_failure_even_if_the_runner_is_killed_for_it(group, start, workspace):
    need_controller(group, "memory")
    agent = start()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o777)
        begin(agent, group, workspace, f"head -c 256M /dev/zero >{folder}/file", memory_mb=64)
        (workspace / "go").touch()
        result = agent.result(1)
    assert (result.outcome, result.reason) == (Outcome.FAILED, KILLED_BY_KERNEL)


def test_writing_a_file_larger_than_the_limit_is_not_running_out_of_memory(group, start, workspace):
    need_controller(group, "memory")
    agent = start()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory.
        os.chmod(folder, 0o777)
        own = begin(agent, group, workspace, f"dd if=/dev/zero of={folder}/file bs=1M count=300", memory_mb=64)
        (workspace / "go").touch()
        assert agent.result(1).outcome is Outcome.COMPLETED
    assert counts(own / "memory.events")["max"] > 0


def test_a_task_has_the_processor_time_that_it_asked_for(group, start, workspace):
    need_controller(group, "cpu")
    own = begin(start(), group, workspace, "")
    assert (own / "cpu.max").read_text() == "100000 100000\n"
    assert (own / "cpu.weight").read_text() == "100\n"


def test_a_scavenged_task_has_the_least_weight(group, start, workspace):
    need_controller(group, "cpu")
    agent = start()
    agent.send(protocol.Scavenge(ALWAYS))
    until(lambda: any(isinstance(each, protocol.State) and each.standing for each in agent.messages))
    assert (begin(agent, group, workspace, "") / "cpu.weight").read_text() == "1\n"


def test_a_fork_storm_is_held_and_then_ended(group, start, workspace):
    need_controller(group, "pids")
    agent = start()
    own = begin(agent, group, workspace, "exec /bin/sh -c 'for each in $(seq 200); do sleep 600 & done'")
    assert (own / "pids.max").read_text() == "4096\n"
    (own / "pids.max").write_text("40")  # So that the storm can be a small one.
    (workspace / "go").touch()
    result = agent.result(1)
    assert result.outcome is Outcome.FAILED and b"fork" in result.stderr
    assert counts(own / "pids.events")["max"] > 0
    assert len((own / "cgroup.procs").read_text().split()) == 1, "Only the runner is left."
