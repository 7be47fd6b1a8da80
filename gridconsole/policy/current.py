"""What is in force in a pool now."""

from collections import defaultdict
from datetime import UTC, datetime

from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.models import Booking, PolicyVersion
from gridconsole.scheduler import policy as scheduling


def latest_document(pool_id: int) -> tuple[int, PolicyDocument]:
    """With its version's number."""
    latest = PolicyVersion.objects.filter(pool=pool_id).first()
    return (latest.number, PolicyDocument.model_validate(latest.document)) if latest else (0, PolicyDocument())


def policy_in_force(pool_id: int, now: float) -> scheduling.Policy:
    rows = Booking.objects.filter(pool=pool_id, ends_at__gt=datetime.fromtimestamp(now, UTC))
    bookings = tuple(map(_for_scheduler, rows.select_related("user", "project").prefetch_related("parts")))
    return latest_document(pool_id)[1].compiled(bookings)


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
