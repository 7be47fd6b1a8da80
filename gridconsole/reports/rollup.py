"""Keeping storage bounded: samples are added into longer spans, and then expire."""

import itertools
from collections import defaultdict
from datetime import datetime

from django.db.models import Max, QuerySet

from gridconsole import batches
from gridconsole.pools.models import Pool
from gridconsole.reports.models import PoolSample
from gridconsole.reports.tally import TIERS, Tally, Tier, floor, moment, tallies

_ROWS_AT_A_TIME = 200


def roll_up_and_expire(pool: Pool, now: datetime) -> None:
    """A row is written once its span is over, and never changes, so this may be repeated or run twice at once."""
    samples = pool.samples.filter(at__lte=now)
    latest = samples.filter(span_s=TIERS[0].span_s).aggregate(at=Max("at"))["at"]
    if latest is None:
        return
    # Samples are committed in order, so all that came before the latest are there.
    whole_until = int(latest.timestamp())
    for finer, coarser in itertools.pairwise(TIERS):
        whole_until = floor(whole_until, coarser.span_s)
        _roll_up(pool, samples, finer, coarser, whole_until)
        _expire(samples, finer, min(whole_until, now.timestamp() - finer.kept_s))
    _expire(samples, TIERS[-1], now.timestamp() - TIERS[-1].kept_s)


def _roll_up(pool: Pool, samples: QuerySet[PoolSample], finer: Tier, coarser: Tier, until: int) -> None:
    last = samples.filter(span_s=coarser.span_s).aggregate(at=Max("at"))["at"]
    since = last.timestamp() + coarser.span_s if last else 0
    spans: defaultdict[int, Tally] = defaultdict(Tally)
    for at, tally in tallies(samples.filter(span_s=finer.span_s, at__gte=moment(since), at__lt=moment(until))):
        spans[floor(at, coarser.span_s)].add(tally)
    rows = [
        PoolSample(pool=pool, span_s=coarser.span_s, at=moment(at), **tally.as_columns()) for at, tally in spans.items()
    ]
    for some in batches.paced(rows, _ROWS_AT_A_TIME):
        PoolSample.objects.bulk_create(some, ignore_conflicts=True)


def _expire(samples: QuerySet[PoolSample], tier: Tier, before: float) -> None:
    samples.filter(span_s=tier.span_s, at__lt=moment(before)).delete()
