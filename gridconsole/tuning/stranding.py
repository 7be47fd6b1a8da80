"""Changing a policy without leaving a waiting job nowhere to run."""

from django.db.models import Max

from gridconsole.formats.text import counted
from gridconsole.jobs import advice
from gridconsole.jobs.models import Job
from gridconsole.jobs.queue_limits import queue_named
from gridconsole.policy.document import PolicyDocument
from gridconsole.pools.models import Pool


def danger(pool: Pool, document: PolicyDocument, *, if_unsure: str = "") -> str:
    """Why it would strand jobs, or nothing. No queue may be missing from it."""
    preview = advice.preview_policy(pool.id, document)
    waiting = Job.objects.filter(pool=pool, finished_at=None, queued__gt=0)
    widest = waiting.aggregate(nodes=Max("nodes", default=1))["nodes"]
    if stranded := sum(each.job_count for each in preview.effects if each.lost and each.slots_after < widest):
        return f"{counted(stranded, 'waiting job')} might have nowhere to run"
    return "" if preview.is_complete else if_unsure


def undone(changed: PolicyDocument, original: PolicyDocument) -> PolicyDocument:
    """The original, but a queue that was added stays, closed: it may have jobs, or be about to be given one.

    A pool's first two queues come together, and the one with no limits stays open, so that jobs can be submitted.
    """
    added = [each for each in changed.queues if not queue_named(original, each.name)]
    kept = [each.model_copy(update={"open": False, "priority": each.priority - 1}) for each in added[-1:]]
    return original.model_copy(update={"queues": [*original.queues, *added[:-1], *kept]})


def is_in_use(pool: Pool, queue: str) -> bool:
    return Job.objects.filter(pool=pool, finished_at=None, queue__iexact=queue).exists()
