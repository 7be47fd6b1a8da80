"""When jobs will start and finish, if each task runs as long as predicted and nothing else is submitted."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gridconsole.scheduler.model import Claim, Job, Start
from gridconsole.scheduler.predict import GUESS_S, expected_end
from gridconsole.scheduler.ranges import FRESH
from gridconsole.scheduler.replay import Replay
from gridconsole.scheduler.survey import OutOfTime


@dataclass(slots=True)
class Estimate:
    """Whatever cannot be told is None."""

    place: int | None = None  # In line, from 1.
    starts_at: float | None = None  # Its next task.
    finishes_at: float | None = None
    run_s: float | None = None  # Of one task.


@dataclass(frozen=True)
class Forecast:
    estimates: dict[int, Estimate]  # By job.
    line_length: int
    is_rough: bool  # Some run time had to be guessed.


def forecast(replay: Replay, jobs: Sequence[Job], running: Sequence[Claim]) -> Forecast:
    """The replay's scheduler has been told of the pool's history, but not yet of these."""
    scheduler, began = replay.scheduler, replay.now
    predicted = {job: scheduler.predicted_s(job) for job in jobs}
    estimates = {job.id: Estimate(run_s=None if run_s == math.inf else run_s) for job, run_s in predicted.items()}
    replay.run_s_of = lambda job: estimates[job.id].run_s or GUESS_S
    for claim in running:
        scheduler.book(claim)
    for claim in (each for each in running if each.leads):
        replay.is_running(Start(claim, 0, FRESH), expected_end(claim, began, by_limit=False))
    for job in jobs:
        scheduler.job_changed(job)
    waiting, done, line = {job: job.tasks.count for job in jobs}, Counter[Job](), []
    was_cut_short = True
    with contextlib.suppress(OutOfTime):
        replay.settle()
        line = scheduler.in_line(began)
        for run in replay.run():
            done[run.job] += 1
            estimates[run.job.id].finishes_at = run.ended_at
        was_cut_short = False
    for place, job in enumerate(line, start=1):
        estimates[job.id].place = place
    last_ends = replay.last_ends()
    for job in jobs:
        estimate = estimates[job.id]
        estimate.starts_at = replay.first_starts.get(job) if waiting[job] else None
        estimate.finishes_at = last_ends.get(job, estimate.finishes_at)
        if job.tasks.count or estimate.run_s is None:
            is_under_way = was_cut_short and done[job] and estimate.run_s
            estimate.finishes_at = _extrapolated(job, estimate, done[job], replay.now) if is_under_way else None
    return Forecast(estimates, len(line), any(run_s == math.inf and not job.paused for job, run_s in predicted.items()))


def _extrapolated(job: Job, estimate: Estimate, done: int, now: float) -> float | None:
    """A large array goes on at the rate that it has had so far."""
    if estimate.starts_at is None or now <= estimate.starts_at:
        return None
    return now + (job.tasks.count + job.claims) * (now - estimate.starts_at) / done
