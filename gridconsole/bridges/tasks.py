import time
from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from gridconsole import batches
from gridconsole.bridges.models import Order
from gridconsole.jobs.models import Job

IMPORTED_JOBS_KEPT = timedelta(days=7)  # They stay in the ledger.
ORDERS_KEPT = timedelta(days=30)
_AT_ONCE = 200
_LONGEST_TURN_S = 60


@shared_task
def remove_old_mirrors() -> None:
    now, stop_at = timezone.now(), time.monotonic() + _LONGEST_TURN_S
    old = Job.objects.filter(is_imported=True, finished_at__lt=now - IMPORTED_JOBS_KEPT, dependents=None)
    for spent in (old, Order.objects.filter(ended_at__lt=now - ORDERS_KEPT)):
        while time.monotonic() < stop_at and (ids := list(spent.order_by().values_list("id", flat=True)[:_AT_ONCE])):
            spent.model.objects.filter(id__in=ids).delete()
            batches.give_way()
