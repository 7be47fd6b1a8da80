"""Samples as the series that charts draw: for some pools together, over some period, in a few hundred steps."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.jobs.requests import NO_QUEUE
from gridconsole.pools.models import Pool
from gridconsole.reports.census import Split
from gridconsole.reports.latency import percentile
from gridconsole.reports.models import PoolSample, Sampling
from gridconsole.reports.tally import (
    BREAKDOWNS,
    CPU_COLUMNS,
    DAY,
    GPU_COLUMNS,
    HOUR,
    MINUTE,
    TIERS,
    Tally,
    add_by_key,
    floor,
    largest_of,
    moment,
    tallies,
)
from gridconsole.rows import parsed_time, sql_at_once

OTHERS = "(others)"  # No user or queue can be so named.
NAMES_SHOWN = 6
_MOST_STEPS = 370
_STEPS_BEHIND = 30  # A period whose end is no further than this from the last sample follows the present.
_VIEWS_KEPT = 24
_SHORTEST_S = 5 * MINUTE
_STEPS_S = (
    5,
    10,
    30,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
)
_LATE_S = 2 * SAMPLE_EVERY_S  # A beat this late is not an outage.
# Written out, since every open dashboard asks at each update.
_FIRST_SAMPLE = "CAST((SELECT MIN(at) FROM reports_poolsample WHERE pool_id = pool.id AND span_s = {}) AS TEXT)"
_FIRST_SAMPLES = f"SELECT id, {', '.join(_FIRST_SAMPLE.format(tier.span_s) for tier in TIERS)} FROM pools_pool pool"

Values = list[float | None]


@dataclass(frozen=True)
class History:
    since: datetime
    step_s: int
    sampled: list[bool]  # For each step. Where it is false the console was down, and every value is None.
    charts: dict[str, dict[str, Values]]

    @property
    def until(self) -> datetime:
        return moment(self.since.timestamp() + self.step_s * len(self.sampled))


class Step(NamedTuple):
    """Of all the pools together."""

    tally: Tally
    moments: int
    power_budget_w: int | None
    waits_s: dict[int, float | None]  # By percentile.
    is_repeat: bool = False  # It stands in for a late sample, so it has the levels of the last and no events.


def history(pools: Sequence[Pool], since: float, until: float, now: float) -> History:
    """It begins no earlier than the samples do, so that a young console's are not squeezed against one edge."""
    first = _first_sampled(pools, now) or now
    until = min(until, now)
    since = min(max(since, min(first, until - _SHORTEST_S), now - TIERS[-1].kept_s), until)
    finest_s = next((tier.span_s for tier in TIERS if since >= now - tier.kept_s), TIERS[-1].span_s)
    step_s = next((each for each in _STEPS_S if each >= max(finest_s, (until - since) / _MOST_STEPS)), DAY)
    latest = Sampling.objects.values_list("at", "horizon").first()
    if latest and latest[0] and 0 <= until - latest[0].timestamp() <= _LATE_S + SAMPLE_EVERY_S:
        until = latest[0].timestamp() + 1  # The next sample is not yet missing.
    starts = range(floor(since, step_s), floor(max(since, until - 1), step_s) + step_s, step_s)
    return _read(tuple(pool.id for pool in pools), starts, latest)


def _first_sampled(pools: Sequence[Pool], now: float) -> float | None:
    """A long span may begin well before its first sample, so shorter ones are asked for as long as none has expired."""
    first, pool_ids = None, {pool.id for pool in pools}
    by_pool = [each for pool_id, *each in sql_at_once(_FIRST_SAMPLES, (), 1 + len(TIERS)) if pool_id in pool_ids]
    for place, tier in reversed(list(enumerate(TIERS))):
        if first and first < now - tier.kept_s:
            break
        first = min((parsed_time(each[place]).timestamp() for each in by_pool if each[place]), default=first)
    return first


@functools.lru_cache(maxsize=_VIEWS_KEPT)
def _read(pool_ids: tuple[int, ...], starts: range, version: tuple[datetime | None, datetime] | None) -> History:
    """Every open page asks, and the answer changes only with `version`."""
    steps = _bridged(_steps(pool_ids, starts, version[0] if version else None), starts.step)

    def series(value: Callable[[Step], float | None]) -> Values:
        return [None if step is None else value(step) for step in steps]

    def level(column: str) -> Values:
        return _means((step.tally[column] if step else 0 for step in steps), steps)

    def count(column: str) -> Values:
        return series(lambda step: 0 if step.is_repeat else step.tally[column])

    def wait(percent: int) -> Values:
        return series(lambda step: None if step.is_repeat else step.waits_s[percent])

    charts = {
        "cpus": dict(zip(Split._fields, map(level, CPU_COLUMNS), strict=True)),
        "gpus": dict(zip(Split._fields, map(level, GPU_COLUMNS), strict=True)),
        **{breakdown: dict(_by_name(breakdown, steps)) for breakdown in BREAKDOWNS},
        "outcomes": {"completed": count("completed"), "failed": count("failed")},
        "start_latency_s": {"median": wait(50), "p95": wait(95)},
        "power_w": {"drawn": level("power_w"), "budget": series(lambda step: step.power_budget_w)},
    }
    return History(moment(starts.start), starts.step, [step is not None for step in steps], charts)


