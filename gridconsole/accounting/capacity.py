"""How many cores and GPUs there were to use."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from django.db.models import F

from gridconsole.accounting.arithmetic import Overlaps, or_zero, ratio
from gridconsole.ledger.models import Source
from gridconsole.ledger.table import Numbers
from gridconsole.pools.models import Pool
from gridconsole.reports.tally import DAY, TIERS, moment

_GPUS_ONLINE = F("allocated_gpus") + F("reserved_gpus") + F("idle_gpus")


class Capacity(NamedTuple):
    """The mean in each step, or NaN."""

    cpus: Numbers
    gpus: Numbers


def of_dataset(source: Source | None, edges: Numbers) -> Capacity:
    sizes = (source.cpus, source.gpus) if source else (None, None)
    return Capacity(*(np.full(len(edges) - 1, np.nan if size is None else float(size)) for size in sizes))


def of_pools(pools: Sequence[Pool], edges: Numbers) -> Capacity:
    """What was online, by the dashboard's samples."""
    means = np.array([_means(pool, edges) for pool in pools]).reshape(len(pools), 2, len(edges) - 1)
    return Capacity(*np.where(np.isnan(means).all(axis=0), np.nan, or_zero(means).sum(axis=0)))


def _means(pool: Pool, edges: Numbers) -> list[Numbers]:
    starts, spans, moments, *sums = np.array(_samples(pool, edges[0], edges[-1]), float).reshape(-1, 5).T
    overlaps = Overlaps(starts, starts + spans, edges)
    sampled_s = overlaps.integral(np.ones(len(starts))).round(3)
    return [ratio(overlaps.integral(each / moments), sampled_s) for each in sums]


def _samples(pool: Pool, since: float, until: float) -> list[tuple[float, ...]]:
    """Those of hours while they are kept, with longer ones before them and shorter ones after."""
    found: list[tuple[float, ...]] = []
    for tier in reversed(TIERS):
        first = max(found[-1][0] + found[-1][1] if found else 0, since - tier.span_s + 1)
        stop = min(until, time.time() - TIERS[-2].kept_s + DAY) if tier is TIERS[-1] else until
        rows = pool.samples.filter(span_s=tier.span_s, at__gte=moment(first), at__lt=moment(stop))
        columns = rows.values_list("at", "span_s", "moments", "cpus", _GPUS_ONLINE)
        found += [(at.timestamp(), *rest) for at, *rest in columns]
    return found
