"""What the agent makes of a scavenging rule, and how it notices the machine's owner."""

import os
import struct
import subprocess
import sys
import time
from datetime import UTC, datetime

import psutil
import pytest

from gridagent.scavenging import owner
from gridagent.scavenging.judge import Action, Judge, Occupant
from gridagent.scavenging.owner import Owner, Readings, Spending
from gridagent.scavenging.suspension import Suspension
from gridconsole import protocol
from gridconsole.policy.scavenging import ScavengingRule
from tests.agent.scripted_console import assign
from tests.rig import until

AWAY = Readings(3600, 0.1)
WORK = assign(1, "true", []).work
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's devices")


def at(day, time_of_day):
    """The 4th of January 2027 is a Monday."""
    return datetime.fromisoformat(f"2027-01-{day:02} {time_of_day}").replace(tzinfo=UTC).timestamp()


def judge(readings=AWAY, now=None, offset_s=0, **form):
    rule = ScavengingRule(**{"name": "d", "office_hours": "08:00-18:00", **form})
    found = Judge(protocol.Scavenging("d", *rule.expressions, (("totalcpus", "16"),)))
    found.observe(readings, 0.0, offset_s, now or at(4, "20:00"))
    return found


@pytest.mark.parametrize(
    ("how", "refusal"),
    [
        ({}, ""),
        ({"readings": Readings(899, 0)}, "its owner has used it lately"),
        ({"readings": Readings(0, 0, "it is blind")}, "it is blind"),
        ({"readings": Readings(900, 0.6)}, "it is busy with its owner's work"),
        ({"readings": Readings(900, 4), "owner_percent": 25}, ""),
        ({"readings": Readings(900, 4.1), "owner_percent": 25}, "it is busy with its owner's work"),
        ({"now": at(4, "08:00")}, "these hours are its owner's"),
        ({"now": at(4, "18:00")}, ""),
        ({"now": at(9, "12:00")}, ""),
        ({"offset_s": -5 * 3600}, "these hours are its owner's"),
        ({"now": at(9, "03:00"), "office_hours": "22:00-06:00"}, "these hours are its owner's"),
        ({"now": at(4, "03:00"), "office_hours": "22:00-06:00"}, ""),
        ({"start": "KeyboardIdle > 1 && Misspelt"}, "Misspelt is not true"),
    ],
)
def test_when_jobs_may_start(how, refusal):
    assert judge(**how).refusal() == refusal


@pytest.mark.parametrize(
    ("activity", "for_s", "how", "action"),
    [
        ("Busy", 9999, {}, Action.NONE),
        ("Busy", 0, {"readings": Readings(0, 0)}, Action.SUSPEND),
        ("Busy", 0, {"readings": Readings(301, 0)}, Action.NONE),
        ("Busy", 0, {"readings": Readings(0, 0), "suspend": 'KeyboardIdle < 60 && Owner != "ada"'}, Action.NONE),
        ("Suspended", 299, {"readings": Readings(299, 0)}, Action.NONE),
        ("Suspended", 300, {"readings": Readings(300, 0)}, Action.CONTINUE),
        ("Suspended", 300, {"suspend": "true", "resume": "true"}, Action.NONE),
        ("Suspended", 600, {"readings": Readings(5, 0)}, Action.PREEMPT),
        ("Suspended", 99999, {"readings": Readings(5, 0), "evict_after_s": 0}, Action.NONE),
        ("Vacating", 299, {"readings": Readings(0, 0)}, Action.NONE),
        ("Vacating", 300, {}, Action.KILL),
    ],
)
def test_what_becomes_of_a_task(activity, for_s, how, action):
    assert judge(**how).verdict(Occupant(WORK, activity, at(4, "20:00") - for_s, 0)).action is action


class Machine:
    """Moves the clock and the machine's processor time that an `Owner` reads."""

    def __init__(self, monkeypatch):
        self.now = self.busy_s = 0.0
        self.owner = Owner()
        monkeypatch.setattr(owner, "busy_s", lambda: self.busy_s)
        monkeypatch.setattr(owner, "time", self)

    def monotonic(self):
        return self.now

    time = monotonic

    def process_time(self):
        return 0.0

    def tick(self, busy_cores, claims=None, ended=None):
        self.now, self.busy_s = self.now + 0.4, self.busy_s + 0.4 * busy_cores
        return self.owner.measure(claims or {}, ended or {})[0].load


