"""Every node of a pool now, with each of its cores and GPUs put under exactly one heading."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from django.db.models import Q, Sum, TextField, Value
from django.db.models.functions import Cast

from gridconsole.jobs.models import Claim
from gridconsole.pools.gpu_status import GpuStatus
from gridconsole.pools.models import Node, Pool
from gridconsole.reports.reserves import Reserve, Vacancy, reserves
from gridconsole.rows import at_once

_ONLINE, _DRAINED, _DRAINING = Node.State.ONLINE.value, Node.State.DRAINED.value, Node.State.DRAINING.value
_COLUMNS = ("id", "name", "standing", "online", "monitor_only", "stopped", "cpus", "memory_mb", "gpus")
_READINGS = ("gpus_withheld", "cpu_percent", "power_w")


class Split(NamedTuple):
    """Its parts add up to the capacity."""

    in_use: int = 0
    reserved: int = 0  # Idle, and kept by a rule or a booking.
    idle: int = 0
    down: int = 0
    stopped: int = 0  # On elastic nodes that were stopped for being idle.

    @classmethod
    def total(cls, splits: Iterable["Split"]) -> "Split":
        return cls(*map(sum, zip(*splits, strict=True)))


class Held(NamedTuple):
    cpus: int = 0
    memory_mb: int = 0
    gpus: int = 0
    sum_of_ids: int = 0


class Trouble(NamedTuple):
    withheld: frozenset[str] = frozenset()
    sick: int = 0  # Of those.
    missing: int = 0


_NO_SPLIT, _NOTHING, _NO_TROUBLE, _NO_RESERVE = Split(), Held(), Trouble(), Reserve()


@dataclass(slots=True)
class Counted:
    id: int
    name: str
    state: str
    online: bool
    monitor_only: bool
    stopped: bool
    cpus: int
    memory_mb: int
    gpus: int
    gpus_withheld: int
    cpu_percent: float | None
    power_w: float | None
    held: Held = _NOTHING
    trouble: Trouble = _NO_TROUBLE
    cpu_split: Split = _NO_SPLIT
    gpu_split: Split = _NO_SPLIT


def census(pool: Pool) -> list[Counted]:
    """Without retired and revoked nodes. One that only monitors has empty splits."""
    members = pool.nodes.filter(credential_digest__isnull=False)
    # Claims are added up apart, since joining them to these wide rows is slow. Draining is told from drained below.
    unclaimed = members.alias(allocated_cpus=Value(0))  # type: ignore[no-redef]
    rows = unclaimed.with_state().values_list(*_COLUMNS, *_READINGS)
    nodes, held, troubles = [Counted(*row) for row in at_once(rows)], _held(pool), _troubles(pool)
    vacancies = {}
    for node in nodes:
        node.trouble = troubles.get(node.id, _NO_TROUBLE)
        if node.online:
            node.held = held.get(node.id, _NOTHING)
        else:
            node.cpu_percent = node.power_w = None
        if node.state == _ONLINE:
            mark = node.cpus, node.gpus, node.held, node.trouble
            vacancies[node.id] = Vacancy(node.held.gpus < node.gpus and node.held.cpus < node.cpus, mark)
        elif node.state == _DRAINED and node.held.cpus:
            node.state = _DRAINING
    kept = {} if pool.is_bridged else reserves(pool, vacancies, time.time())
    for node in nodes:
        if not node.monitor_only:
            _split(node, kept.get(node.id, _NO_RESERVE))
    return nodes


def _held(pool: Pool) -> dict[int, Held]:
    claims = Claim.objects.filter(node__pool=pool).values_list("node_id")
    sums = claims.annotate(Sum("cpus"), Sum("memory_mb"), Sum("gpus"), Sum("id"))
    held = {node_id: Held(*amounts) for node_id, *amounts in at_once(sums)}
    # Another scheduler's node may be in use by jobs that none of its queues shows.
    in_use = pool.nodes.values_list("id", "outside_cpus", "outside_memory_mb", "outside_gpus")
    for node_id, *amounts in at_once(in_use) if pool.is_bridged else ():
        held[node_id] = Held(*map(max, held.get(node_id, _NOTHING), (*amounts, 0)))
    return held


def _troubles(pool: Pool) -> dict[int, Trouble]:
    troubled = pool.nodes.filter(Q(gpus_sick__gt=0) | Q(gpus_withheld__gt=0))
    found = {}
    for node_id, text in at_once(troubled.values_list("id", Cast("gpu_status", TextField()))):
        statuses = msgspec.json.decode(text, type=list[GpuStatus])
        present = [each for each in statuses if not each.is_missing]
        withheld = frozenset(each.gpu.uuid for each in present if each.is_withheld)
        found[node_id] = Trouble(withheld, sum(each.is_sick for each in present), len(statuses) - len(present))
    return found


def _split(node: Counted, reserve: Reserve) -> None:
    cpus, gpus = min(node.held.cpus, node.cpus), min(node.held.gpus, node.gpus)
    free_cpus, free_gpus, missing = node.cpus - cpus, node.gpus - gpus, node.trouble.missing
    if node.state == _ONLINE:
        withheld = min(node.gpus_withheld, free_gpus)
        kept_cpus = min(reserve.cpus, free_cpus)
        kept_gpus = min(reserve.gpus, free_gpus - withheld)
        node.cpu_split = Split(cpus, kept_cpus, free_cpus - kept_cpus)
        node.gpu_split = Split(gpus, kept_gpus, free_gpus - withheld - kept_gpus, withheld + missing)
    elif node.stopped:
        sick = min(node.trouble.sick, free_gpus)
        node.cpu_split = Split(cpus, stopped=free_cpus)
        node.gpu_split = Split(gpus, down=sick + missing, stopped=free_gpus - sick)
    else:
        node.cpu_split, node.gpu_split = Split(cpus, down=free_cpus), Split(gpus, down=free_gpus + missing)
