"""Sending mail. Whoever claims a recipient sends them all that is waiting, as one message."""

import logging
import time
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from gridconsole.alerts import transport
from gridconsole.notices import letters, timing
from gridconsole.notices.models import Notice, Recipient

_CLAIM = timedelta(seconds=3 * transport.TIMEOUT_S)
_LONGEST_ROUND_S = 5  # No further mail is begun after this, so that a slow server holds up little of the worker's work.
log = logging.getLogger(__name__)


def send_due(now: datetime) -> None:
    began = time.monotonic()
    for user_id in _due(now):
        if time.monotonic() - began > _LONGEST_ROUND_S:
            return
        if _free(now).filter(user=user_id).update(busy_until=now + _CLAIM):  # If this process dies, the claim lapses.
            _deliver(user_id, now)


def waiting() -> QuerySet[Notice]:
    return Notice.objects.filter(mail=Notice.Mail.WAITING)


def _free(now: datetime) -> QuerySet[Recipient]:
    return Recipient.objects.filter(Q(busy_until=None) | Q(busy_until__lte=now))


def _due(now: datetime) -> list[int]:
    spans = waiting().filter(user__in=_free(now).values("user")).values_list("user_id")
    return [
        user_id
        for user_id, oldest, newest in spans.annotate(oldest=Min("made_at"), newest=Max("made_at")).order_by("oldest")
        if now - newest >= timing.quiet_before_mailing() or now - oldest >= timing.longest_before_mailing()
    ]


def _deliver(user_id: int, now: datetime) -> None:
    row = Recipient.objects.filter(user=user_id)
    recipient, mine = row.get(), waiting().filter(user=user_id)
    last = mine.aggregate(last=Max("id"))["last"]
    if last is None or not recipient.can_be_mailed:
        mine.update(mail=Notice.Mail.UNSENT)
        row.update(busy_until=None)
        return
    notices = mine.filter(id__lte=last)
    if error := transport.send(settings.MAIL_URL, letters.about(notices), to=recipient.address):
        log.warning("Mail could not be sent to %s. %s", recipient.user, error)
        retry_at = max(now, timezone.now()) + timing.before_retrying(recipient.failures)
        row.update(busy_until=retry_at, error=error, failures=recipient.failures + 1)
        return
    with transaction.atomic():
        notices.update(mail=Notice.Mail.SENT)
        row.update(busy_until=now + timing.between_mails(), error="", failures=0, sent_at=now)
