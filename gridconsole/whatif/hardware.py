"""The hardware that a source has: a pool's nodes, or else what was stated on import or can be told from its jobs."""

import math
from dataclasses import replace

import numpy as np

from gridconsole.accounting.arithmetic import peak
from gridconsole.jobs.snapshot import nodes_of
from gridconsole.ledger.table import Numbers, Table
from gridconsole.protocol import MAX_GPUS
from gridconsole.whatif.machine import MAX_NODES, Hardware, NodeGroup

_MOSTLY = 0.9
_MOST_CORES_A_NODE = 65_536


def of_pool(pool_id: int) -> Hardware | None:
    """With every node up and well."""
    nodes = (node for _, node in sorted(nodes_of(pool_id).for_scheduler().items()))
    well = tuple(
        replace(
            node,
            online=True,
            accepting=True,
            admins_only=False,
            only_for="",
            kept_for=None,
            withheld_gpus=frozenset(),
            pause="",
        )
        for node in nodes
    )
    return Hardware(well, "pool") if well else None


def inferred(attempts: Table, cpus: int | None = None, nodes: int | None = None, gpus: int | None = None) -> Hardware:
    """What is not stated is taken to be the most that was ever in use at once."""
    ran = attempts.take(attempts.ran & (np.fmax(attempts.cpus, attempts.requested_cpus) > 0))
    cores, devices = np.fmax(ran.cpus, ran.requested_cpus), np.ceil(np.nan_to_num(ran.gpus))
    all_cpus, all_gpus = cpus or max(1, _peak(ran, cores)), _peak(ran, devices) if gpus is None else gpus
    if len(ran) and np.mean(ran.nodes > 0) >= _MOSTLY:
        groups = _groups(ran, cores, devices, all_cpus, all_gpus, nodes, is_stated=bool(cpus))
        if groups:
            return Hardware.of_groups(groups, "stated" if cpus and nodes else "inferred")
    return Hardware.bag(all_cpus, all_gpus, "stated" if cpus else "inferred")


def _groups(
    ran: Table, cores: Numbers, devices: Numbers, cpus: int, gpus: int, nodes: int | None, *, is_stated: bool
) -> list[NodeGroup]:
    """Nodes with GPUs and nodes without, each as large as the most that a job had of one. None if that says nothing."""
    spread = np.where(ran.nodes > 0, ran.nodes, np.inf)
    size = max(math.ceil(cpus / nodes) if nodes else 0, math.ceil((cores / spread).max()))
    gpus_each = min(gpus, MAX_GPUS, math.ceil((devices / spread).max()))
    if nodes and gpus_each:  # The stated nodes hold them all, even if no job ever had all of one's.
        gpus_each = min(MAX_GPUS, max(gpus_each, math.ceil(gpus / nodes)))
    widest = int(np.nanmax(ran.nodes))
    count = nodes or (cpus // size if is_stated else max(math.ceil(cpus / size), widest))
    with_gpus = math.ceil(gpus / gpus_each) if gpus_each else 0
    if with_gpus and not (nodes or is_stated):
        with_gpus = max(
            with_gpus, int(np.nanmax(ran.nodes * (devices > 0))), math.ceil(_peak(ran, cores * (devices > 0)) / size)
        )
        count = max(count, with_gpus)
    if not (1 < size <= _MOST_CORES_A_NODE and max(1, with_gpus) <= count <= MAX_NODES):
        return []
    kinds = (count - with_gpus, 0), (with_gpus, gpus_each)
    return [NodeGroup(count=some, cpus=size, gpus=each) for some, each in kinds if some]


def _peak(ran: Table, amounts: Numbers) -> int:
    return int(np.fmax(peak(ran.started, ran.started + ran.run_s, amounts), amounts.max(initial=0)))
