"""How many cores and GPUs the console's own pools had to use."""

import time
from collections.abc import Sequence
from typing import Literal

import numpy as np
from django.db.models import F
from django.db.models.expressions import Combinable

from gridconsole.accounting.arithmetic import Overlaps, or_zero, ratio
from gridconsole.ledger.table import Numbers
from gridconsole.pools.models import Pool
from gridconsole.reports.tally import DAY, TIERS, moment

Resource = Literal["cpus", "gpus"]
_ONLINE: dict[Resource, Combinable] = {
    "cpus": F("cpus"),
    "gpus": F("allocated_gpus") + F("reserved_gpus") + F("idle_gpus"),
}


def online(pools: Sequence[Pool], resource: Resource, edges: Numbers) -> Numbers:
    """The mean in each step, by the dashboard's samples. NaN where there are none."""
    means = np.array([_means(pool, resource, edges) for pool in pools]).reshape(len(pools), len(edges) - 1)
    return np.where(np.isnan(means).all(axis=0), np.nan, or_zero(means).sum(axis=0))


def _means(pool: Pool, resource: Resource, edges: Numbers) -> Numbers:
    starts, spans, moments, sums = np.array(_samples(pool, resource, edges[0], edges[-1]), float).reshape(-1, 4).T
    overlaps = Overlaps(starts, starts + spans, edges)
    sampled_s = overlaps.integral(np.ones(len(starts))).round(3)
    means: Numbers = ratio(overlaps.integral(sums / moments), sampled_s)
    return means


def _samples(pool: Pool, resource: Resource, since: float, until: float) -> list[tuple[float, ...]]:
    """Those of hours while they are kept, with longer ones before them and shorter ones after."""
    found: list[tuple[float, ...]] = []
    for tier in reversed(TIERS):
        first = max(found[-1][0] + found[-1][1] if found else 0, since - tier.span_s + 1)
        stop = min(until, time.time() - TIERS[-2].kept_s + DAY) if tier is TIERS[-1] else until
        rows = pool.samples.filter(span_s=tier.span_s, at__gte=moment(first), at__lt=moment(stop))
        columns = rows.values_list("at", "span_s", "moments", _ONLINE[resource])
        found += [(at.timestamp(), *rest) for at, *rest in columns]
    return found
