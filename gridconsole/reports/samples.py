"""A pool's figures now, and their recent past."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.jobs.models import IN_LINE, OWNER_NAME, SET_ASIDE
from gridconsole.pools.models import Pool
from gridconsole.pools.removal import unless_removed
from gridconsole.reports import idleness
from gridconsole.reports.census import Split, census
from gridconsole.reports.models import PoolSample, Sampling
from gridconsole.reports.outcomes import SETTLING, Outcomes, news_since
from gridconsole.reports.rollup import roll_up_and_expire
from gridconsole.reports.tally import BREAKDOWNS, CPU_COLUMNS, GPU_COLUMNS, floor, largest_of, moment
from gridconsole.rows import at_once

SPAN = timedelta(hours=1)


@dataclass(frozen=True)
class Figures:
    """`cpus`, `memory_mb`, `gpus` and their allocation count only the nodes that are online and can run jobs."""

    nodes: int
    nodes_online: int
    cpus: int
    allocated_cpus: int
    memory_mb: int
    allocated_memory_mb: int
    gpus: int
    allocated_gpus: int
    running_tasks: int
    queued_tasks: int
    held_tasks: int
    cpu_split: Split
    gpu_split: Split
    power_w: float | None  # None if no node that is online gives its power.
    power_budget_w: int | None


def figures(pool: Pool) -> Figures:
    tasks = {"running_tasks": "running", "queued_tasks": IN_LINE, "held_tasks": SET_ASIDE}
    sums = {name: Sum(each, default=0) for name, each in tasks.items()}
    return replace(_of_nodes(pool), **pool.jobs.filter(finished_at=None).aggregate(**sums))


def _of_nodes(pool: Pool) -> Figures:
    nodes = census(pool)
    working = [node for node in nodes if node.online and not node.monitor_only]
    powers = [node.power_w for node in nodes if node.power_w is not None]
    return Figures(
        nodes=len(nodes),
        nodes_online=sum(node.online for node in nodes),
        cpus=sum(node.cpus for node in working),
        allocated_cpus=sum(node.held.cpus for node in working),
        memory_mb=sum(node.memory_mb for node in working),
        allocated_memory_mb=sum(node.held.memory_mb for node in working),
        gpus=sum(node.gpus for node in working),
        allocated_gpus=sum(node.held.gpus for node in working),
        cpu_split=Split.total(node.cpu_split for node in nodes),
        gpu_split=Split.total(node.gpu_split for node in nodes),
        power_w=sum(powers) if powers else None,
        power_budget_w=pool.power_budget_w,
        running_tasks=0,
        queued_tasks=0,
        held_tasks=0,
    )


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
    now, work = _of_nodes(pool), _work(pool)
    return PoolSample(
        pool=pool,
        at=at,
        cpus=now.cpus,
        **dict(zip((*CPU_COLUMNS, *GPU_COLUMNS), (*now.cpu_split, *now.gpu_split), strict=True)),
        running_tasks=work["running_by_user"].total(),
        queued_tasks=work["waiting_by_user"].total(),
        largest={breakdown: largest_of(amounts) for breakdown, amounts in work.items() if amounts.total()},
        power_w=round(now.power_w or 0),
        power_budget_w=now.power_budget_w,
        **vars(outcomes),
    )


def _work(pool: Pool) -> dict[str, Counter[str]]:
    groups = pool.jobs.filter(finished_at=None).values_list("queue", OWNER_NAME)
    amounts = groups.annotate(Sum("running"), waiting=Sum(IN_LINE, default=0))
    work = {breakdown: Counter[str]() for breakdown in BREAKDOWNS}
    for queue, user, running, waiting in at_once(amounts):
        work["running_by_queue"][queue] += running
        work["waiting_by_queue"][queue] += waiting
        work["running_by_user"][user] += running
        work["waiting_by_user"][user] += waiting
    return work


def recent_samples(pool: Pool) -> QuerySet[PoolSample]:
    return pool.samples.filter(span_s=SAMPLE_EVERY_S, at__gte=timezone.now() - SPAN)


def remove_old_samples(now: datetime) -> None:
    idleness.remove_old_days(now)
    for pool in Pool.objects.all():
        with unless_removed(pool):
            roll_up_and_expire(pool, now)
