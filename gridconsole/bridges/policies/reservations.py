"""Bookings, as Slurm's reservations."""

from collections.abc import Iterator
from datetime import UTC, datetime

from django.utils import timezone

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.mapping import account_of
from gridconsole.bridges.models import Bridge
from gridconsole.bridges.policies.review import Difference
from gridconsole.policy.models import Booking
from gridconsole.pools.selection import in_brief

_PREFIX = "gridconsole_"
_NEARLY_OVER_S = 60  # Slurm's clock need not be the console's.

Mend = tuple[Difference, tuple[str, wire.Change]]


def name_of(booking: Booking) -> str:
    return f"{_PREFIX}{booking.id}"


def wanted_for(booking: Booking) -> wire.Reservation:
    return wire.Reservation(
        name_of(booking),
        int(booking.starts_at.timestamp()),
        int(booking.ends_at.timestamp()),
        tuple(sorted(booking.parts.values_list("node__outside_name", flat=True))),
        users=account_of(booking.user) if booking.user else "" if booking.project else "root",
        accounts=booking.project.name.lower() if booking.project else "",
        is_maintenance=booking.is_maintenance,
    )


def _in_words(reservation: wire.Reservation, now: float) -> str:
    """One that has begun is said to be from now, since Slurm starts it when it is made."""
    start, end = (
        f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d %H:%M}" for each in (reservation.starts_at, reservation.ends_at)
    )
    holder = "maintenance" if reservation.is_maintenance else reservation.users or reservation.accounts
    start = "now" if reservation.starts_at <= now else start
    return f"{in_brief(reservation.nodes)} for {holder}, from {start} to {end} UTC"


def differences(bridge: Bridge) -> Iterator[Mend]:
    now = timezone.now().timestamp() + _NEARLY_OVER_S
    found = {each.name: each for each in bridge.settings.reservations if each.name.startswith(_PREFIX)}
    for booking in bridge.pool.bookings.filter(ends_at__gt=timezone.now()).select_related("user", "project"):
        wanted, there = wanted_for(booking), found.pop(name_of(booking), None)
        texts = _in_words(there, now) if there else "none", _in_words(wanted, now)
        if wanted.ends_at > now and (texts[0] != texts[1] or (there and {*there.nodes} != {*wanted.nodes})):
            change = f"Reserve nodes for booking {booking.id}", wire.Reserve(0, wanted)
            yield Difference(f"Booking {booking.id}", "Reservation", *texts), change
    for name, left in found.items():
        if left.ends_at > now:
            yield (
                Difference(name, "Reservation", _in_words(left, now), "none"),
                (f"End {name}", wire.Unreserve(0, name)),
            )
