"""Why jobs wait, as far as the person asking may know."""

from collections.abc import Iterable

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.jobs.advice import Adviser
from gridconsole.jobs.models import Job
from gridconsole.scheduler.findings import Explanation


def is_waiting(job: Job) -> bool:
    return job.queued > 0 and job.state != Job.State.CANCELLED


def explain_to(user: User, job: Job, adviser: Adviser | None = None) -> Explanation:
    whole = (adviser or Adviser()).why(job)
    if allowed(user, Action.INSPECT_JOB, job.owner_id):
        return whole
    return Explanation(whole.public_summary, whole.needs_action, whole.public_summary)


def explain_each_to(user: User, jobs: Iterable[Job]) -> dict[int, Explanation]:
    """Those that wait, by id."""
    adviser = Adviser()
    return {job.id: explain_to(user, job, adviser) for job in jobs if is_waiting(job)}
