"""What a scavenging rule says of the machine, and of each task on it. It does no I/O."""

from enum import Enum, auto
from typing import NamedTuple

from gridagent.scavenging.owner import Readings
from gridconsole.classad import Ad, Expression, ExpressionError, is_true, parse
from gridconsole.formats.attributes import as_ad, local_clock
from gridconsole.protocol import Scavenging, Work

_LONGEST_QUOTE = 200
_TO_LEAVE = ("false", "false", "false", "true", "false")


class Action(Enum):
    NONE = auto()
    SUSPEND = auto()
    CONTINUE = auto()
    PREEMPT = auto()
    KILL = auto()


class Verdict(NamedTuple):
    action: Action
    cause: str = ""  # It follows "because".


class Occupant(NamedTuple):
    work: Work
    activity: str  # As HTCondor names them: Busy, Suspended or Vacating.
    since: float
    started_at: float


class Judge:
    def __init__(self, rule: Scavenging) -> None:
        texts = rule.start, rule.suspend, rule.resume, rule.preempt, rule.kill
        try:
            tests, self._fault = list(map(parse, texts)), ""
        except ExpressionError:  # The console may know more of the language than this agent does.
            tests, self._fault = list(map(parse, _TO_LEAVE)), "its agent is too old to read its rule"
        self._start, self._suspend, self._resume, self._preempt, self._kill = tests
        self._fixed = as_ad(rule.attributes)
        self._machine: Ad = {}
        self._blind_spot = ""
        self._now = 0.0

    def observe(self, readings: Readings, load_average: float, utc_offset_s: int, now: float) -> None:
        measured = {"keyboardidle": readings.keyboard_idle_s, "ownerload": readings.load, "loadavg": load_average}
        self._machine = {**measured, **local_clock(utc_offset_s), **self._fixed}
        self._blind_spot, self._now = readings.blind_spot, now

    def refusal(self) -> str:
        """Why nothing may start now, or nothing."""
        if self._holds(self._start, self._machine, {}):
            return ""
        failing = (each for each in self._start.split("&&") if not self._holds(each, self._machine, {}))
        return self._cause(next(failing, self._start), "its owner has used it lately", "is not true")

    def verdict(self, occupant: Occupant) -> Verdict:
        own: Ad = {"activity": occupant.activity, "enteredcurrentactivity": int(occupant.since)}
        ads = {**self._machine, **own, "jobstart": int(occupant.started_at)}, _job_ad(occupant.work)
        if occupant.activity == "Vacating":
            return Verdict(Action.KILL if self._holds(self._kill, *ads) else Action.NONE)
        if self._holds(self._preempt, *ads):
            return Verdict(Action.PREEMPT, self._why_true(self._preempt, *ads))
        if self._holds(self._suspend, *ads):  # Even if CONTINUE is true too, or it would go back and forth.
            is_new = occupant.activity == "Busy"
            return Verdict(Action.SUSPEND if is_new else Action.NONE, self._why_true(self._suspend, *ads))
        is_due = occupant.activity == "Suspended" and self._holds(self._resume, *ads)
        return Verdict(Action.CONTINUE if is_due else Action.NONE)

    def _holds(self, test: Expression, machine: Ad, job: Ad) -> bool:
        return is_true(test.evaluate(machine, job, self._now))

    def _why_true(self, test: Expression, machine: Ad, job: Ad) -> str:
        holding = (each for each in test.split("||") if self._holds(each, machine, job))
        return self._cause(next(holding, test), "its owner is at the keyboard", "is true")

    def _cause(self, clause: Expression, of_keyboard: str, otherwise: str) -> str:
        if not (clause.reads or clause.reads_clock):
            return self._fault or "its rule says so"
        if clause.reads == {"keyboardidle"}:
            return self._blind_spot or of_keyboard
        if clause.reads - {"totalcpus"} == {"ownerload"}:
            return "it is busy with its owner's work"
        if clause.reads and clause.reads <= {"clockmin", "clockday"}:
            return "these hours are its owner's"
        return f"{clause.text[:_LONGEST_QUOTE]} {otherwise}"


def _job_ad(work: Work) -> Ad:
    asked = {"requestcpus": work.cpus, "requestmemory": work.memory_mb, "requestgpus": len(work.gpus)}
    return {**as_ad(work.attributes.items()), **asked, "owner": work.account.user_name, "clusterid": work.job_id}
