from datetime import timedelta

from celery import shared_task
from django.core.management import call_command
from django.utils import timezone

from gridconsole.jobs.overflow import move_waiting_jobs
from gridconsole.pools.models import JoinRequest, JoinToken
from gridconsole.reports.samples import remove_old_samples

_JOIN_REQUEST_LIFE = timedelta(days=7)


@shared_task
def move_jobs() -> None:
    move_waiting_jobs()


@shared_task
def remove_expired() -> None:
    now = timezone.now()
    JoinToken.objects.filter(expires_at__lt=now).delete()
    JoinRequest.objects.filter(created_at__lt=now - _JOIN_REQUEST_LIFE).delete()
    remove_old_samples(now)
    call_command("clearsessions")
