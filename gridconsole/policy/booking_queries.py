"""Finding bookings."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import F, Prefetch, QuerySet
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.text import counted
from gridconsole.policy import maintenance
from gridconsole.policy.booking_words import holder_of
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools.models import Pool
from gridconsole.pools.visibility import in_sight
from gridconsole.ui.refusals import NotFound


def all_bookings(actor: User) -> QuerySet[Booking]:
    require(actor, Action.SEE_POLICY)
    parts = Prefetch("parts", BookedPart.objects.held().select_related("node").order_by("id"))
    return Booking.objects.filter(in_sight(actor)).select_related("pool", "user", "project").prefetch_related(parts)


def find_booking(actor: User, booking_id: int) -> Booking:
    if booking := all_bookings(actor).filter(id=booking_id).first():
        return booking
    raise NotFound(f"There is no booking {booking_id}.")


def booked_now(pools: Sequence[Pool]) -> dict[int, str]:
    """By node id, a few words on how much of it is booked, for whom, and on any maintenance ahead."""
    now, by_node = timezone.now(), defaultdict(list)
    active = BookedPart.objects.filter(booking__pool__in=pools, booking__starts_at__lte=now, booking__ends_at__gt=now)
    active = active.exclude(booking__user=None, booking__project=None)
    for part in active.filter(node__pool=F("booking__pool")).select_related("booking__user", "booking__project"):
        by_node[part.node_id].append(part)
    words = maintenance.next_by_node(pools)
    for node_id, parts in by_node.items():
        words[node_id] = " · ".join(filter(None, (words.get(node_id), _booked_for(parts))))
    return words


def _booked_for(parts: list[BookedPart]) -> str:
    holders = ", ".join(sorted({holder_of(part.booking) for part in parts}))
    return f"{counted(len(parts), 'GPU')} booked for {holders}" if parts[0].gpu_uuid else f"booked for {holders}"
