"""Why jobs wait, as far as the person asking may know."""

from collections.abc import Collection, Iterable

from django.http import HttpRequest

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.jobs.advice import explain_jobs
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node
from gridconsole.scheduler.findings import Explanation

MANY_NODES = 500


def explains_later(request: HttpRequest, pool_ids: Collection[int]) -> bool:
    """A page about so many nodes is sent without waiting to read them. Its first live update follows at once."""
    return "HX-Request" not in request.headers and Node.objects.filter(pool__in=pool_ids).count() > MANY_NODES


def is_waiting(job: Job) -> bool:
    return job.queued > 0 and job.state != Job.State.CANCELLED


def explain_to(user: User, job: Job) -> Explanation:
    return _as_shown_to(user, job, explain_jobs([job])[job.id])


def explain_each_to(user: User, jobs: Iterable[Job]) -> dict[int, Explanation]:
    """Those that wait, by id."""
    waiting = [job for job in jobs if is_waiting(job)]
    answers = explain_jobs(waiting)
    return {job.id: _as_shown_to(user, job, answers[job.id]) for job in waiting}


def _as_shown_to(user: User, job: Job, whole: Explanation) -> Explanation:
    if allowed(user, Action.INSPECT_JOB, job.owner_id, job.pool_id):
        return whole
    return Explanation(whole.public_summary, whole.needs_action, whole.public_summary)
