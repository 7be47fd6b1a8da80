"""Keeping the books of stored files, and expiring them. Each step is safe to repeat, and to run twice at once."""

import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta

from celery import shared_task
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, Max, OuterRef, Q
from django.utils import timezone

from gridconsole import batches
from gridconsole.jobs.models import Attempt, Checkpoint, Job
from gridconsole.results import listing, removal, schedule
from gridconsole.storage import collection, quotas
from gridconsole.storage.models import TAKES_ROOM, JobFiles, Upload
from gridconsole.ui.refusals import Conflict

_BATCH = 200
_WRITTEN_AT_ONCE = 25  # The ORM composes them while it holds SQLite's write lock.
_MOST_JOBS_EXPIRED = 5000  # Of each kind, in one round.
_LATEST_COMMIT = timedelta(minutes=15)  # How long after the time that it records a job's end may appear.


@shared_task
def settle_files() -> None:
    drop_spent_checkpoints()
    measure_finished_jobs()


@shared_task
def expire_files() -> None:
    expire(timezone.now())


@shared_task
def sweep_files() -> None:
    collection.sweep(timezone.now())


def drop_spent_checkpoints() -> None:
    completed = Attempt.objects.filter(
        job=OuterRef("job"), task_index=OuterRef("task_index"), state=Attempt.State.COMPLETED
    )
    spent = Checkpoint.objects.filter(Exists(completed))
    for job_id, owner_id in set(spent.values_list("job", "job__owner")):
        with transaction.atomic():
            quotas.lock_files(job_id, owner_id)
            sizes = dict(spent.filter(job=job_id).values_list("id", "blob__size")[: 50 * _BATCH])
            quotas.charge(job_id, "checkpoints", -sum(sizes.values()))
            Checkpoint.objects.filter(id__in=sizes).delete()


def measure_finished_jobs() -> None:
    """Short output reaches an attempt's row by the fast path, which counts nothing. It is added up here."""
    latest = JobFiles.objects.aggregate(latest=Max("finished_at"))["latest"]
    since = Q(finished_at__gte=min(latest, timezone.now()) - _LATEST_COMMIT) if latest else Q(finished_at__isnull=False)
    measured = JobFiles.objects.filter(job=OuterRef("id"), finished_at=OuterRef("finished_at"))
    due = Job.objects.filter(since, is_imported=False).exclude(Exists(measured)).order_by("finished_at")
    while jobs := list(due.values_list("id", "owner", "finished_at")[:_BATCH]):
        rows = [
            JobFiles(job_id=job_id, owner_id=owner_id, finished_at=finished_at, output=removal.output_size(job_id))
            for job_id, owner_id, finished_at in jobs
        ]
        for some in batches.of(rows, _WRITTEN_AT_ONCE):
            JobFiles.objects.bulk_create(
                some, update_conflicts=True, unique_fields=["job"], update_fields=["finished_at", "output"]
            )
        if len(jobs) < _BATCH:
            return


def expire(now: datetime) -> None:
    taking_room = JobFiles.objects.filter(TAKES_ROOM)
    spared = Q() if settings.EXPIRE_OLDER_OUTPUT else Q(predates_expiry=True)
    with_output = taking_room.filter(output__gt=0, finished_at=F("job__finished_at")).exclude(spared)
    with_results = taking_room.filter(Q(results__gt=0) | Q(checkpoints__gt=0))
    _expire_jobs("output", Q(id__in=with_output.values("job")), removal.remove_output, now)
    _expire_jobs("results", Q(id__in=with_results.values("job")), removal.remove_results, now)
    _expire_jobs("inputs", Q(id__in=listing.inputs().values("job")), removal.remove_inputs, now)
    if before := schedule.cutoff("inputs", now):
        collection.expire_holdings(before)
    if before := schedule.cutoff("partial", now):
        collection.drop_uploads(Upload.objects.filter(used_at__lt=before))
    _drop_bundles_of_ended_attempts()
    collection.collect(now)


def _expire_jobs(kind: str, having: Q, remove: Callable[[Job, datetime], object], now: datetime) -> None:
    if before := schedule.cutoff(kind, now):
        jobs = Job.objects.filter(having, finished_at__lt=before).only("owner", "finished_at")
        for job in jobs.order_by("finished_at")[:_MOST_JOBS_EXPIRED]:
            with contextlib.suppress(Conflict):  # It has been retried.
                remove(job, now)


def _drop_bundles_of_ended_attempts() -> None:
    """Nobody can finish sending these."""
    for upload_id, purpose in list(Upload.objects.exclude(purpose="").values_list("id", "purpose")):
        if not Attempt.objects.filter(id=int(purpose.split()[1]), claim_id__isnull=False).exists():
            collection.drop_uploads(Upload.objects.filter(id=upload_id))
