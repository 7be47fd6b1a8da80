"""Finding jobs, and saying why one waits."""

from django.db.models import Q

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted, require
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Claim, Job, JobQuerySet
from gridconsole.jobs.requests import JobFilter
from gridconsole.pools.models import Node
from gridconsole.pools.services import pool_for
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.explain import Explanation, explain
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


def pool_nodes(pool_id: int) -> list[scheduling.Node]:
    nodes = Node.objects.with_allocation().filter(pool=pool_id, credential_digest__isnull=False, cpus__gt=0)
    return [node.for_scheduler() for node in nodes]


def why_waiting(job: Job, nodes: list[scheduling.Node] | None = None) -> Explanation:
    """A caller with several jobs to explain passes `pool_nodes`, read once."""
    if job.state == Job.State.HELD:
        return Explanation("It is held: no more tasks start until it is released.", True)
    if not job.queued or job.state == Job.State.CANCELLED:
        return Explanation("No task is waiting.", False)
    claims = job.claims.count()
    if job.max_running is not None and claims >= job.max_running:
        return Explanation(f"It is at its own limit of {counted(job.max_running, 'task')} at once.", False)
    if claims and not job.ranges.exists():
        return Explanation("It has been sent to a node, which has not yet said that it started.", False)
    shape = scheduling.Shape(job.cpus, job.memory_mb, allowed(job.owner, Action.RUN_AS_CONSOLE))
    found = explain(shape, pool_nodes(job.pool_id) if nodes is None else nodes)
    if claims and not found.needs_action:
        return Explanation(f"It has room for {counted(claims, 'task')} at once; the rest wait their turn.", False)
    return found
