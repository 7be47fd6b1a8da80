"""Finding bookings, and saying what each is."""

from datetime import UTC, tzinfo
from typing import Literal

from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.ui.refusals import NotFound

BookingState = Literal["upcoming", "active", "ended"]


def all_bookings(actor: User) -> QuerySet[Booking]:
    require(actor, Action.SEE_POLICY)
    parts = Prefetch("parts", BookedPart.objects.select_related("node").order_by("id"))
    return Booking.objects.select_related("pool", "user", "project").prefetch_related(parts)


def find_booking(actor: User, booking_id: int) -> Booking:
    if booking := all_bookings(actor).filter(id=booking_id).first():
        return booking
    raise NotFound(f"There is no booking {booking_id}.")


def state_of(booking: Booking) -> BookingState:
    now = timezone.now()
    return "upcoming" if now < booking.starts_at else "active" if now < booking.ends_at else "ended"


def holder_of(booking: Booking) -> str:
    return booking.user.username if booking.user else f"project {booking.project}"


def period_of(booking: Booking, zone: tzinfo | None = UTC) -> str:
    start, end = booking.starts_at.astimezone(zone), booking.ends_at.astimezone(zone)
    return f"from {start:%Y-%m-%d %H:%M} until {end:%Y-%m-%d %H:%M %Z}"
