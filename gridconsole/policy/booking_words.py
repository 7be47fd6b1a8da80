"""Saying what a booking is: whose, when and of what."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, tzinfo
from typing import Literal

from django.utils import timezone

from gridconsole.policy.booking_parts import gpu_number
from gridconsole.policy.models import BookedPart, Booking

BookingState = Literal["upcoming", "active", "ended"]
_MOST_NODES_NAMED = 4


def state_of(booking: Booking) -> BookingState:
    now = timezone.now()
    return "upcoming" if now < booking.starts_at else "active" if now < booking.ends_at else "ended"


def holder_of(booking: Booking) -> str:
    if booking.is_maintenance:
        return "maintenance"
    return booking.user.username if booking.user else f"project {booking.project}"


def period_of(booking: Booking, zone: tzinfo | None = UTC) -> str:
    start, end = booking.starts_at.astimezone(zone), booking.ends_at.astimezone(zone)
    return f"from {start:%Y-%m-%d %H:%M} until {end:%Y-%m-%d %H:%M %Z}"


def crossing_sentence(other: Booking, zone: tzinfo | None = UTC) -> str:
    """What to tell of a booking about one of its `maintenance.crossings`."""
    if other.is_maintenance:
        return f"Maintenance window {other.id} interrupts it, {period_of(other, zone)}."
    return f"It interrupts booking {other.id}, for {holder_of(other)}."


def extent_of(booking: Booking) -> str:
    """A window may take very many nodes, and always takes them whole."""
    if not booking.is_maintenance:
        return describe(booking.parts.all())
    if booking.whole_pool:
        return f"all of pool {booking.pool}"
    names = sorted(part.node.name for part in booking.parts.all())
    if len(names) > _MOST_NODES_NAMED:
        return f"{', '.join(names[: _MOST_NODES_NAMED - 1])} and {len(names) - _MOST_NODES_NAMED + 1:,} more nodes"
    return ", ".join(names)


def describe(parts: Iterable[BookedPart]) -> str:
    by_node = defaultdict(list)
    for part in parts:
        by_node[part.node.name].append(part)
    return "; ".join(_describe_on(name, by_node[name]) for name in sorted(by_node))


def _describe_on(name: str, parts: list[BookedPart]) -> str:
    if not all(part.gpu_uuid for part in parts):
        return f"all of {name}"
    numbers = [str(number) for number in sorted(each for each in map(gpu_number, parts) if each is not None)]
    missing = [f"{part.gpu_uuid} (missing)" for part in parts if gpu_number(part) is None]
    return f"GPU{'s' * (len(parts) > 1)} {', '.join(numbers + missing)} of {name}"
