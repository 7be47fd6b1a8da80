"""Deciding which nodes of a pool's elastic groups to start and stop. Safe to run from several workers at once."""

from collections import Counter
from datetime import datetime, timedelta

from gridconsole.elastic import lifecycle, provisioners
from gridconsole.elastic.backlogs import Backlog, waiting_jobs
from gridconsole.elastic.demand import Allowance, Demand, Fate, demand_in
from gridconsole.elastic.models import Group, Member
from gridconsole.elastic.power import power_of
from gridconsole.elastic.roster import Entry, booked_nodes, roster
from gridconsole.elastic.step import Step
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted
from gridconsole.pools.models import Lease, Pool
from gridconsole.pools.selection import in_brief

Phase = Member.Phase
_NEWS_LASTS = timedelta(seconds=10)  # How long what it last did is shown, rather than that it has nothing to do.
_WHEN_CONTENT = {
    Fate.UNSUITED: "None of the waiting work could start on its nodes.",
    Fate.LIMITED: "The work that waits is held back by a cap, a limit or an allocation, not by a lack of nodes.",
    Fate.SEATED: "The work that waits has enough nodes running or on their way.",
}
NO_POWER = "the pool's power budget leaves no room"


def follow(pool: Pool, now: datetime) -> bool:
    """Sees starts and stops through. Returns whether it is safe to decide on more."""
    step = Step(pool, now)
    if Lease.objects.held().filter(pool=pool).exists():
        lifecycle.follow_members(step)
        return step.commit()
    for group in step.groups.values():  # Nothing that is known of its nodes is current.
        _record(step, group, "The pool has no controller, so it starts and stops nothing.")
    step.commit()
    return False


def decide(pool: Pool, now: datetime, from_job: int = 0) -> int:
    """Returns the `from_job` for the next round: with very many kinds of job waiting, each round takes a share."""
    return _Round(Step(pool, now)).decide(from_job)


def inability(group: Group) -> str:
    """Why it neither starts nor stops nodes, as a clause."""
    if group.removing:
        return "it is being removed"
    if group.paused:
        return "it is paused"
    return "" if provisioners.named(group.provisioner) else "its provisioner is not configured"


def _record(step: Step, group: Group, decision: str, holdback: str = "") -> None:
    step.change_group(group, holdback=holdback)
    if decision != group.decision:
        step.change_group(group, decision=decision, decided_at=step.now)


def _for(backlog: Backlog) -> str:
    others = f" and {backlog.job_count - 1:,} like it" if backlog.job_count > 1 else ""
    return f"for job {backlog.job.id}{others}"


