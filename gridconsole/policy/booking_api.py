from datetime import datetime
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.policy import booking_queries, booking_services, booking_words, maintenance
from gridconsole.policy.booking_requests import Moment, NewBooking
from gridconsole.policy.booking_words import BookingState
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools.services import find_node, pool_for
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Bookings"])


class BookedPartOut(Schema):
    node: str = Field(validation_alias="node.name")
    gpu_uuid: str | None = Field(description="Null for the whole node.")

    @staticmethod
    def resolve_gpu_uuid(part: BookedPart) -> str | None:
        return part.gpu_uuid or None


class BookingOut(Schema):
    id: int
    pool: str = Field(validation_alias="pool.name")
    state: BookingState
    user: str | None
    project: str | None
    maintenance: bool = Field(validation_alias="is_maintenance")
    whole_pool: bool
    starts_at: datetime
    ends_at: datetime
    parts: list[BookedPartOut]
    summary: str = Field(description="Its parts, in words.")
    note: str
    created_by: str
    warnings: list[str] = Field(description="Where a maintenance window and a booking overlap.")

    @staticmethod
    def resolve_state(booking: Booking) -> BookingState:
        return booking_words.state_of(booking)

    @staticmethod
    def resolve_user(booking: Booking) -> str | None:
        return booking.user.username if booking.user else None

    @staticmethod
    def resolve_project(booking: Booking) -> str | None:
        return booking.project.name if booking.project else None

    @staticmethod
    def resolve_summary(booking: Booking) -> str:
        return booking_words.extent_of(booking)

    @staticmethod
    def resolve_warnings(booking: Booking) -> list[str]:
        return list(map(booking_words.crossing_sentence, maintenance.crossings([booking]).get(booking.id, [])))


class BookingQuery(Paging):
    pool: str = ""
    node: str = ""
    since: Moment | None = Field(None, description="Only those that end after this. By default, now.")
    until: Moment | None = Field(None, description="Only those that start before this.")


@router.get("/bookings", response=Page[BookingOut])
def list_bookings(request: HttpRequest, query: Query[BookingQuery]) -> dict[str, Any]:
    """Earliest first."""
    found = booking_queries.all_bookings(signed_in(request)).filter(ends_at__gt=query.since or timezone.now())
    if query.until:
        found = found.filter(starts_at__lt=query.until)
    if query.pool:
        found = found.filter(pool=pool_for(query.pool, signed_in(request)))
    if query.node:
        parts = BookedPart.objects.held().filter(node=find_node(query.node, signed_in(request)))
        found = found.filter(id__in=parts.values("booking"))
    return query.of(found)


@router.post("/bookings", response={201: BookingOut})
def book(request: HttpRequest, body: NewBooking) -> Booking:
    """An overlap is a 409 that names the booking in the way. Maintenance may overlap anything."""
    return booking_services.book(signed_in(request), body)


@router.get("/bookings/{int:booking_id}", response=BookingOut)
def get_booking(request: HttpRequest, booking_id: int) -> Booking:
    return booking_queries.find_booking(signed_in(request), booking_id)


@router.delete("/bookings/{int:booking_id}", response={204: None})
def cancel_booking(request: HttpRequest, booking_id: int) -> None:
    """Jobs that are running under it carry on."""
    booking_services.cancel(signed_in(request), booking_id)
