"""Samples added together, and the spans for which they are kept."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import add, itemgetter
from typing import Any, NamedTuple

from django.db.models import QuerySet

from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.reports.models import PoolSample

MINUTE, HOUR, DAY = 60, 3600, 86400
NAMES_KEPT = 12
BREAKDOWNS = ("running_by_queue", "waiting_by_queue", "running_by_user", "waiting_by_user")
CPU_COLUMNS = ("allocated_cpus", "reserved_cpus", "idle_cpus", "down_cpus", "stopped_cpus")  # As in a `Split`.
GPU_COLUMNS = ("allocated_gpus", "reserved_gpus", "idle_gpus", "down_gpus", "stopped_gpus")
_SUMS = (
    "moments",
    "cpus",
    *CPU_COLUMNS,
    *GPU_COLUMNS,
    "running_tasks",
    "queued_tasks",
    "power_w",
    "completed",
    "failed",
)
_PLACES = {name: place for place, name in enumerate(_SUMS)}


class Tier(NamedTuple):
    span_s: int
    kept_s: int


# Each is made from the one before it.
TIERS = (
    Tier(SAMPLE_EVERY_S, HOUR + 5 * MINUTE),
    Tier(MINUTE, DAY + HOUR),
    Tier(10 * MINUTE, 8 * DAY),
    Tier(HOUR, 35 * DAY),
    Tier(6 * HOUR, 400 * DAY),
)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def floor(seconds: float, step_s: int) -> int:
    return int(seconds // step_s * step_s)


def largest_of(amounts: Mapping[str, int], count: int = NAMES_KEPT) -> dict[str, int]:
    return dict(heapq.nlargest(count, (each for each in sorted(amounts.items()) if each[1]), key=itemgetter(1)))


@dataclass(slots=True)
class Tally:
    sums: list[int] = field(default_factory=lambda: [0] * len(_SUMS))
    largest: dict[str, dict[str, int]] = field(default_factory=dict)
    latencies: dict[str, int] = field(default_factory=dict)
    power_budget_w: int | None = None

    def __getitem__(self, column: str) -> int:
        return self.sums[_PLACES[column]]

    def add(self, later: "Tally") -> None:
        self.sums = list(map(add, self.sums, later.sums))
        self.power_budget_w = later.power_budget_w
        add_by_key(self.latencies, later.latencies)
        for breakdown, amounts in later.largest.items():
            add_by_key(self.largest.setdefault(breakdown, {}), amounts)

    def as_columns(self) -> dict[str, Any]:
        return {
            **dict(zip(_SUMS, self.sums, strict=True)),
            "largest": {breakdown: largest_of(amounts) for breakdown, amounts in self.largest.items()},
            "latencies": self.latencies,
            "power_budget_w": self.power_budget_w,
        }


def add_by_key(totals: dict[str, int], more: Mapping[str, int]) -> None:
    for key, amount in more.items():
        totals[key] = totals.get(key, 0) + amount


def tallies(samples: QuerySet[PoolSample]) -> Iterator[tuple[int, Tally]]:
    """Each with the second at which it begins, oldest first."""
    for at, largest, latencies, budget_w, *sums in samples.values_list(
        "at", "largest", "latencies", "power_budget_w", *_SUMS
    ):
        yield int(at.timestamp()), Tally(sums, largest, latencies, budget_w)
