"""Laying a week of bookings out on a timeline, with a lane for each GPU."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, Self

from django.utils import timezone

from gridconsole.policy.booking_parts import gpu_number
from gridconsole.policy.booking_requests import YEARS
from gridconsole.policy.booking_words import BookingState, crossing_sentence, extent_of, holder_of, period_of, state_of
from gridconsole.policy.maintenance import crossings
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools.models import Node

_WEEK = timedelta(days=7)


class Day(NamedTuple):
    date: date
    width_percent: float  # The days on which the clocks change are longer or shorter.
    is_today: bool


@dataclass(frozen=True)
class Week:
    first_day: date
    zone: tzinfo

    @classmethod
    def starting(cls, text: str, zone: tzinfo) -> Self:
        """From that date, else from today, since it is the days ahead that get booked."""
        with contextlib.suppress(ValueError):
            if (day := date.fromisoformat(text)).year in YEARS:
                return cls(day, zone)
        return cls(timezone.localdate(timezone=zone), zone)

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    @property
    def start(self) -> datetime:
        return self._midnight(self.first_day)

    @property
    def end(self) -> datetime:
        return self._midnight(self.next)

    @property
    def previous(self) -> date:
        return self.first_day - _WEEK

    @property
    def next(self) -> date:
        return self.first_day + _WEEK

    @property
    def last_day(self) -> date:
        return self.next - timedelta(days=1)

    @property
    def days(self) -> list[Day]:
        today = timezone.localdate(timezone=self.zone)
        edges = [self.first_day + timedelta(days=number) for number in range(_WEEK.days + 1)]
        return [
            Day(day, self.percent(self._midnight(after)) - self.percent(self._midnight(day)), day == today)
            for day, after in itertools.pairwise(edges)
        ]

    @property
    def past_percent(self) -> float:
        return self.percent(timezone.now())

    def percent(self, moment: datetime) -> float:
        return 100 * min(1.0, max(0.0, (moment - self.start) / (self.end - self.start)))


class Entry(NamedTuple):
    """A booking in words."""

    booking: Booking
    state: BookingState
    holder: str
    parts: str
    period: str
    starts: str
    ends: str
    warnings: list[str]


def entries_for(bookings: Sequence[Booking], zone: tzinfo) -> list[Entry]:
    crossed = crossings(bookings)
    return [_entry(booking, crossed.get(booking.id, []), zone) for booking in bookings]


def _entry(booking: Booking, crossed: list[Booking], zone: tzinfo) -> Entry:
    start, end = (moment.astimezone(zone) for moment in (booking.starts_at, booking.ends_at))
    words = holder_of(booking), extent_of(booking), period_of(booking, zone)
    starts, ends = (f"{at:%a} {at.day} {at:%b %H:%M}" for at in (start, end))
    return Entry(booking, state_of(booking), *words, starts, ends, [crossing_sentence(each, zone) for each in crossed])


class Block(NamedTuple):
    entry: Entry
    left_percent: float
    width_percent: float
    first_lane: int
    lane_count: int


class Row(NamedTuple):
    node: Node
    blocks: list[Block]


def lay_out(week: Week, nodes: Iterable[Node], entries: Iterable[Entry]) -> list[Row]:
    rows = {node.id: Row(node, []) for node in nodes}
    for entry in entries:
        left, right = week.percent(entry.booking.starts_at), week.percent(entry.booking.ends_at)
        lanes: dict[int, set[int]] = defaultdict(set)
        for part in entry.booking.parts.all():
            if part.node_id in rows:
                lanes[part.node_id].update(_lanes_of(part))
        for node_id, booked in lanes.items():
            rows[node_id].blocks.extend(Block(entry, left, right - left, *run) for run in _runs(booked))
    return list(rows.values())


def _lanes_of(part: BookedPart) -> Iterable[int]:
    if not part.gpu_uuid:
        return range(len(part.node.devices) or 1)
    number = gpu_number(part)
    return () if number is None else [number]


def _runs(lanes: set[int]) -> Iterator[tuple[int, int]]:
    """The first lane and the length of each unbroken stretch."""
    for first in sorted(lane for lane in lanes if lane - 1 not in lanes):
        yield first, next(length for length in itertools.count(1) if first + length not in lanes)
