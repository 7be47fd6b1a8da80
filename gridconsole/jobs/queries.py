"""Finding jobs."""

from django.db.models import Q

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted, require
from gridconsole.jobs.models import Claim, Job, JobQuerySet
from gridconsole.jobs.requests import JobFilter
from gridconsole.pools.services import pool_for
from gridconsole.ui.refusals import NotFound


def find_job(user: User, job_id: int, action: Action = Action.SEE_QUEUE) -> Job:
    job = Job.objects.for_display().select_related("project").filter(id=job_id).first()
    if job is None:
        raise NotFound(f"There is no job {job_id}.")
    require(user, action, job.owner_id)
    return job


def search_jobs(user: User, wanted: JobFilter) -> JobQuerySet:
    jobs = Job.objects.select_related("project")
    if wanted.mine:
        jobs = jobs.filter(owner=user)
    if wanted.owner:
        jobs = jobs.filter(owner__username=wanted.owner)
    if wanted.pool:
        jobs = jobs.filter(pool=pool_for(wanted.pool))
    if wanted.queue:
        jobs = jobs.filter(queue__iexact=wanted.queue)
    if wanted.node:
        jobs = jobs.filter(id__in=Claim.objects.filter(node__name=wanted.node).values("job_id"))
    if wanted.state:
        jobs = jobs.filter(Q(finished_at=None) if wanted.state == "unfinished" else Q(state=wanted.state))
    if text := wanted.q:
        matches = Q(name__icontains=text) | Q(owner__username__icontains=text)
        # Otherwise a search would reveal, letter by letter, a command that the user may not see.
        matches |= Q(summary__icontains=text) & permitted(user, Action.INSPECT_JOB)
        jobs = jobs.filter(matches | Q(id=int(text)) if text.isdecimal() else matches)
    return jobs


def summary_for(user: User, job: Job) -> str | None:
    return job.summary if allowed(user, Action.INSPECT_JOB, job.owner_id) else None
