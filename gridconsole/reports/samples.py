"""A pool's figures now, and their recent past."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.jobs.models import IN_LINE
from gridconsole.pools.models import Pool
from gridconsole.pools.removal import unless_removed
from gridconsole.reports import idleness
from gridconsole.reports.census import Counted, Split, census
from gridconsole.reports.models import PoolSample, Sampling
from gridconsole.reports.outcomes import SETTLING, Outcomes, news_since
from gridconsole.reports.rollup import roll_up_and_expire
from gridconsole.reports.tally import BREAKDOWNS, CPU_COLUMNS, GPU_COLUMNS, floor, largest_of, moment
from gridconsole.reports.task_totals import add_up_tasks
from gridconsole.reports.totals import Totals, totals
from gridconsole.rows import at_once

SPAN = timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class Figures(Totals):
    cpu_split: Split
    gpu_split: Split


def figures(pool: Pool) -> Figures:
    cpu_split, gpu_split = _splits(census(pool))
    return Figures(**vars(totals([pool])[pool]), cpu_split=cpu_split, gpu_split=gpu_split)


def _splits(nodes: list[Counted]) -> tuple[Split, Split]:
    return Split.total(node.cpu_split for node in nodes), Split.total(node.gpu_split for node in nodes)


def take_samples(now: datetime) -> None:
    """Of every pool. It reads first, and then commits only if no other pass has meanwhile."""
    at = moment(floor(now.timestamp(), SAMPLE_EVERY_S))
    before, _ = Sampling.objects.get_or_create(id=1, defaults={"horizon": now - SETTLING})
    if before.at and at <= before.at < at + SETTLING:  # If it is further ahead than that, the clock was set back.
        return
    news = news_since(before.horizon, now)
    pools = list(Pool.objects.all())
    samples = [_sample(pool, at, news.by_pool[pool.id]) for pool in pools]
    is_new_minute = not before.at or at.replace(second=0) != before.at.replace(second=0)
    idle_days = idleness.sample(at) if is_new_minute else []
    with unless_removed(*pools), transaction.atomic():  # The next pass counts whatever this one could not store.
        if Sampling.objects.filter(passes=before.passes).update(passes=before.passes + 1, at=at, horizon=news.horizon):
            PoolSample.objects.bulk_create(samples, ignore_conflicts=True)
            idleness.save(idle_days)
            news.remember()


def _sample(pool: Pool, at: datetime, outcomes: Outcomes) -> PoolSample:
    nodes, work = census(pool), _work(pool)
    return PoolSample(
        pool=pool,
        at=at,
        cpus=sum(node.cpus for node in nodes if node.online and not node.monitor_only),
        **dict(zip((*CPU_COLUMNS, *GPU_COLUMNS), chain(*_splits(nodes)), strict=True)),
        running_tasks=work["running_by_user"].total(),
        queued_tasks=work["waiting_by_user"].total(),
        largest={breakdown: largest_of(amounts) for breakdown, amounts in work.items() if amounts.total()},
        power_w=round(sum(node.power_w or 0 for node in nodes)),
        power_budget_w=pool.power_budget_w,
        **vars(outcomes),
    )


def _work(pool: Pool) -> dict[str, Counter[str]]:
    groups = pool.jobs.to_tally().values_list("queue", "owner_id", "account")  # As an index has them.
    amounts = at_once(groups.annotate(Sum("running"), waiting=Sum(IN_LINE, default=0)))
    names = dict(User.objects.filter(id__in={each[1] for each in amounts}).values_list("id", "username"))
    work = {breakdown: Counter[str]() for breakdown in BREAKDOWNS}
    for queue, owner_id, account, running, waiting in amounts:
        user = names.get(owner_id, account)
        work["running_by_queue"][queue] += running
        work["waiting_by_queue"][queue] += waiting
        work["running_by_user"][user] += running
        work["waiting_by_user"][user] += waiting
    return work


def recent_samples(pool: Pool) -> QuerySet[PoolSample]:
    return pool.samples.filter(span_s=SAMPLE_EVERY_S, at__gte=timezone.now() - SPAN)


def remove_old_samples(now: datetime) -> None:
    idleness.remove_old_days(now)
    add_up_tasks()  # Or the totals would lose the samples that expire while control is down.
    for pool in Pool.objects.all():
        with unless_removed(pool):
            roll_up_and_expire(pool, now)
