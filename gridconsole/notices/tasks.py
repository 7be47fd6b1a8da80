from celery import shared_task
from django.db.models import Count, QuerySet
from django.utils import timezone

from gridconsole.alerts.delivery import GIVEN_UP_AFTER
from gridconsole.notices import announcing, mailing, timing
from gridconsole.notices.models import Notice

_BATCH = 500


@shared_task
def tell_owners() -> None:
    announcing.announce()
    mailing.send_due(timezone.now())


@shared_task
def remove_old_notices() -> None:
    now = timezone.now()
    mailing.waiting().filter(made_at__lt=now - GIVEN_UP_AFTER).update(mail=Notice.Mail.UNSENT)
    _remove(Notice.objects.filter(made_at__lt=now - timing.KEPT_FOR))
    crowded = Notice.objects.order_by().values("user").annotate(count=Count("id")).filter(count__gt=timing.MOST_KEPT)
    for user_id in list(crowded.values_list("user", flat=True)):
        theirs = Notice.objects.filter(user=user_id)
        for newest_unkept in theirs.values_list("id", flat=True)[timing.MOST_KEPT : timing.MOST_KEPT + 1]:
            _remove(theirs.filter(id__lte=newest_unkept).exclude(mail=Notice.Mail.WAITING))


def _remove(notices: QuerySet[Notice]) -> None:
    """In short transactions, since SQLite has one writer."""
    while ids := list(notices.order_by().values_list("id", flat=True)[:_BATCH]):
        Notice.objects.filter(id__in=ids).delete()
