"""The search. Evidence and settings come from the earlier jobs alone. The later ones then judge one of each kind."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from django.utils import timezone

from gridconsole.formats.text import counted
from gridconsole.ledger.models import Chore
from gridconsole.ledger.table import Table
from gridconsole.policy.document import MAX_ENTRIES, PolicyDocument
from gridconsole.tuning import judging, splitting
from gridconsole.tuning.adjustments import KINDS, Adjustment, Kind
from gridconsole.tuning.evidence import FINDERS, Lead
from gridconsole.tuning.findings import Candidate, Effect, Finding, Findings, Part
from gridconsole.tuning.reactions import reaction_to, sent
from gridconsole.tuning.requests import LEAST_JOBS, SearchPlan
from gridconsole.tuning.usage import Usage
from gridconsole.whatif import trust
from gridconsole.whatif.simulation import Simulation, simulate
from gridconsole.whatif.workload import Workload

Progress = Callable[[float, str], None]

_CANDIDATES = 3  # Of each kind.
_LEAST_PART = LEAST_JOBS // 4
_SLOWEST = 20  # A replay is given up at this many times the cost of the current policy's,
_PATIENCE_S = 30.0  # but not before this much processor time.
_TOO_SLOW = "Its replay was given up: so many jobs piled up that it took far longer than the current policy's."


class _TooSlow(Exception):
    pass


class _Replays:
    """Runs them, and tells how far the search has come."""

    def __init__(self, split: splitting.Split, progress: Progress) -> None:
        self.split, self._progress, self.done, self.planned = split, progress, 0, 2 + 2 * len(KINDS)

    def run(self, workload: Workload, policy: PolicyDocument, step: str, budget_s: float = math.inf) -> Simulation:
        deadline = time.thread_time() + budget_s

        def tell(share: float) -> None:
            self._progress((self.done + share) / self.planned, step)
            if time.thread_time() > deadline:
                raise _TooSlow

        try:
            return simulate(workload, self.split.hardware, policy, tell)
        finally:
            self.done += 1


class _Bench:
    """One part of the history, replayed under the current policy, on which changes can be tried."""

    def __init__(self, replays: _Replays, workload: Workload, name: str, is_pool: bool) -> None:
        self._replays, self._workload, self._name, split = replays, workload, name, replays.split
        began = time.thread_time()
        self.current = replays.run(workload, split.policy, f"Replaying the {name} jobs under the current policy")
        self._budget_s = max(_PATIENCE_S, _SLOWEST * (time.thread_time() - began))
        jobs = _as_placed(workload.jobs, self.current)
        self.usage = Usage(jobs, split.policy, split.hardware.cpus, split.hardware.gpus, is_pool)

    def effect_of(self, change: Adjustment) -> Effect | None:
        """None if the replay was too slow."""
        reaction = reaction_to(change, self.usage)
        # Those that were there when the part began react too, or they would count as refused.
        before = reaction_to(change, replace(self.usage, jobs=self._workload.earlier))
        workload = replace(self._workload, jobs=reaction.jobs, earlier=before.jobs)
        step = f"Trying on the {self._name} jobs: {change.title}"
        try:
            changed = self._replays.run(workload, change.applied_to(self.usage.policy), step, self._budget_s)
        except _TooSlow:
            return None
        return judging.effect_of(reaction, self.current, changed)


def _as_placed(jobs: Table, current: Simulation) -> Table:
    """A job from before the policy had its present queues is in the one that would take it now."""
    for queue in filter(None, current.queue.names):
        jobs = sent(jobs, current.queue.equal_to(queue), queue)
    return jobs


def study(chore: Chore, progress: Progress) -> Findings:
    source, plan = chore.source, SearchPlan.model_validate(chore.request)
    progress(0, "Reading the history")
    split = splitting.split(source, plan.jobs)
    found = Findings(
        search=chore.id, source=str(source), searched_at=timezone.now(), summary="", policy_version=split.policy_version
    )
    sizes = len(split.earlier.jobs), len(split.later.jobs)
    if sum(sizes) < LEAST_JOBS or min(sizes) < _LEAST_PART:
        found.summary = _too_little(sum(sizes), plan.jobs)
        return found
    replays = _Replays(split, progress)
    earlier = _Bench(replays, split.earlier, "earlier", bool(source.pool))
    leads = {kind: finder(earlier.usage) for kind, finder in FINDERS.items()}
    chosen = {kind: list(islice(_worth_trying(lead, plan, split.policy), _CANDIDATES)) for kind, lead in leads.items()}
    replays.planned = 2 + sum(len(each) + 1 for each in chosen.values() if each)
    later = _Bench(replays, split.later, "later", bool(source.pool))
    for kind, lead in leads.items():
        finding = _finding(kind, lead, chosen[kind], earlier, later)
        (found.recommendations if finding.verdict == "recommended" else found.rejected).append(finding)
    found.recommendations.sort(key=lambda each: -_worth(each.effect))
    found.rejected.sort(key=lambda each: ("did_not_hold", "no_gain", "no_evidence").index(each.verdict))
    found.hardware = split.hardware.in_words()
    found.trust, found.trust_summary = trust.assess(split.later, later.current)
    found.earlier, found.later, found.summary = _part(split.earlier), _part(split.later), _summary(found)
    return found


def _too_little(jobs: int, wanted: int) -> str:
    return (
        f"There is too little history to search: it takes {LEAST_JOBS} jobs that ran, with {_LEAST_PART} on each side "
        f"of some moment, and the latest {wanted:,} have {jobs:,} that can be used."
    )


def _worth_trying(lead: Lead, plan: SearchPlan, policy: PolicyDocument) -> Iterator[Adjustment]:
    seen: list[Adjustment] = []
    for change in filter(plan.allows, lead.candidates):
        if change not in seen:
            seen.append(change)
            changed = change.applied_to(policy)
            if changed != policy and max(len(changed.queues), len(changed.reservations)) <= MAX_ENTRIES:
                yield change


def _finding(kind: Kind, lead: Lead, changes: list[Adjustment], earlier: _Bench, later: _Bench) -> Finding:
    finding = Finding(kind=kind, verdict="no_evidence", title=KINDS[kind], evidence=lead.evidence)
    if not changes:
        finding.summary = "No setting that it may try would differ." if lead.candidates else "There was nothing to try."
        return finding
    effects = [earlier.effect_of(change) for change in changes]
    finding.tried = [
        Candidate(title=change.title, effect=effect, objections=_objections(effect))
        for change, effect in zip(changes, effects, strict=True)
    ]
    if not (sound := [at for at, each in enumerate(finding.tried) if not each.objections]):
        finding.verdict = "no_gain"
        finding.summary = f"{counted(len(changes), 'setting')} tried, and none was good enough on the earlier jobs."
        return finding
    best = finding.adjustment = changes[max(sound, key=lambda at: _worth(effects[at]))]
    finding.title, finding.effect = best.title, later.effect_of(best)
    finding.cautions = list(reaction_to(best, later.usage).cautions)
    if (objections := _objections(finding.effect)) or not finding.effect:
        finding.verdict = "did_not_hold"
        finding.summary = " ".join(["It helped the earlier jobs, but did not hold on the later ones.", *objections])
    else:
        finding.verdict, finding.summary = "recommended", judging.gain_in_words(finding.effect)
    return finding


def _objections(effect: Effect | None) -> list[str]:
    return judging.objections(effect) if effect else [_TOO_SLOW]


def _worth(effect: Effect | None) -> float:
    return effect.mean_wait_s.before - effect.mean_wait_s.after if effect else 0.0


def _part(workload: Workload) -> Part:
    since, until = (datetime.fromtimestamp(each, UTC) for each in workload.jobs.submitted[[0, -1]].tolist())
    return Part(since=since, until=until, jobs=len(workload.jobs))


def _summary(found: Findings) -> str:
    tried = sum(len(each.tried) for each in (*found.recommendations, *found.rejected))
    if not tried:
        return "Nothing is recommended: there was nothing to try."
    if not (count := len(found.recommendations)):
        was_checked = any(each.verdict == "did_not_hold" for each in found.rejected)
        failing = "held on the later jobs" if was_checked else "was good enough on the earlier jobs"
        return f"Nothing is recommended: {counted(tried, 'setting')} tried, and none {failing}."
    return (
        f"{counted(count, 'change')} held on the later jobs, of {counted(tried, 'setting')} tried on the earlier ones."
    )
