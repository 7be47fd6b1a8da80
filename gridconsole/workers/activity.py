"""A job's workers and calls as they are now, for its page and for REST."""

from typing import NamedTuple

from gridconsole.jobs.models import Attempt, Job
from gridconsole.jobs.task_list import gpus_of
from gridconsole.workers import meter

MOST_LISTED = 100


class Worker(NamedTuple):
    task: int
    node: str
    gpus: int
    calls_per_s: float
    answered: int


class Activity(NamedTuple):
    running: int
    queued: int
    most: int
    idle_s: int
    backlog: int | None
    in_progress: int | None
    calls_per_s: float | None
    answered: int | None
    history: list[int]
    workers: list[Worker]


def activity_of(job: Job) -> Activity:
    assert job.staged.workers
    seen = meter.read(job.id)
    rates, answered = (seen.rates, seen.answered) if seen else ({}, {})
    running = job.attempts.filter(state=Attempt.State.RUNNING).select_related("node").order_by("task_index")
    workers = [
        Worker(
            index := each.task_index, each.node.name, len(gpus_of(each)), rates.get(index, 0), answered.get(index, 0)
        )
        for each in running.only("job", "task_index", "gpu_uuids", "node__name")[:MOST_LISTED]
    ]
    return Activity(
        *(job.running, job.queued, job.most_workers, job.staged.workers.idle_s),
        backlog=seen.waiting if seen else None,
        in_progress=seen.running if seen else None,
        calls_per_s=(seen.per_s if job.running else 0.0) if seen else None,
        answered=seen.answered.total() if seen else None,
        history=seen.history if seen else [],
        workers=workers,
    )
