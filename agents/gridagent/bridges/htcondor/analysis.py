"""Why a job waits: each clause of its Requirements, and of each slot's, tried against the real ads."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from gridagent.bridges.adapter import clean
from gridagent.bridges.htcondor import nodes
from gridagent.bridges.htcondor.ads import RealAd
from gridconsole.bridge_protocol import MAX_NAMED, RESERVATION_MARK, Diagnosis, Finding
from gridconsole.classad import Expression, is_true
from gridconsole.formats.text import counted

Kind = Literal["requirements", "start", "resource", "busy", "reservation", "node"]
_RESOURCES = ("cpus", "memory", "gpus", "disk")
_DRIFTING = {"keyboardidle", "consoleidle", "loadavg", "totalloadavg", "condorloadavg", "clockmin", "clockday"}
_DRIFTING |= {"state", "activity", "totalcondorloadavg", "enteredcurrentstate", "enteredcurrentactivity"}
_MOST_FINDINGS = 20


class _Slot(NamedTuple):
    machine: str
    now: RealAd
    idle: RealAd  # As it would be with nothing carved from it.


class _Failures(NamedTuple):
    """Slots, by their positions."""

    now: frozenset[int]
    lasting: frozenset[int]


class _Cause(NamedTuple):
    kind: Kind
    text: str
    lasting: bool


def _as_idle(slot: RealAd) -> RealAd:
    totals = {what: slot.texts[f"totalslot{what}"] for what in _RESOURCES if f"totalslot{what}" in slot.texts}
    return RealAd("", slot.texts | totals) if slot.holds("partitionableslot") else slot


def _clauses(ad: RealAd, name: str) -> list[Expression]:
    expression = ad.expression(name)
    return [each for each in expression.split("&&") if not each.calls_unknown] if expression else []


class Pool:
    """The slots at one moment. A clause is tried once for all the jobs that it cannot tell apart."""

    def __init__(self, machines: Mapping[str, Sequence[RealAd]], names: frozenset[str]) -> None:
        self.machines, self.names = machines, names  # `names` is what their ads were asked for.
        self._slots = [_Slot(name, ad, _as_idle(ad)) for name, own in machines.items() for ad in nodes.configured(own)]
        self._size_of = defaultdict[str, int](int)
        self._demands = defaultdict[tuple[Kind, Expression], list[int]](list)
        self._leads_to = defaultdict[str, set[str]](set)
        self._standing = defaultdict[_Cause, set[int]](set)
        self._tried: dict[object, _Failures] = {}
        seen = set[tuple[str, str]]()
        for at, slot in enumerate(self._slots):
            self._size_of[slot.machine] += 1
            # One that is draining advertises a Requirements of false, which would seem to last.
            for demand in () if nodes.is_draining(slot.now) else self._demands_of(slot.now):
                self._demands[demand].append(at)
            if cause := _standing(slot.now):
                self._standing[cause].add(at)
            for name, _ in slot.now.texts.items() - seen:
                self._leads_to[name] |= slot.now.reads(name)
            seen.update(slot.now.texts.items())
        self.reads = self._reachable({"requirements"}, None) - {"requirements"}

    @staticmethod
    def _demands_of(slot: RealAd) -> Iterable[tuple[Kind, Expression]]:
        """A slot's Requirements is usually `START && WithinResourceLimits`."""
        for clause in _clauses(slot, "requirements"):
            name = clause.text.lower().removeprefix("my.")
            kind: Kind = "resource" if name == "withinresourcelimits" else "start"
            yield from ((kind, each) for each in (_clauses(slot, name) if name in slot.texts else [clause]))

    def _reachable(self, names: Iterable[str], job: RealAd | None) -> set[str]:
        found, fresh = set[str](), set(names)
        while fresh:
            found |= fresh
            own = (job.reads(name) for name in fresh) if job else ()
            fresh = set[str]().union(*(self._leads_to.get(name, ()) for name in fresh), *own) - found
        return found

    def _try(self, clause: Expression, job: RealAd, among: Iterable[int], *, is_the_jobs: bool) -> _Failures:
        reads = self._reachable(clause.reads, job)
        key = clause, is_the_jobs, tuple((name, job.texts.get(name)) for name in sorted(reads))
        if key not in self._tried:
            now, verdicts, names = time.time(), dict[object, bool](), sorted(reads)

            def fails(slot: RealAd) -> bool:
                if (values := tuple(map(slot.texts.get, names))) not in verdicts:
                    ads = (job, slot) if is_the_jobs else (slot, job)
                    verdicts[values] = not is_true(clause.evaluate(*ads, now))
                return verdicts[values]

            failing = frozenset(at for at in among if fails(self._slots[at].now))
            drifts = clause.reads_clock or not reads.isdisjoint(_DRIFTING)
            lasting = frozenset(at for at in failing if not drifts and fails(self._slots[at].idle))
            self._tried[key] = _Failures(failing, lasting)
        return self._tried[key]

    def diagnose(self, job: RealAd) -> Diagnosis:
        everywhere = range(len(self._slots))
        ruled_out = defaultdict(set, {cause: set(slots) for cause, slots in self._standing.items()})
        tried: list[tuple[Kind, Expression, _Failures]] = [
            ("requirements", each, self._try(each, job, everywhere, is_the_jobs=True))
            for each in _clauses(job, "requirements")
        ]
        tried += [(*key, self._try(key[1], job, among, is_the_jobs=False)) for key, among in self._demands.items()]
        for kind, clause, failures in tried:
            lead = {"requirements": "Its Requirements need", "start": "START needs"}.get(kind, "The slot needs")
            text = f"{lead} {clean(clause.text, 600)}"
            if kind == "start" and RESERVATION_MARK in clause.text:
                kind, text = "reservation", "A reservation rule keeps the room that it needs for free GPUs"
            ruled_out[_Cause(kind, text, True)] |= failures.lasting
            is_about_room = kind in ("requirements", "resource") and not clause.reads.isdisjoint(_RESOURCES)
            ruled_out[_NO_ROOM if is_about_room else _Cause(kind, text, False)] |= failures.now - failures.lasting
        return self._summed_up({cause: slots for cause, slots in ruled_out.items() if slots})

    def _finding(self, cause: _Cause, slots: Iterable[int], *, needs_all: bool = True) -> Finding:
        counts = defaultdict[str, int](int)
        for at in slots:
            counts[self._slots[at].machine] += 1
        names = sorted(name for name, count in counts.items() if count == self._size_of[name] or not needs_all)
        return Finding(*cause, len(names), tuple(names[:MAX_NAMED]))

    def _summed_up(self, ruled_out: Mapping[_Cause, set[int]]) -> Diagnosis:
        everywhere, node_count = set(range(len(self._slots))), len(self._size_of)
        suited = everywhere.difference(*(slots for cause, slots in ruled_out.items() if cause.lasting))
        findings = [self._finding(cause, slots, needs_all=False) for cause, slots in ruled_out.items()]
        findings.sort(key=lambda each: (not each.lasting, -each.count, each.kind != "requirements", each.text))
        fitting = self._finding(_Cause("node", "", False), suited, needs_all=False)
        could = f"{counted(fitting.count, 'node')} could run it"
        if not everywhere:
            summary = public = "The collector lists no slots."
        elif not suited:
            public = "No slot would take it, even when idle."
            summary = (
                f"{public} {findings[0].text}, which rules out {findings[0].count:,} of {counted(node_count, 'node')}."
            )
        elif suited.difference(*ruled_out.values()):
            summary = public = (
                f"{could}, and some have room. It waits for HTCondor's negotiator, or for its owner's turn."
            )
        else:
            worst = max((cause for cause in ruled_out if not cause.lasting), key=lambda it: len(ruled_out[it] & suited))
            public = f"{could}, but not now."
            summary = f"{public} {worst.text.removesuffix('.')}."
        shown = tuple(findings[:_MOST_FINDINGS])
        return Diagnosis(
            summary, bool(everywhere and not suited), public, node_count, fitting if suited else None, shown
        )


_NO_ROOM = _Cause("busy", "Too little is free there now.", False)


def _standing(slot: RealAd) -> _Cause | None:
    if nodes.is_away(slot):
        return _Cause("node", "The machine is offline.", False)
    if nodes.is_draining(slot):
        return _Cause("node", "The machine is being drained.", False)
    is_taken = not slot.holds("partitionableslot") and slot.text("state") in ("Claimed", "Matched", "Preempting")
    return _NO_ROOM if is_taken else None