def test_the_owners_load_rises_within_two_seconds_and_falls_slowly(monkeypatch):
    machine = Machine(monkeypatch)
    assert max(machine.tick(0) for _ in range(10)) == 0
    assert [machine.tick(1) for _ in range(4)][-1] > 0.5
    assert min(machine.tick(1) for _ in range(500)) > 0.9
    falling = [machine.tick(0) for _ in range(300)]
    assert falling[50] > 0.5 > falling[-1]


def test_the_grids_own_work_is_not_the_owners_even_if_a_claim_ends_between_looks(monkeypatch):
    machine = Machine(monkeypatch)
    loads = [machine.tick(16, {1: Spending(None, 6.4 * step)}) for step in range(1, 10)]
    loads += [machine.tick(16, ended={1: 64.0}), machine.tick(16, ended={2: 6.4}), machine.tick(0), machine.tick(0)]
    assert max(loads) == 0


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    from gridagent.platforms import linux_input

    monkeypatch.setattr(linux_input, "_TERMINALS", ())
    return lambda: linux_input.Input(f"{tmp_path}/event*", (f"{tmp_path}/display",))


@only_on_linux
def test_keys_and_mice_count_as_input_and_sensors_do_not(desktop, tmp_path):
    os.mkfifo(tmp_path / "event0")
    watch = desktop()
    assert watch.latest_at([]) == (booted := watch.latest_at([])) < time.time() - 1
    with open(tmp_path / "event0", "wb", buffering=0) as device:
        device.write(struct.pack("llHHi", 0, 0, 3, 0, 7))
        assert watch.latest_at([]) == booted
        before = time.time()
        device.write(struct.pack("llHHi", 0, 0, 1, 30, 1))
        assert watch.latest_at([]) >= before


@only_on_linux
def test_a_desktop_whose_devices_cannot_be_read_counts_as_in_use(desktop, tmp_path):
    (tmp_path / "event0").symlink_to("unreadable")
    (tmp_path / "display").touch()
    watch, before = desktop(), time.time()
    assert watch.latest_at([]) >= before and "cannot see the keyboard" in watch.blind_spot


@only_on_linux
@pytest.mark.parametrize("end", [0, 1])
def test_a_terminal_that_a_task_has_opened_is_not_the_owners(monkeypatch, end):
    from gridagent.platforms import linux_input

    keyboard, line = os.openpty()
    monkeypatch.setattr(linux_input, "_TERMINALS", (os.ttyname(line),))
    with subprocess.Popen(["sleep", "600"], pass_fds=[(keyboard, line)[end]]) as task:
        ours, anyones = (linux_input.Input("/nothing") for _ in range(2))
        assert ours.latest_at([psutil.Process(task.pid)]) < anyones.latest_at([]) - 1
        task.kill()
    os.close(keyboard), os.close(line)


def test_an_agent_keeps_its_rule_across_a_restart_and_itself_turns_work_down(scripted):
    agent, rule = scripted.agent("desk"), protocol.Scavenging("d", "false", "false", "true", "false", "false")
    agent.send(protocol.Scavenge(rule))
    until(lambda: any(isinstance(each, protocol.State) and each.standing for each in agent.messages))
    agent.program.stop()
    again = scripted.agent("desk")
    assert again.state.standing == protocol.Standing(rule.digest, "its rule says so")
    again.order(assign(1, "true", []))
    assert again.result(1).outcome is protocol.Outcome.RETURNED


def test_a_rule_that_the_agent_cannot_read_keeps_work_away_and_does_not_stop_it(scripted):
    agent = scripted.agent("desk")
    agent.send(protocol.Scavenge(protocol.Scavenging("d", "true", "KeyboardIdle <~> 5", "true", "false", "false")))
    state = until(lambda: next((it for it in agent.messages if isinstance(it, protocol.State) and it.standing), None))
    assert state.standing.refusal == "its agent is too old to read its rule"


def test_a_suspension_counts_for_whichever_task_it_caught():
    spells = Suspension("", reason="now too", since=30, spells=[(10, 20)])
    assert [spells.seconds_between(*run) for run in ((9, 10.5), (10.5, 21), (25, 34), (None, 34))] == [0.5, 9.5, 4, 0]


def test_a_monitor_that_does_not_allow_scavenging_ignores_a_rule_that_names_it(scripted):
    agent = scripted.agent("server", "--monitor-only")
    agent.send(protocol.Scavenge(protocol.Scavenging("d", "true", "false", "true", "false", "false", (), True)))
    agent.order(assign(1, "true", []))
    assert agent.result(1).outcome is protocol.Outcome.RETURNED
