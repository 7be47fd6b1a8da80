"""How many tasks each pool has completed and failed, in counts that only grow."""

from typing import Any

from celery import shared_task
from django.db.models import Max, Sum

from gridconsole.alerts.models import TaskTotal
from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.pools.models import Pool
from gridconsole.pools.removal import unless_removed


def totals(pool: Pool) -> tuple[int, int]:
    """Completed, and failed."""
    stored = TaskTotal.objects.filter(pool=pool).first() or TaskTotal(pool=pool)
    now = _brought_up_to_date(pool, stored)
    return now["completed"], now["failed"]


@shared_task
def add_up_tasks() -> None:
    for pool in Pool.objects.all():
        with unless_removed(pool):
            stored = TaskTotal.objects.get_or_create(pool=pool)[0]
            if (now := _brought_up_to_date(pool, stored))["until"] != stored.until:
                TaskTotal.objects.filter(pool=pool, until=stored.until).update(**now)


def _brought_up_to_date(pool: Pool, stored: TaskTotal) -> dict[str, Any]:
    """Samples are committed in order, so none can appear behind the last that was added."""
    samples = pool.samples.filter(span_s=SAMPLE_EVERY_S, **({"at__gt": stored.until} if stored.until else {}))
    new = samples.aggregate(until=Max("at"), done=Sum("completed", default=0), failures=Sum("failed", default=0))
    return {
        "until": new["until"] or stored.until,
        "completed": stored.completed + new["done"],
        "failed": stored.failed + new["failures"],
    }
