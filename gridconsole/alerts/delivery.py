"""Sending notices. Whoever claims a destination sends it everything that it has yet to be told."""

import logging
from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import Max, Min, Q
from django.utils import timezone

from gridconsole import batches
from gridconsole.alerts import messages, timing, transport
from gridconsole.alerts.models import Destination, Notice

GIVEN_UP_AFTER = timedelta(days=1)
_CLAIM = timedelta(seconds=3 * transport.TIMEOUT_S)
_LONGEST_PAUSE = timedelta(minutes=15)
_BATCH = 500
log = logging.getLogger(__name__)


def claim_due(now: datetime) -> list[int]:
    """Ids, each to be passed to `deliver`. If this process dies first, the claim lapses."""
    free = Destination.objects.filter(
        Q(claimed_until=None) | Q(claimed_until__lt=now), Q(retry_at=None) | Q(retry_at__lte=now), enabled=True
    )
    waiting = Notice.objects.filter(destination__in=free).values_list("destination_id").annotate(Min("at"), Max("at"))
    return [
        destination_id
        for destination_id, oldest, newest in list(waiting)
        if now - newest >= timing.quiet_before_sending() or now - oldest >= timing.longest_before_sending()
        if free.filter(id=destination_id).update(claimed_until=now + _CLAIM)
    ]


def deliver(destination_id: int) -> None:
    row = Destination.objects.filter(id=destination_id)
    notices = list(Notice.objects.filter(destination=destination_id).select_related("alert__pool").order_by("id"))
    if not notices or not (destination := row.first()):
        row.update(claimed_until=None)
        return
    message = messages.about(notices)
    if not connection.in_atomic_block:
        connection.close()  # Slow destinations must not use up the pool of connections.
    error, now = transport.send(destination.url, message), timezone.now()
    if error:
        log.warning("Alerts could not be sent to %s. %s", destination, error)
        pause = min(2 * timing.between_rounds() * 2 ** min(destination.failures, 20), _LONGEST_PAUSE)
        row.update(claimed_until=None, error=error, failures=destination.failures + 1, retry_at=now + pause)
        return
    with transaction.atomic():
        for ids in batches.of([each.id for each in notices], _BATCH):
            Notice.objects.filter(id__in=ids).delete()
        row.update(claimed_until=None, error="", failures=0, retry_at=None, sent_at=now)
