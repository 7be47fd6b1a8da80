"""Keeping native pools' ledgers up with their finished jobs. It reads, and never asks anything of a controller."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import F, Q
from django.utils import timezone

from gridconsole import batches
from gridconsole.formats.accounting.records import Record
from gridconsole.formats.indices import MAX_INDEX, parse_indices
from gridconsole.jobs.models import Job
from gridconsole.ledger import sources, store
from gridconsole.ledger.chores import PRESUMED_DEAD
from gridconsole.ledger.models import Bookmark, CopiedJob
from gridconsole.ledger.native import JOB_COLUMNS, Copier, Row
from gridconsole.pools.models import Pool

JOBS_PER_ROUND = 2000
TASKS_PER_ROUND = 8192
# Far longer than a controller takes from reading its clock to committing. `rewind` finds any that took longer still.
SETTLING = timedelta(minutes=1)
_LONGEST_TURN_S = 2.5
_MARKED_AT_ONCE = 150
_PAUSE_S = 0.005


def catch_up() -> None:
    """Returns after a few seconds even if there is more, so as not to keep the worker from its other tasks."""
    now, mine = timezone.now(), Bookmark.objects.filter(id=1)
    horizon = Bookmark.objects.get_or_create(id=1)[0].horizon
    if not (jobs := _due(horizon)):
        if not horizon or not now - 2 * SETTLING < horizon < now:
            mine.filter(horizon=horizon).update(horizon=now - SETTLING)
        return
    if not mine.exclude(taken_at__range=(now - PRESUMED_DEAD, now + PRESUMED_DEAD)).update(taken_at=now):
        return
    stop_at, reached = time.monotonic() + _LONGEST_TURN_S, horizon
    try:
        while jobs:
            reached = min(jobs[0].finished_at, now - SETTLING)
            _copy(_smallest(jobs))
            is_more = len(jobs) == JOBS_PER_ROUND or sum(job.task_count for job in jobs) > TASKS_PER_ROUND
            jobs = _due(reached) if is_more and time.monotonic() < stop_at else []
        mine.filter(horizon=horizon).update(horizon=reached)
    finally:
        mine.filter(taken_at=now).update(taken_at=None)


def rewind() -> None:
    Bookmark.objects.update(horizon=None)


def _due(horizon: datetime | None) -> list[Row]:
    finished = Job.objects.filter(Q(finished_at__gte=horizon) if horizon else Q(finished_at__isnull=False))
    as_of = "copied__whole_as_of"
    uncopied = Q(**{as_of: None}) | Q(finished_at__gt=F(as_of)) | Q(finished_at__lt=F(as_of))
    uncopied &= Q(account="")  # A bridge sends its scheduler's own records.
    return list(
        finished.filter(uncopied).order_by("finished_at").values_list(*JOB_COLUMNS, named=True)[:JOBS_PER_ROUND]
    )


def _smallest(jobs: Sequence[Row]) -> list[Row]:
    """A round's worth, so that a large array holds up no other job."""
    chosen, tasks = [], 0
    for job in sorted(jobs, key=lambda job: job.task_count):
        if tasks < TASKS_PER_ROUND:
            chosen.append(job)
            tasks += job.task_count
    return chosen


def _copy(jobs: Sequence[Row]) -> None:
    copier, marks = Copier(jobs), {job.id: CopiedJob(job_id=job.id, whole_as_of=job.finished_at) for job in jobs}
    found = copier.records([job.id for job in jobs if job.task_count <= TASKS_PER_ROUND], range(MAX_INDEX + 1))
    for job in (job for job in jobs if job.task_count > TASKS_PER_ROUND):
        tasks, is_last = _next_tasks(job)
        found |= copier.records([job.id], tasks)
        if not is_last:
            marks[job.id] = CopiedJob(
                job_id=job.id, whole_as_of=job.copied__whole_as_of, partly_as_of=job.finished_at, next_task=tasks.stop
            )
    # Tasks that a retry put back in line meanwhile would have been read as cancelled.
    now_finished = Job.objects.filter(id__in=marks).values_list("id", "finished_at")
    steady = sorted(job_id for job_id, _ in {*now_finished} & {(job.id, job.finished_at) for job in jobs})
    by_pool = defaultdict[str, list[Record]](list)
    for record in (record for job_id in steady for record in found[job_id]):
        by_pool[record.pool].append(record)
    for pool in Pool.objects.filter(name__in=by_pool):
        store.add(sources.of_pool(pool), by_pool[pool.name])
    _mark([marks[job_id] for job_id in steady])


def _next_tasks(job: Row) -> tuple[range, bool]:
    """And whether they are its last."""
    runs = parse_indices(job.indices) if job.indices else [range(job.task_count)]
    done = job.copied__next_task if job.copied__partly_as_of == job.finished_at else 0
    first = next(max(run.start, done) for run in runs if run.stop > done)
    return range(first, first + TASKS_PER_ROUND), first + TASKS_PER_ROUND >= runs[-1].stop


def _mark(marks: list[CopiedJob]) -> None:
    """In short transactions, since SQLite has one writer."""
    for some in batches.of(marks, _MARKED_AT_ONCE):
        CopiedJob.objects.bulk_create(
            some,
            update_conflicts=True,
            unique_fields=["job"],
            update_fields=["whole_as_of", "partly_as_of", "next_task"],
        )
        time.sleep(_PAUSE_S)