def _steps(pool_ids: tuple[int, ...], starts: range, sampled_at: datetime | None) -> list[Step | None]:
    """Those that are over stay as they are, so a page that follows the present reads only the last again."""
    if sampled_at is None or not starts.stop - _STEPS_BEHIND * starts.step <= sampled_at.timestamp() < starts.stop:
        return _read_steps(pool_ids, starts)
    kept = _settled_steps(pool_ids, starts.step)
    known = kept[0]
    steps = [known[at] for at in itertools.takewhile(known.__contains__, starts)]
    steps += _read_steps(pool_ids, starts[len(steps) :])
    settled = range(starts.start, floor(sampled_at.timestamp(), starts.step), starts.step)
    kept[0] = dict(zip(settled, steps, strict=False))
    return steps


def _read_steps(pool_ids: tuple[int, ...], starts: range) -> list[Step | None]:
    by_pool = [_by_step(pool_id, starts) for pool_id in pool_ids]
    return [_together([each[at] for each in by_pool if at in each]) for at in starts]


@functools.lru_cache(maxsize=_VIEWS_KEPT)
def _settled_steps(pool_ids: tuple[int, ...], step_s: int) -> list[dict[int, Step | None]]:
    """A box for them, by their starts. What it holds is replaced and never changed, so threads may share it."""
    return [{}]


def _by_step(pool_id: int, starts: range) -> dict[int, Tally]:
    """From the longest spans that fit a step, and then from shorter ones for what is not rolled up yet."""
    found: defaultdict[int, Tally] = defaultdict(Tally)
    since, samples = starts.start, PoolSample.objects.filter(pool=pool_id, at__lt=moment(starts.stop))
    for tier in reversed([tier for tier in TIERS if starts.step % tier.span_s == 0]):
        for at, tally in tallies(samples.filter(span_s=tier.span_s, at__gte=moment(since))):
            found[floor(at, starts.step)].add(tally)
            since = at + tier.span_s
    return found


def _together(parts: list[Tally]) -> Step | None:
    if not parts:
        return None
    total = Tally()
    for part in parts:
        total.add(part)
    # A budget for only some of the power would mislead.
    is_budgeted = all(part.power_budget_w or not part["power_w"] for part in parts)
    budget_w = sum(part.power_budget_w or 0 for part in parts) if is_budgeted else 0
    waits_s = {percent: percentile(total.latencies, percent) for percent in (50, 95)}
    rounded = {percent: each and float(f"{each:.3g}") for percent, each in waits_s.items()}
    return Step(total, max(part["moments"] for part in parts), budget_w or None, rounded)


def _bridged(steps: list[Step | None], step_s: int) -> list[Step | None]:
    sampled = [(place, step) for place, step in enumerate(steps) if step]
    for (place, step), (following, _) in itertools.pairwise(sampled):
        if 0 < (missing := following - place - 1) <= _LATE_S // step_s:
            steps[place + 1 : following] = [step._replace(is_repeat=True)] * missing
    return steps


def _means(totals: Iterable[int], steps: list[Step | None]) -> Values:
    return [
        step and (round(total / step.moments, 2) if total % step.moments else total // step.moments)
        for total, step in zip(totals, steps, strict=True)
    ]


def _by_name(breakdown: str, steps: list[Step | None]) -> Iterator[tuple[str, Values]]:
    """The largest over the whole period, and then the rest together."""
    amounts, totals = [step.tally.largest.get(breakdown, {}) if step else {} for step in steps], dict[str, int]()
    for each in amounts:
        add_by_key(totals, each)
    column = "running_tasks" if breakdown.startswith("running") else "queued_tasks"
    rest = [step.tally[column] if step else 0 for step in steps]
    for name in largest_of(totals, NAMES_SHOWN):
        parts = [each.get(name, 0) for each in amounts]
        rest = list(map(operator.sub, rest, parts))
        yield name or NO_QUEUE, _means(parts, steps)
    if any(others := _means(rest, steps)):
        yield OTHERS, others
