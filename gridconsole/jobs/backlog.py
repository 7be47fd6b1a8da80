"""How many tasks a user has waiting in each queue, counting what controllers have yet to apply."""

from collections import Counter, defaultdict

from django.db.models import Exists, OuterRef, Sum

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent

_COUNTED = (Intent.Action.CANCEL, Intent.Action.RETRY, Intent.Action.EDIT, Intent.Action.MOVE)


def take_turn(owner_id: int | None) -> None:
    """Until this transaction ends, nothing else is admitted for this user. SQLite has one writer anyway."""
    list(User.objects.filter(id=owner_id or 0).select_for_update(no_key=True).values_list("id"))


def waiting_beside(job: Job) -> Counter[str]:
    """Of its owner's other jobs in its pool, by the queue's name in lower case."""
    others = Job.objects.filter(owner=job.owner_id).exclude(id=job.id).order_by()
    # Intents are read first: one that is applied meanwhile then shows in its job's row.
    pending = defaultdict(list)
    for intent in Intent.objects.filter(Exists(others.filter(id=OuterRef("job_id"))), action__in=_COUNTED):
        pending[intent.job_id].append(intent)
    waiting = Counter[str]()
    settled = others.filter(pool=job.pool_id, finished_at=None, queue__gt="").exclude(id__in=list(pending))
    for queue, tasks in settled.values_list("queue").annotate(Sum("queued")):
        waiting[queue.lower()] += tasks
    for other in others.filter(id__in=list(pending)).only("pool", "queue", "queued", "failed"):
        for queue in _queues_of(other, pending[other.id], job.pool_id):
            waiting[queue] += tasks_after(other, [intent.action for intent in pending[other.id]])
    return waiting


def _queues_of(job: Job, intents: list[Intent], pool_id: int) -> set[str]:
    """An edit or a move may yet be refused, so the job counts at both ends."""
    places = [(each.details.get("to_pool", job.pool_id), each.details.get("queue", job.queue)) for each in intents]
    return {queue.lower() for pool, queue in [(job.pool_id, job.queue), *places] if pool == pool_id}


def tasks_after(job: Job, actions: list[str]) -> int:
    if Intent.Action.CANCEL in actions:
        return 0
    return job.queued + (job.failed if Intent.Action.RETRY in actions else 0)


def pending_actions(job_id: int) -> list[str]:
    return list(Intent.objects.filter(job_id=job_id).values_list("action", flat=True))
