"""How many workers a job has, and which stored files their calls may name."""

from collections.abc import Collection

from django.db import transaction

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.jobs import backlog
from gridconsole.jobs.inputs import require_inputs
from gridconsole.jobs.models import Job, JobBlob
from gridconsole.jobs.queries import find_job
from gridconsole.jobs.requests import MAX_TASKS
from gridconsole.jobs.routing import Admission
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent
from gridconsole.storage.holdings import sizes_of_uploads
from gridconsole.ui.refusals import Conflict, Refusal

MAX_SHARED = 10_000


def find_workers(user: User, job_id: int, action: Action = Action.ENTER_JOB) -> Job:
    job = find_job(user, job_id, action)
    if job.serves != Job.Serves.WORKERS:
        raise Conflict(f"Job {job.id} has no workers. Submit one with `workers`, or `grid submit --workers`.")
    return job


def grow(job_id: int, wanted: int) -> None:
    """To that many, running or queued, or as near as its queue allows. A job whose workers have all left goes on."""
    with transaction.atomic():
        job = Job.objects.select_related("owner", "pool", "project").get(id=job_id)
        if job.state == Job.State.CANCELLED:
            return
        if job.task_count + wanted > MAX_TASKS:
            raise Conflict(f"Job {job.id} has had as many workers as a job may have tasks. Submit it anew.")
        backlog.take_turn(job.owner_id)
        require_inputs(job)
        try:
            Admission(job, wanted - job.running).come_back()
        except Refusal:
            wanted = min(wanted, job.running + job.queued + 1)
            Admission(job, wanted - job.running).come_back()
        inbox.post(job.pool_id, Intent.Action.RESIZE, job.id, least=wanted)


def shrink(job_id: int, wanted: int) -> None:
    """Only workers that have not started are given up. The others leave when they are idle."""
    inbox.post(Job.objects.values_list("pool_id", flat=True).get(id=job_id), Intent.Action.RESIZE, job_id, most=wanted)


def share(user: User, job: Job, digests: Collection[str]) -> None:
    """Lets the job's nodes fetch these uploads, which then last as long as its inputs."""
    if not (new := set(digests) - {*job.blobs.filter(blob__in=digests).values_list("blob", flat=True)}):
        return
    with transaction.atomic():
        require_inputs(job)
        sizes_of_uploads(user, new, "shared")
        if job.blobs.count() + len(new) > MAX_SHARED:
            raise Refusal({"shared": f"a job may have at most {MAX_SHARED:,} shared inputs"})
        JobBlob.objects.bulk_create([JobBlob(job=job, blob_id=digest) for digest in new], ignore_conflicts=True)