class _Round:
    def __init__(self, step: Step) -> None:
        self._step, self._now = step, step.now
        self._entries = roster(list(step.groups))
        self._booked = booked_nodes(step.pool, step.now)
        self._work_waits = waiting_jobs(step.pool.id).exists()
        self._power = power_of(step.pool) if step.pool.power_budget_w else None
        willing = {at for at, group in step.groups.items() if not (inability(group) or group.is_backing_off(step.now))}
        self._startable = [each for each in self._entries if each.group_id in willing and each.may_start(step.now)]

    def decide(self, from_job: int) -> int:
        demand = Demand(self._allowance())
        is_active = any(not inability(group) for group in self._step.groups.values())
        if self._work_waits and is_active and not (self._power and self._power.at_budget):
            demand = demand_in(
                self._step.pool.id, self._entries, self._startable, demand.allowance, from_job, self._personal_groups()
            )
        for group in self._step.groups.values():
            if cause := inability(group):
                _record(self._step, group, f"It starts and stops nothing by itself, because {cause}.")
            else:
                self._decide_for(group, [each for each in self._entries if each.group_id == group.id], demand)
        return demand.from_job if self._step.commit() else from_job

    def _personal_groups(self) -> frozenset[int]:
        groups = self._step.groups.values()
        return frozenset(each.id for each in groups if provisioners.is_personal(each.provisioner))

    def _allowance(self) -> Allowance:
        places = Counter({group_id: group.ceiling for group_id, group in self._step.groups.items()})
        places.subtract(each.group_id for each in self._entries if each.phase != Phase.OFF)
        if self._power is None or self._power.budget_w is None:
            return Allowance(places)
        coming_w = sum(each.unseen_w(self._now) for each in self._entries)
        return Allowance(places, self._power.budget_w - self._power.draw_w - coming_w)

    def _decide_for(self, group: Group, entries: list[Entry], demand: Demand) -> None:
        step = self._step
        starts = {entry: _for(backlog) for entry, backlog in demand.starts.items() if entry.group_id == group.id}
        ready = len(starts) + sum(each.is_on and each.is_fit for each in entries)
        for entry in self._to_keep_ready(group, group.least - ready, demand):
            starts[entry], ready = f"to keep at least {group.least:,} running", ready + 1
        stops = self._surplus(group, entries) or self._idle(group, entries, ready, demand)
        is_short = demand.fates.get(group.id) is Fate.UNSEATED or ready < group.least
        holdback = self._holdback(group, entries, demand) if is_short or self._is_power_short else ""
        if (starts or stops) and group.cools_until(self._now):
            wish = self._in_words(f"would start {in_brief(each.name for each in starts)}" * bool(starts), stops)
            cooldown = f"it is within its cooldown of {format_duration_s(group.cooldown_s)}"
            _record(step, group, f"It {wish}, but {cooldown}.", cooldown if starts else holdback)
        elif starts or stops:
            self._act(group, starts, stops, holdback, {entry: each.job.owner for entry, each in demand.starts.items()})
        elif holdback:
            _record(step, group, f"It would start more nodes, but {holdback}.", holdback)
        elif group.scaled_at != group.decided_at or not group.scaled_at or self._now >= group.scaled_at + _NEWS_LASTS:
            fate = demand.fates.get(group.id, Fate.UNSUITED)
            _record(step, group, _WHEN_CONTENT[fate] if self._work_waits else "No work is waiting.")

    @staticmethod
    def _in_words(starting: str, stops: dict[Entry, str]) -> str:
        stopping = f"would stop {in_brief(each.name for each in stops)}" if stops else ""
        return " and ".join(filter(None, (starting, stopping)))

    @property
    def _is_power_short(self) -> bool:
        return self._work_waits and self._power is not None and self._power.at_budget

    def _act(
        self, group: Group, starts: dict[Entry, str], stops: dict[Entry, str], holdback: str, owners: dict[Entry, int]
    ) -> None:
        step, sentences = self._step, []
        for entry, reason in starts.items():
            step.start(group, entry.id, entry.name, reason, owners.get(entry))
        for entry, reason in stops.items():
            step.enter(entry.id, Phase.LEAVING, reason=reason, must_go=entry.holds_claim)
        for verb, reasons in (("Starting", starts), ("Stopping", stops)):
            if distinct := list(dict.fromkeys(reasons.values())):
                more = ", among others" if len(distinct) > 3 else ""
                names = in_brief(each.name for each in reasons)
                sentences.append(f"{verb} {names}: {'; '.join(distinct[:3])}{more}.")
        step.change_group(group, scaled_at=self._now, decided_at=self._now)
        _record(step, group, " ".join(sentences), holdback)

    def _to_keep_ready(self, group: Group, lacking: int, demand: Demand) -> list[Entry]:
        spare = (each for each in self._startable if each.group_id == group.id and each not in demand.starts)
        chosen: list[Entry] = []
        for entry in sorted(spare, key=lambda each: each.start_failures) if lacking > 0 else ():
            if len(chosen) < lacking and entry.id not in self._booked and demand.allowance.take(entry):
                chosen.append(entry)
        return chosen

    def _stoppable(self, entries: list[Entry]) -> list[Entry]:
        """Those that have been idle longest come first."""
        up = (each for each in entries if each.phase == Phase.UP and each.is_fit)
        free = (each for each in up if not each.is_benchmarking and each.id not in self._booked)
        return sorted(free, key=lambda each: (each.holds_claim, each.idle_since, -each.id))

    def _surplus(self, group: Group, entries: list[Entry]) -> dict[Entry, str]:
        excess = sum(each.is_on for each in entries) - group.ceiling
        reason = f"more than the most, {group.ceiling:,}, were running"
        return dict.fromkeys(self._stoppable(entries)[:excess], reason) if excess > 0 else {}

    def _idle(self, group: Group, entries: list[Entry], ready: int, demand: Demand) -> dict[Entry, str]:
        idle_by = self._now - timedelta(seconds=group.idle_s)
        idle = [each for each in self._stoppable(entries) if not each.holds_claim and each.idle_since <= idle_by]
        unwanted = [each for each in idle if each.online and each.id not in demand.awaited]
        # One that is kept only for the least count gives up its place to one that work needs.
        spare = max(ready - group.least, int(group.id in demand.crowded_out and ready == group.least))
        return dict.fromkeys(unwanted[:spare], f"idle for {format_duration_s(group.idle_s)}")

    def _holdback(self, group: Group, entries: list[Entry], demand: Demand) -> str:
        stopped = [each for each in entries if each.phase == Phase.OFF and each not in demand.starts]
        if self._is_power_short or group.id in demand.allowance.short_of_power:
            return NO_POWER
        if group.is_backing_off(self._now):
            return "its starts keep failing, so it waits before it tries again"
        if demand.allowance.places[group.id] <= 0 and stopped:
            return f"it may run at most {counted(group.ceiling, 'node')}"
        if any(each.is_fit and not each.may_start(self._now) for each in stopped):
            return "those that failed are waiting to be tried again"
        return "it has too few others that would do" if stopped else "it has no more"
