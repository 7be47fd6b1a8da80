"""Removing a finished job's files, because they have expired or someone asks."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from django.db import transaction
from django.db.models import BigIntegerField, Sum
from django.db.models.functions import Length
from django.utils import timezone

from gridconsole import batches
from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.jobs.models import Attempt, Checkpoint, Job, OutputChunk
from gridconsole.jobs.queries import find_job
from gridconsole.pools.models import Intent
from gridconsole.results import listing
from gridconsole.results.models import Bundle
from gridconsole.storage import holdings, quotas
from gridconsole.storage.models import JobFiles, Piece
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict

_BATCH = 500


def output_size(job_id: int) -> int:
    in_rows = Attempt.objects.filter(job=job_id).aggregate(
        **{f"of_{name}": Sum(Length(name), output_field=BigIntegerField()) for name in ("stdout", "stderr")}
    )
    in_chunks = OutputChunk.objects.filter(attempt__job=job_id).aggregate(of_chunks=Sum("size"))
    return sum(size or 0 for size in (in_rows | in_chunks).values())


@contextlib.contextmanager
def _at_rest(job: Job) -> Iterator[JobFiles]:
    """A transaction in which the job is as finished as it was found to be. Raises `Conflict` if it is not."""
    if job.is_imported:
        raise Conflict(f"Job {job.id} was not submitted here, so the console holds none of its files.")
    with transaction.atomic():
        files = quotas.lock_files(job.id, job.submitter.id)
        # In this order, since the controller deletes an intent as it applies it.
        is_retried = Intent.objects.filter(job_id=job.id, action=Intent.Action.RETRY).exists()
        if is_retried or not job.finished_at or not Job.objects.filter(id=job.id, finished_at=job.finished_at).exists():
            raise Conflict(f"Job {job.id} has not finished. Wait for it or cancel it, and then delete its files.")
        yield files
        files.save()


def remove_output(job: Job, now: datetime) -> None:
    """Each attempt keeps its streams' sizes, which is how it is known to have had any."""
    attempts, first = Attempt.objects.filter(job=job.id), 0
    ordered = attempts.order_by("task_index").values_list("task_index", flat=True)
    while indices := list(ordered.filter(task_index__gte=first)[:_BATCH]):
        if first:
            batches.give_way()
        batch = attempts.filter(task_index__gte=first, task_index__lte=indices[-1])
        with _at_rest(job) as files:
            chunks = OutputChunk.objects.filter(attempt__in=batch)
            Piece.objects.bulk_create(Piece(path=path) for path in chunks.values_list("path", flat=True))
            chunks.delete()
            batch.update(stdout=None, stderr=None)
            files.output_gone_at = now
        first = indices[-1] + 1
    with _at_rest(job) as files:
        files.output = 0


def remove_results(job: Job, now: datetime) -> None:
    """And checkpoints."""
    while ids := list(Bundle.objects.filter(job=job.id).values_list("id", flat=True)[:_BATCH]):
        with _at_rest(job) as files:
            batch = Bundle.objects.filter(id__in=ids)
            files.results -= sum(batch.values_list("blob__size", flat=True))
            files.results_gone_at = now
            batch.delete()
        if len(ids) == _BATCH:
            batches.give_way()
    with _at_rest(job) as files:
        Checkpoint.objects.filter(job=job.id).delete()
        files.checkpoints = 0


def remove_inputs(job: Job, now: datetime) -> list[str]:
    """Returns their digests."""
    with _at_rest(job) as files:
        inputs = listing.inputs().filter(job=job.id)
        if digests := list(inputs.values_list("blob", flat=True)):
            inputs.delete()
            files.inputs_gone_at = now
    return digests


def delete_files(user: User, job_id: int) -> None:
    """All of them, and the uploads that only this job used."""
    job, now = find_job(user, job_id, Action.MANAGE_FILES), timezone.now()
    with _at_rest(job) as files:
        for column in ("output_gone_at", "results_gone_at", "inputs_gone_at"):
            if files.deleted_at and getattr(files, column) == files.deleted_at:  # Or it would pass for expired.
                setattr(files, column, now)
        files.deleted_at = now
        audit.record(user, "deleted the files of", "job", job.id)
    remove_results(job, now)
    for digests in batches.of(remove_inputs(job, now), _BATCH):
        holdings.let_go(job.submitter, digests)
    if output_size(job.id):
        remove_output(job, now)
    live.send_on_commit(live.output_group(job.id), live.changed([job.id]))
