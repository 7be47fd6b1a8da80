"""A replay's chore: the current setup, the draft, and what is made of the two."""

import time
from datetime import datetime
from typing import Any

from gridconsole.accounting.periods import Period
from gridconsole.formats.text import counted
from gridconsole.ledger import store
from gridconsole.ledger.chores import Progress
from gridconsole.ledger.models import Chore, Source
from gridconsole.policy import changes
from gridconsole.ui.refusals import Refusal
from gridconsole.whatif import breakdowns, measures, periods, setups, trust, verdict
from gridconsole.whatif.comparison import Comparison
from gridconsole.whatif.requests import NewReplay
from gridconsole.whatif.result import ReplayHeadlineOut, ReplayResultOut
from gridconsole.whatif.setups import Setup
from gridconsole.whatif.simulation import Simulation, simulate
from gridconsole.whatif.workload import Workload

MAX_DURATION_S = 20 * 60
_CHANGES_NAMED = 2


def run(chore: Chore, progress: Progress) -> dict[str, Any]:
    source, wanted = chore.source, NewReplay.checked(**chore.request)
    give_up_at = time.monotonic() + MAX_DURATION_S

    def replayed(work: Workload, setup: Setup, step: str, begin: float, end: float) -> Simulation:
        def tell(done: float) -> None:
            if time.monotonic() > give_up_at:
                raise Refusal(f"A replay may take {MAX_DURATION_S // 60} minutes. Choose a shorter period.")
            progress(begin + done * (end - begin), step)

        return simulate(work, setup.hardware, setup.policy, tell, reroute=setup.reroute)

    progress(0, "Reading the history")
    period = periods.asked(source, wanted)
    now = setups.current(source, period.ends[1])
    progress(0.02, "Reading the history")
    draft, workload = setups.drafted(now, wanted), _workload(source, period, now)
    before = replayed(workload, now, "Replaying the current setup", 0.04, 0.4)
    after = before if draft == now else replayed(workload, draft, "Replaying the draft", 0.4, 0.9)
    comparison, on_same_work = Comparison(workload, before, after), None
    if comparison.drops_work:
        on_same_work = replayed(comparison.same_work(), now, "Replaying without the refused jobs", 0.9, 0.99)
    return _result(source, comparison, on_same_work, now, draft).model_dump(mode="json")


def _workload(source: Source, period: Period, now: Setup) -> Workload:
    since, until = period.ends
    jobs = store.read([source], since, until, details=True).jobs
    workload = Workload.of(jobs, since, until, current=now.policy, is_native=bool(source.pool_id))
    if not len(workload.jobs):
        raise Refusal(
            f"No job of that period can be replayed, for these reasons: {workload.why_left_out}."
            if workload.left_out
            else f"No job of {source} was submitted in that period."
        )
    return workload


def _result(
    source: Source, comparison: Comparison, on_same_work: Simulation | None, now: Setup, draft: Setup
) -> ReplayResultOut:
    workload, zone, compared = comparison.workload, source.time_zone, comparison.figures(on_same_work)
    word, summary = verdict.judge(comparison, compared)
    level, reasoning = trust.assess(workload, comparison.current)
    return ReplayResultOut(
        headline=ReplayHeadlineOut(
            verdict=word,
            summary=summary,
            trust=level,
            drafted=_in_brief(now, draft),
            since=datetime.fromtimestamp(workload.since, zone),
            until=datetime.fromtimestamp(workload.until, zone),
            current_mean_wait_s=compared.current.mean_wait_s,
            draft_mean_wait_s=compared.draft.mean_wait_s,
        ),
        trust_summary=reasoning,
        caveats=list(trust.caveats(source, workload, now, draft, len(comparison.current.refusals))),
        left_out=workload.left_out,
        real=measures.real_run(workload, now.hardware.cpus, now.hardware.gpus),
        current=measures.run_of(comparison.current),
        draft=measures.run_of(comparison.draft),
        compared=compared,
        current_hardware=now.hardware.in_words(),
        draft_hardware=draft.hardware.in_words(),
        current_policy=now.policy.model_dump(mode="json"),
        draft_policy=draft.policy.model_dump(mode="json"),
        tables=breakdowns.tables(comparison, zone),
    )


def _in_brief(now: Setup, draft: Setup) -> str:
    differences = changes.between(now.policy, draft.policy)
    others = [each for each in differences if each.subject != "Job order"]
    subjects = [each.subject + " added" * (not each.before) + " removed" * (not each.after) for each in others]
    parts = [
        *([f"Order {draft.policy.order}"] if len(others) < len(differences) else []),
        *([] if draft.hardware is now.hardware else [draft.hardware.in_words()]),
        *(subjects if len(subjects) <= _CHANGES_NAMED else [f"{counted(len(subjects), 'change')} of policy"]),
        *(["Jobs may change queue"] if draft.reroute else []),
    ]
    return "; ".join(parts) or "No change"
