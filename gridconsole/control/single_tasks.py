"""Holding, releasing and cancelling some of a job's tasks while the rest go on.

One that a node has is parked at once, so that a new controller knows of it too, and its claim is then made to end.
"""

from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Span, Standing
from gridconsole.control.state import PoolState
from gridconsole.formats.indices import overlapping
from gridconsole.scheduler.ranges import Range


def park(state: PoolState, job: LiveJob, runs: list[range], standing: Standing, reason: str) -> None:
    """Passes over tasks that have ended, or have been cancelled."""
    for waiting in job.tasks.take_out(runs):
        job.parking.put(Span(waiting.first, waiting.stop, waiting.history, standing, reason))
    for run in runs:
        for span in job.parking.take(run):
            is_final = span.standing == Standing.CANCELLED
            job.parking.put(span if is_final else span._replace(standing=standing, reason=reason))
    for claim in job.open_claims:
        for attempt in () if claim.is_member else claim.attempts.values():
            if overlapping(runs, range(attempt.index, attempt.index + 1)):
                if not job.parking.at(attempt.index):
                    job.parking.put(Span(attempt.index, attempt.index + 1, attempt.history, standing, reason))
                state.to_review[claim] = None
    state.job_changed(job)


def release(state: PoolState, job: LiveJob, runs: list[range]) -> None:
    """They are all blocked or held. One that is still being ended gets back in line when it has."""
    on_nodes = {
        each.index: each for claim in job.open_claims if not claim.is_member for each in claim.attempts.values()
    }
    indices = sorted(on_nodes)
    if not job.tasks.count:
        job.waiting_since = state.now
    for run in runs:
        for span in job.parking.take(run):
            first = span.first
            for index in (each for each in indices if span.first <= each < span.stop) if span.reason else ():
                on_nodes[index].released_from = span
                job.tasks.extend(Range(first, index, span.history))
                first = index + 1
            job.tasks.extend(Range(first, span.stop, span.history))
    state.job_changed(job)
