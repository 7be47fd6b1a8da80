"""What pools hold and are doing now, added up by the database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Aggregate, Count, Q, QuerySet, Sum

from gridconsole.jobs.models import IN_LINE, SET_ASIDE, Claim, Job
from gridconsole.pools.models import Node, Pool

_AMOUNTS = ("cpus", "memory_mb", "gpus")
_ONLINE, _WORKING = Q(online=True), Q(online=True, monitor_only=False)


@dataclass(frozen=True)
class Totals:
    """`cpus`, `memory_mb`, `gpus` and their allocation count only the nodes that are online and can run jobs."""

    nodes: int = 0
    nodes_online: int = 0
    cpus: int = 0
    allocated_cpus: int = 0
    memory_mb: int = 0
    allocated_memory_mb: int = 0
    gpus: int = 0
    allocated_gpus: int = 0
    running_tasks: int = 0
    queued_tasks: int = 0
    held_tasks: int = 0
    power_w: float | None = None  # None if no node that is online gives its power.
    power_budget_w: int | None = None


def totals(pools: Sequence[Pool]) -> dict[Pool, Totals]:
    found: dict[int, dict[str, Any]] = {pool.id: {"power_budget_w": pool.power_budget_w} for pool in pools}
    for pool_id, amounts in _parts(pools):
        found[pool_id] |= amounts
    return {pool: Totals(**found[pool.id]) for pool in pools}


def _parts(pools: Sequence[Pool]) -> Iterator[tuple[int, dict[str, Any]]]:
    members = Node.objects.filter(pool__in=pools, credential_digest__isnull=False)
    counts = {"nodes": Count("id"), "nodes_online": Count("id", filter=_ONLINE)}
    sizes = {name: Sum(name, filter=_WORKING, default=0) for name in _AMOUNTS}
    yield from _by_pool(members, "pool", **counts, **sizes, power_w=Sum("power_w", filter=_ONLINE))

    tasks = {"running_tasks": Sum("running"), "queued_tasks": Sum(IN_LINE), "held_tasks": Sum(SET_ASIDE)}
    yield from _by_pool(Job.objects.to_tally().filter(pool__in=pools), "pool", **tasks)

    claims = Claim.objects.filter(node__in=members.filter(_WORKING).values("id"))
    yield from _by_pool(claims, "node__pool", **{f"allocated_{name}": Sum(name) for name in _AMOUNTS})
    # Another scheduler's node may be in use by jobs that none of its queues shows.
    for pool in (each for each in pools if each.is_bridged):
        names = [f"allocated_{name}" for name in _AMOUNTS]
        rows = members.filter(_WORKING, pool=pool).with_allocation().values_list(*names)
        yield pool.id, dict(zip(names, map(sum, zip(*rows, strict=True)), strict=False))


def _by_pool(rows: QuerySet[Any], pool: str, **sums: Aggregate) -> Iterator[tuple[int, dict[str, Any]]]:
    grouped = rows.order_by().values_list(pool).annotate(**{f"all_{name}": each for name, each in sums.items()})
    return ((pool_id, dict(zip(sums, amounts, strict=True))) for pool_id, *amounts in grouped)
