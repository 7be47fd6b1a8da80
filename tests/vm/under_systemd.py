"""The real unit under a real systemd. It changes the machine, so it is only for `tests/vm/run`."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from gridagent.config import CREDENTIAL_FILE
from gridconsole import protocol
from gridconsole.pools.join_inputs import NewJoinLines
from gridconsole.pools.join_lines import join_lines
from tests.agent.scripted_console import Agent, ScriptedConsole, assign
from tests.agent.test_cgroups import ALWAYS, HOG, KILLED_BY_KERNEL, begin, claim_groups, number_in, release
from tests.rig import BIN, PATIENCE_S, is_alive, until

pytestmark = pytest.mark.skipif(not os.environ.get("GRIDCONSOLE_TESTS_IN_VM"), reason="needs tests/vm/run")
UNIT = Path("/etc/systemd/system/grid-agent.service")
HOME = Path("/opt/gridconsole-node")
STATE = Path("/var/lib/grid-agent")
LIMITS = ("cpu.max", "cpu.weight", "memory.max", "pids.max")


def systemctl(*arguments):
    return subprocess.check_output(["systemctl", *arguments], text=True).strip()


class Service(ScriptedConsole):
    def next_agent(self):
        return Agent(None, *self._arrivals.get(timeout=2 * PATIENCE_S))

    def show(self, name):
        return systemctl("show", "--value", f"--property={name}", "grid-agent")

    @property
    def group(self):
        return Path("/sys/fs/cgroup" + self.show("ControlGroup"))


@pytest.fixture
def service(settings, tmp_path):
    """As if it had been installed from this checkout, and had joined."""
    with Service(tmp_path) as service:
        settings.PUBLIC_URL = service.url
        UNIT.write_text(join_lines("token", NewJoinLines()).systemd_unit)
        HOME.mkdir()
        (HOME / "bin").symlink_to(BIN)
        (HOME / "installed").touch()
        STATE.mkdir()
        (STATE / CREDENTIAL_FILE).write_text(json.dumps({"name": "n1", "credential": "secret"}))
        systemctl("daemon-reload")
        systemctl("start", "grid-agent")
        yield service
        systemctl("stop", "grid-agent")
        subprocess.run(["journalctl", "--no-pager", "--unit=grid-agent", "--cursor-file=/run/journal-cursor"])
        systemctl("revert", "grid-agent")
        shutil.rmtree(HOME)
        shutil.rmtree(STATE)


def limits_of(group):
    return {name: (group / name).read_text() for name in LIMITS if (group / name).exists()}


def cpu_s(process):
    times = process.cpu_times()
    return times.user + times.system


def test_systemd_finds_no_fault_with_the_unit(service):
    verified = subprocess.run(["systemd-analyze", "verify", UNIT], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")


def test_a_task_outlives_a_crash_and_is_limited_again(service, workspace):
    agent = service.next_agent()
    assert agent.state.facts.isolation == "cgroup v2 (cpu, memory, pids)"
    own = begin(agent, service.group, workspace, f"exec {HOG}", memory_mb=64)
    task, limits = psutil.Process(number_in(workspace / "pid")), limits_of(own)
    assert set(limits) == set(LIMITS)
    systemctl("daemon-reload")
    assert limits_of(own) == limits

    for crashes in (1, 2):
        psutil.Process(int(service.show("MainPID"))).kill()
        agent = service.next_agent()
        assert service.show("NRestarts") == str(crashes) and agent.state.claims[1].attempts == [1]
        assert is_alive(task) and limits_of(own) == limits

    (process := psutil.Process(int(service.show("MainPID")))).suspend()
    (workspace / "go").touch()
    until(lambda: not is_alive(task))
    process.resume()
    assert agent.result(1).reason == KILLED_BY_KERNEL
    release(agent, 1)
    until(lambda: not own.exists())


def test_restarting_and_stopping_end_the_tasks(service, workspace):
    agent, group = service.next_agent(), service.group
    begin(agent, group, workspace, "")
    task = psutil.Process(number_in(workspace / "pid"))
    systemctl("restart", "grid-agent")
    assert not is_alive(task) and not claim_groups(group)
    main = int(service.show("MainPID"))
    until(lambda: (group / "cgroup.subtree_control").read_text() == "cpu memory pids\n")
    assert (group / "agent/cgroup.procs").read_text().split().count(str(main)) == 1
    until(lambda: psutil.Process(main).net_connections())
    systemctl("stop", "grid-agent")
    assert service.show("Result") == "success" and not group.exists()


@pytest.mark.parametrize("owners_slice", ["user.slice", "system.slice"])
def test_a_scavenged_task_gives_way_to_the_owner(service, workspace, owners_slice):
    agent = service.next_agent()
    agent.send(protocol.Scavenge(ALWAYS))
    until(lambda: any(isinstance(each, protocol.State) and each.standing for each in agent.messages))
    begin(agent, service.group, workspace, spin := "while :; do :; done")
    task = psutil.Process(number_in(workspace / "pid"))
    (workspace / "go").touch()
    until(lambda: cpu_s(task) > 1)
    subprocess.run(["systemd-run", "--unit=owner", f"--slice={owners_slice}", "sh", "-c", spin], check=True)
    try:
        owner = psutil.Process(int(systemctl("show", "--value", "--property=MainPID", "owner")))
        for moment in ("at first", "after a reload"):
            owner_before_s, task_before_s = cpu_s(owner), cpu_s(task)
            while cpu_s(owner) < owner_before_s + 5:
                time.sleep(0.5)  # Seldom, so as not to take the core from both.
            taken_s = cpu_s(task) - task_before_s
            print(f"{moment}, the task had {taken_s:.2f} s while {owners_slice} had 5 s")
            assert taken_s < 0.5, moment
            systemctl("daemon-reload")
    finally:
        systemctl("stop", "owner")

    agent.send(protocol.Scavenge(None))
    until(lambda: not next(each for each in reversed(agent.messages) if isinstance(each, protocol.State)).standing)
    agent.order(protocol.Close(1, [1]), assign(2, "true", []))
    agent.result(2)
    assert (service.group / "cpu.weight").read_text() == "100\n"
