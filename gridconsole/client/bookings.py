"""Bookings: their records, and a method for each of their routes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport


class BookedPart(Struct):
    node: str
    gpu_uuid: str | None


class Booking(Struct):
    id: int
    pool: str
    state: Literal["upcoming", "active", "ended"]
    user: str | None
    project: str | None
    maintenance: bool
    whole_pool: bool
    starts_at: datetime
    ends_at: datetime
    parts: list[BookedPart]
    summary: str
    note: str
    created_by: str
    warnings: list[str]


def with_zone(moment: datetime | None) -> str | None:
    return (moment if moment.tzinfo else moment.astimezone()).isoformat() if moment else None


class BookingCalls(Transport):
    def book(
        self,
        *,
        user: str | None = None,
        project: str | None = None,
        maintenance: bool = False,
        whole_pool: str | None = None,
        nodes: Sequence[str] = (),
        gpus: Sequence[str] = (),
        starts_at: datetime | None = None,
        ends_at: datetime | None = None,
        duration_s: int | str | None = None,
        note: str = "",
    ) -> Booking:
        """A GPU is its UUID or `NODE:NUMBER`. A time with no zone is in this machine's."""
        period = {"starts_at": with_zone(starts_at), "ends_at": with_zone(ends_at), "duration_s": duration_s}
        purpose = {"user": user, "project": project, "maintenance": maintenance, "note": note}
        body = {"nodes": nodes, "gpus": gpus, "whole_pool": whole_pool, **purpose, **period}
        return self._call(Booking, "POST", "/bookings", body)

    def bookings(
        self,
        *,
        pool: str | None = None,
        node: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> Page[Booking]:
        """Those that overlap the period, which by default is from now on."""
        wanted = {"pool": pool, "node": node, "since": with_zone(since), "until": with_zone(until)}
        return self._call(Page[Booking], "GET", "/bookings", limit=limit, offset=offset, **wanted)

    def booking(self, booking_id: int) -> Booking:
        return self._call(Booking, "GET", f"/bookings/{booking_id}")

    def cancel_booking(self, booking_id: int) -> None:
        self._send("DELETE", f"/bookings/{booking_id}")
