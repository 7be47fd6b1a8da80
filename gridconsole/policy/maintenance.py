"""Finding maintenance windows, and the bookings that they cut into."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import QuerySet
from django.utils import timezone

from gridconsole.formats.quantities import format_duration_s
from gridconsole.policy.booking_words import extent_of
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools.models import Pool


def windows_ahead(pools: Iterable[Pool]) -> QuerySet[Booking]:
    """Those that have not ended, earliest first."""
    return Booking.objects.filter(pool__in=pools, user=None, project=None, ends_at__gt=timezone.now())


def when(window: Booking) -> str:
    now = timezone.now()
    if window.starts_at <= now:
        return f"for another {format_duration_s(max(1, (window.ends_at - now).total_seconds()))}"
    wait, length = window.starts_at - now, window.ends_at - window.starts_at
    return f"in {format_duration_s(max(1, wait.total_seconds()))}, for {format_duration_s(length.total_seconds())}"


def announcement(window: Booking) -> str:
    state = "is under way" if window.starts_at <= timezone.now() else "begins"
    return f"Maintenance of {extent_of(window)} {state} {when(window)}." + (f" {window.note}" if window.note else "")


def next_by_node(pools: Iterable[Pool]) -> dict[int, str]:
    """By node id, a few words on its present or next window."""
    words: dict[int, str] = {}
    for window in windows_ahead(pools).reverse():
        nodes = window.parts.filter(node__pool=window.pool_id).values_list("node_id", flat=True)
        words |= dict.fromkeys(nodes, f"maintenance {when(window)}")
    return words


def crossings(bookings: Sequence[Booking]) -> dict[int, list[Booking]]:
    """By id: for a window, the bookings that it interrupts, and for any other, the windows that interrupt it."""
    if not bookings:
        return {}
    meanwhile = Booking.objects.filter(
        pool__in={each.pool_id for each in bookings},
        starts_at__lt=max(each.ends_at for each in bookings),
        ends_at__gt=min(each.starts_at for each in bookings),
    )
    if not meanwhile.filter(user=None, project=None).exists():
        return {}
    nodes = defaultdict(set)
    parts = BookedPart.objects.held().filter(booking__in=meanwhile)
    for booking_id, node_id in parts.values_list("booking_id", "node_id"):
        nodes[booking_id].add(node_id)
    by_kind = defaultdict(list)
    for each in meanwhile.select_related("user", "project"):
        by_kind[each.is_maintenance].append(each)
    return {
        one.id: [
            other
            for other in by_kind[not one.is_maintenance]
            if other.starts_at < one.ends_at and one.starts_at < other.ends_at and nodes[one.id] & nodes[other.id]
        ]
        for one in bookings
    }
