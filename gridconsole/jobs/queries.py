"""Finding jobs."""

from datetime import UTC, datetime

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted, require
from gridconsole.jobs.models import Attempt, Claim, Job, JobQuerySet
from gridconsole.jobs.requests import NO_QUEUE, JobFilter
from gridconsole.pools.navigation import Navigation
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import can_see, in_sight
from gridconsole.ui.refusals import NotFound

_LONG_AGO = datetime.fromtimestamp(0, UTC)
_MOST_TASKS_SEARCHED = 10_000


def find_job(user: User, job_id: int, action: Action = Action.SEE_QUEUE) -> Job:
    job = Job.objects.for_display().select_related("project").filter(id=job_id).first()
    if job is None or not can_see_job(user, job):
        raise NotFound(f"There is no job {job_id}.")
    require(user, action, job.owner_id, job.pool_id)
    return job


def can_see_job(user: User, job: Job) -> bool:
    return job.owner_id == user.id or can_see(user, job.pool)


def visible_jobs(user: User) -> JobQuerySet:
    """`can_see_job` as a query."""
    seen = in_sight(user)
    return Job.objects.filter(seen | Q(owner=user)) if seen else Job.objects.all()


def search_jobs(user: User, wanted: JobFilter) -> JobQuerySet:
    jobs = (Job.objects.filter(owner=user) if wanted.mine else visible_jobs(user)).select_related("project")
    if wanted.owner:
        jobs = jobs.filter(Q(owner__username=wanted.owner) | Q(owner=None, account=wanted.owner))
    if wanted.pool:
        jobs = jobs.filter(pool=pool_for(wanted.pool, user))
    if wanted.queue:
        jobs = jobs.filter(queue__iexact="" if wanted.queue == NO_QUEUE else wanted.queue)
    if wanted.node:
        jobs = jobs.filter(id__in=Claim.objects.filter(node__name=wanted.node).values("job_id"))
    if wanted.state:
        jobs = jobs.filter(Q(finished_at=None) if wanted.state == "unfinished" else Q(state=wanted.state))
    if wanted.with_gpus:
        jobs = jobs.filter(gpus__gt=0)
    if wanted.parts:
        jobs = jobs.filter(part_of__isnull=False)
    if wanted.was or wanted.since or wanted.until:
        jobs = jobs.filter(_during(wanted.was, wanted.since or _LONG_AGO, wanted.until or timezone.now()))
    if text := wanted.q:
        matches = Q(name__icontains=text) | Q(owner__username__icontains=text) | Q(account__icontains=text)
        # Otherwise a search would reveal, letter by letter, a command that the user may not see.
        matches |= Q(summary__icontains=text) & permitted(user, Action.INSPECT_JOB, pool_field="pool")
        jobs = jobs.filter(matches | Q(id=int(text)) | Q(outside_id=text) if text.isdecimal() else matches)
    return jobs


def _during(was: str | None, since: datetime, until: datetime) -> Q:
    """A very large array is judged by its own times and counts, since its attempts have no index by time."""
    attempts, is_large = Attempt.objects.filter(job=OuterRef("id")), Q(task_count__gt=_MOST_TASKS_SEARCHED)
    # As a union, so that each half uses its index.
    ids = Job.objects.order_by().values("id")
    current = Q(id__in=ids.filter(finished_at=None).union(ids.filter(finished_at__gte=since), all=True))
    match was:
        case "started":
            return current & Q(started_at__gte=since, started_at__lt=until)
        case "running":
            overlapping = attempts.filter(Q(ended_at=None) | Q(ended_at__gte=since), started_at__lt=until)
            return current & Q(started_at__lt=until) & (is_large | Q(Exists(overlapping)))
        case "waiting":
            never_ran = Q(cancelled__gt=0) | (Q(queued__gt=0) & ~Q(state=Job.State.HELD))
            ran_later = is_large | Q(Exists(attempts.filter(started_at__gte=since)))
            return current & Q(submitted_at__lt=until) & (never_ran | ran_later)
        case "completed" | "failed":
            ended = Q(Exists(attempts.filter(state=was, ended_at__gte=since, ended_at__lt=until)))
            return current & Q(started_at__lt=until) & ((is_large & Q(**{f"{was}__gt": 0})) | ended)
    return current & Q(submitted_at__lt=until)


def summary_for(user: User, job: Job) -> str | None:
    return job.summary if allowed(user, Action.INSPECT_JOB, job.owner_id, job.pool_id) else None


def other_pools(user: User, job: Job, navigation: Navigation) -> dict[str, list[str] | None]:
    """Its `pools` and `former_pools`. Only its owner is told of any that is hidden from them."""
    is_whole = job.owner_id == user.id or not (job.pools or job.former_pools)
    hidden = set() if is_whole else navigation.hidden_names
    lists = {"pools": job.pools, "former_pools": job.former_pools}
    return {field: names and [name for name in names if name not in hidden] for field, names in lists.items()}
