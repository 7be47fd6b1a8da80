"""HTCondor, as a bridge needs it."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Sequence

from gridagent.bridges.adapter import History, Listing, Machines, NoHistory, clean
from gridagent.bridges.htcondor import jobs, nodes
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.htcondor.analysis import Pool
from gridagent.bridges.htcondor.bindings import Bindings
from gridagent.bridges.htcondor.checks import LOCATION, checks
from gridagent.bridges.htcondor.queue import Queue
from gridagent.bridges.htcondor.submitting import describe
from gridagent.bridges.job_folder import JobFolder
from gridagent.bridges.programs import Failed, Unanswered
from gridagent.runner.identity import Identity
from gridconsole import bridge_protocol as wire
from gridconsole import classad
from gridconsole.formats.indices import parse_indices

_MOST_NAMES = 500  # Of the attributes that jobs and slots read of each other.
_MACHINES_AT_ONCE = 25
# A hold would kill a running task, so it is only for those that wait.
_ACTIONS = {"cancel": ("Remove", "true"), "hold": ("Hold", "JobStatus == 1"), "release": ("Release", "JobStatus == 5")}
# With the job described and sent, these leave it open whether the schedd committed it.
_NO_ANSWER = re.compile("commit transaction(?!:? +\\S)|timed out|timeout|connection", re.IGNORECASE)


class HTCondor:
    queues: Sequence[str] = ()

    def __init__(self, timeout_s: float) -> None:
        self._condor = Bindings(timeout_s)
        self._schedds: dict[str, str] = {}  # One that drops out of the collector may still answer.
        self._queues: dict[str, Queue] = {}
        self._pool: Pool | None = None
        self._asked_of_slots = frozenset[str]()
        self._has_looked = threading.Event()
        self._local: RealAd | None = None

    def title(self, source: str) -> str:
        return "The collector" if source == wire.NODES else f"Schedd {source}"

    def machines(self) -> Machines:
        try:
            schedds = self._condor.ads("ads", kind="Schedd", names=LOCATION)
            self._schedds |= {clean(ad.text("name")): ad.source for ad in schedds}
            machines = self._read_slots().machines
        finally:
            self._has_looked.set()
        found = (nodes.node_of(name, slots) for name, slots in machines.items())
        return Machines([node for node in found if node], wire.Settings(), list(self._schedds))

    def _read_slots(self) -> Pool:
        names = nodes.NAMES | self._asked_of_slots
        self._pool = Pool(nodes.by_machine(self._condor.ads("ads", kind="Startd", names=sorted(names))), names)
        return self._pool

    def _pool_with(self, names: set[str]) -> Pool | None:
        wanted = frozenset(sorted(filter(classad.is_attribute_name, names))[:_MOST_NAMES])
        if self._pool and not wanted <= self._pool.names:
            is_room = len(self._asked_of_slots) < _MOST_NAMES
            self._asked_of_slots = self._asked_of_slots | wanted if is_room else wanted
            with contextlib.suppress(Failed):
                self._read_slots()
        return self._pool if self._pool and wanted <= self._pool.names else None

    def _schedd(self, source: str) -> str:
        self._has_looked.wait(self._condor.timeout_s)
        if source not in self._schedds:
            raise Failed("The collector does not list it.")
        return self._schedds[source]

    def listing(self, source: str) -> Listing:
        schedd, pool = self._schedd(source), self._pool
        asked = sorted(filter(classad.is_attribute_name, pool.reads))[:_MOST_NAMES] if pool else []
        texts = self._condor.call("jobs", schedd=schedd, names=sorted({*jobs.NAMES, *asked}))
        return self._queues.setdefault(source, Queue(source)).listing(texts, self._pool_with)

    def history(self, source: str, since: float, until: float) -> History:
        window = {"since": int(since), "until": int(until), "names": sorted(jobs.HISTORY_NAMES)}
        try:
            return jobs.history_of(self._condor.ads("history", schedd=self._schedd(source), **window), source)
        except Failed as error:
            if re.search("disabled|not configured|HISTORY.* not defined", str(error), re.IGNORECASE):
                raise NoHistory(f"This schedd keeps no history, so the ends of its jobs go unseen. {error}") from None
            raise

    def check(self) -> list[wire.SetupCheck]:
        return list(checks(self._condor))

    def _local_schedd(self) -> str:
        self._local = self._local or RealAd(self._condor.call("local_schedd"))
        return clean(self._local.text("name"))

    def check_readable(self, source: str) -> None:
        if source != self._local_schedd():
            raise Failed(f"Its files are on the access point {source}, and the bridge is on another.")

    def submit(self, order: wire.Submit, folder: JobFolder) -> tuple[str, str]:
        try:
            schedd, wanted = RealAd(self._condor.call("local_schedd")), describe(order, folder)
        except Failed as error:  # Nothing has been sent, so there is no doubt.
            raise Failed(str(error)) from None
        arguments = {"commands": wanted.commands, "count": wanted.tasks, "items": wanted.items}
        try:
            cluster = self._condor.call("submit", folder.account, schedd=schedd.source, **arguments)
        except Failed as error:
            raise (Unanswered(str(error)) if _NO_ANSWER.search(str(error)) else error) from None
        self._schedds[name := clean(schedd.text("name"))] = schedd.source
        return name, str(cluster)

    def act(self, orders: Sequence[wire.Act], account: Identity | None) -> None:
        first = orders[0]
        action, status = _ACTIONS[first.action]
        constraint = f"member(ClusterId, {{{', '.join(str(int(each.key)) for each in orders)}}}) && {status}"
        if first.indices:
            spans = (f"(ProcId >= {run[0]} && ProcId <= {run[-1]})" for run in parse_indices(first.indices))
            constraint += f" && ({' || '.join(spans)})"
        arguments = {"action": action, "constraint": constraint, "reason": f"by {clean(first.actor)}, in gridconsole"}
        totals = self._condor.call("act", account, schedd=self._schedd(first.source), **arguments)
        if totals["TotalPermissionDenied"] or totals["TotalError"]:
            raise Failed("Permission denied. To act on another's job, the bridge must be in QUEUE_SUPER_USERS.")

    def change(self, order: wire.Change) -> None:
        match order:
            case wire.Drain():
                startds = self._startds(order.nodes, lambda slot: not nodes.is_draining(slot))
                self._on_each("drain", startds, reason=clean(order.reason) or "Drained in gridconsole")
            case wire.Resume():
                self._on_each("resume", self._startds(order.nodes, nodes.is_draining))
            case wire.SetStart():
                masters = {
                    ad.text("machine"): ad.source for ad in self._condor.ads("ads", kind="Master", names=LOCATION)
                }
                startds = self._startds(order.nodes, lambda slot: True)
                if lacking := [name for name, _ in startds if name not in masters]:
                    raise Failed(f"The collector lists no master for {', '.join(lacking[:10])}.")
                with_masters = [(name, {**arguments, "master": masters[name]}) for name, arguments in startds]
                self._on_each("set_start", with_masters, value=_start_with(order.clauses))
            case _:
                raise Failed("HTCondor has no equivalent of that.")

    def _startds(self, names: Iterable[str], is_wanted: Callable[[RealAd], bool]) -> list[tuple[str, dict[str, str]]]:
        machines, found = self._read_slots().machines, {}
        for name in names:
            if name not in machines:
                raise Failed(f"The collector does not list {name}.")
            for slot in filter(is_wanted, nodes.configured(machines[name])):
                found[slot.text("myaddress")] = name, {"startd": slot.source}
        return list(found.values())

    def _on_each(self, call: str, startds: Sequence[tuple[str, dict[str, str]]], **shared: str) -> None:
        """One machine that refuses does not keep the others from being asked."""
        problems = []
        for first in range(0, len(startds), _MACHINES_AT_ONCE):
            some = startds[first : first + _MACHINES_AT_ONCE]
            errors = self._condor.call("for_each", each=call, arguments=[own | shared for _, own in some])
            problems += [f"{name}: {error}" for (name, _), error in zip(some, errors, strict=True) if error]
        if problems:
            count = f"{len(problems):,} of {len(startds):,} machines refused"
            raise Failed(f"{count}, such as {problems[0]} The bridge's set-up check may say why.")


def _start_with(clauses: str) -> str:
    """A START that is empty, or does not parse, kills the startd."""
    if not clauses:
        return "$(START)"
    try:
        return f"($(START)) && {classad.in_old_syntax(clauses)}"
    except ValueError as error:
        raise Failed(f"That START was not sent: {error}.") from None
