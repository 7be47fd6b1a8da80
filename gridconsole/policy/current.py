"""What is in force in a pool now."""

import functools
from collections import defaultdict
from datetime import UTC, datetime

from django.db import connection

from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.models import Booking
from gridconsole.scheduler import policy as scheduling

_LATEST = "SELECT CAST(document AS TEXT) FROM policy_policyversion WHERE pool_id = %s ORDER BY number DESC LIMIT 1"


def policy_of(pool_id: int) -> PolicyDocument:
    """Every submission asks, so the query is written out and the answer is shared. Do not change it."""
    with connection.cursor() as cursor:
        cursor.execute(_LATEST, [pool_id])
        row = cursor.fetchone()
    return _parsed(row[0] if row else "{}")


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> PolicyDocument:
    return PolicyDocument.model_validate_json(text)


def policy_in_force(pool_id: int, now: float) -> scheduling.Policy:
    rows = Booking.objects.filter(pool=pool_id, ends_at__gt=datetime.fromtimestamp(now, UTC))
    bookings = tuple(map(_for_scheduler, rows.select_related("user", "project").prefetch_related("parts")))
    return policy_of(pool_id).compiled(bookings)


def _for_scheduler(row: Booking) -> scheduling.Booking:
    uuids = defaultdict(set)
    for part in row.parts.all():
        uuids[part.node_id].add(part.gpu_uuid)
    return scheduling.Booking(
        row.id,
        row.user.username if row.user else None,
        row.project.name if row.project else None,
        row.starts_at.timestamp(),
        row.ends_at.timestamp(),
        {node_id: None if "" in booked else frozenset(booked) for node_id, booked in uuids.items()},
    )
