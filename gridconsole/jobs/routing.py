"""Which of a pool's queues takes a job."""

import functools

from django.db import connection

from gridconsole.jobs.models import Job
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.scheduler.survey import listed
from gridconsole.ui.refusals import Refusal

_LATEST = "SELECT CAST(document AS TEXT) FROM policy_policyversion WHERE pool_id = %s ORDER BY number DESC LIMIT 1"
_MOST_NAMED = 20


def policy_of(pool_id: int) -> PolicyDocument:
    """Every submission asks, so the query is written out and the answer is shared. Do not change it."""
    with connection.cursor() as cursor:
        cursor.execute(_LATEST, [pool_id])
        row = cursor.fetchone()
    return _parsed(row[0] if row else "{}")


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> PolicyDocument:
    return PolicyDocument.model_validate_json(text)


def queue_named(policy: PolicyDocument, name: str) -> Queue | None:
    return next((each for each in policy.queues if each.name.lower() == name.lower()), None)


def known_queue(job: Job, policy: PolicyDocument) -> Queue:
    if queue := queue_named(policy, job.queue):
        return queue
    known = listed([each.name for each in policy.queues], _MOST_NAMED) or "none"
    raise Refusal({"queue": f"pool {job.pool} has no queue named {job.queue!r} (queues: {known})"})


def check_resources(job: Job, policy: PolicyDocument) -> None:
    counts = {each.name.lower(): each.count for each in policy.resources}
    for name, count in job.resources.items():
        if name not in counts:
            known = listed(list(counts), _MOST_NAMED) or "none"
            raise Refusal({"resources": f"pool {job.pool} has none named {name!r} (resources: {known})"})
        if count > counts[name]:
            raise Refusal({"resources": f"pool {job.pool} has only {counts[name]:,} of {name}, not {count:,}"})
