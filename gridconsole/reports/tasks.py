from celery import shared_task
from django.utils import timezone

from gridconsole.reports.samples import take_samples


@shared_task
def sample_pools() -> None:
    take_samples(timezone.now())
