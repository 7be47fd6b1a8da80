"""Periods, and their steps by the wall clock of a zone."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from gridconsole.client.accounting import Step
from gridconsole.ledger.table import Numbers
from gridconsole.reports.tally import DAY, HOUR, MINUTE
from gridconsole.ui.refusals import Refusal

FIRST_YEAR, LAST_YEAR = 1970, 2199
LATEST = datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC).timestamp()
MAX_STEPS = 5_000
_MOST_STEPS_UNASKED = 200
_ABOUT_S: dict[Step, float] = {
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "month": 30.4 * DAY,
    "year": 365 * DAY,
}


class Period(NamedTuple):
    """In seconds since the epoch, without its end. An open end is infinite."""

    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def between(cls, since: datetime | None, until: datetime | None, zone: ZoneInfo, prefix: str = "") -> "Period":
        period = cls(seconds(since, zone) if since else -math.inf, seconds(until, zone) if until else math.inf)
        if period.until <= period.since:
            raise Refusal({f"{prefix}until": f"must be later than {prefix}since"})
        return period

    @property
    def is_all_time(self) -> bool:
        return self == Period()

    @property
    def ends(self) -> tuple[float | None, float | None]:
        return self.since if self.since > -math.inf else None, self.until if self.until < math.inf else None

    def holds(self, times: Numbers) -> Numbers:
        return (times >= self.since) & (times < self.until)

    def covers(self, other: "Period") -> bool:
        return self.since <= other.since and other.until <= self.until

    def closed_by(self, other: "Period") -> "Period | None":
        """With the other's ends in place of those that are open. None if that leaves nothing."""
        since, until = self.ends
        closed = Period(other.since if since is None else since, other.until if until is None else until)
        return closed if closed.since < closed.until else None


def seconds(moment: datetime, zone: ZoneInfo) -> float:
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def whole_days(period: Period, zone: ZoneInfo) -> Period:
    first, last = (datetime.fromtimestamp(at, zone).date() for at in (period.since, period.until - 1))
    return Period(*(datetime.combine(day, time(), zone).timestamp() for day in (first, last + timedelta(days=1))))


def iso(at: float, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(at, zone).isoformat(timespec="seconds")


def in_words(period: Period, zone: ZoneInfo) -> str:
    since, until = (datetime.fromtimestamp(at, zone) for at in period)
    is_long = period.until - period.since > 7 * DAY
    if is_long or not (since.hour or since.minute or until.hour or until.minute):
        last = until - timedelta(seconds=1)
        return " to ".join(dict.fromkeys(f"{day.day} {day:%b %Y}" for day in (since, last)))
    return " to ".join(f"{at.day} {at:%b %Y %H:%M}" for at in (since, until))


class Steps(NamedTuple):
    """The first and the last are cut to the period, and named for when they would begin if they were whole."""

    step: Step
    names: list[str]
    edges: Numbers

    @property
    def hours(self) -> Numbers:
        return np.diff(self.edges) / HOUR


def steps_of(period: Period | None, zone: ZoneInfo, step: Step | None) -> Steps:
    if period is None:
        return Steps(step or "day", [], np.zeros(1))
    length = period.until - period.since
    step = step or next((each for each, s in _ABOUT_S.items() if length / s <= _MOST_STEPS_UNASKED), "year")
    if (about := length / _ABOUT_S[step]) > MAX_STEPS:
        raise Refusal({"step": f"would cut the period into {about:,.0f} {step}s, and the limit is {MAX_STEPS:,}"})
    starts: list[float] = []
    for start in _starts(datetime.fromtimestamp(period.since, zone), step):
        if start >= period.until:
            break
        if not starts or start > starts[-1]:  # A zone that crosses the date line skips a day.
            starts.append(start)
    return Steps(step, [iso(start, zone) for start in starts], np.array([period.since, *starts[1:], period.until]))


def _starts(within: datetime, step: Step) -> Iterator[float]:
    """Adding to a `datetime` goes by the wall clock, so a day is 23 or 25 hours long when the clocks change."""
    if step in ("minute", "hour"):
        first = within.replace(minute=within.minute if step == "minute" else 0, second=0, microsecond=0)
        return count(first.timestamp(), _ABOUT_S[step])
    day = within.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if step in ("day", "week"):
        days = count() if step == "day" else count(-day.weekday(), 7)
        return ((day + timedelta(days=passed)).timestamp() for passed in days)
    months = count(day.month - 1) if step == "month" else count(0, 12)
    return (day.replace(year=day.year + month // 12, month=month % 12 + 1, day=1).timestamp() for month in months)
