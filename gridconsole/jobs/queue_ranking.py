"""Which of several queues suits a job best. Submissions and replays both ask here."""

import math
from collections.abc import Callable, Set
from dataclasses import replace
from typing import NamedTuple

from gridconsole.jobs.queue_limits import as_admitted
from gridconsole.policy.document import Queue
from gridconsole.scheduler.model import Job, Request, Slot
from gridconsole.scheduler.survey import OutOfTime, by_node

_SCARCE = 4  # A queue is special if another has more than this many times as many nodes for the job.

SlotsFor = Callable[[Job], list[Slot]]


class _Drawbacks(NamedTuple):
    """Worst first."""

    cannot_run_it: bool = False
    is_down: bool = False
    idles_gpus: bool = False
    idles_cores: bool = False
    is_scarce: bool = False


def ranked(job: Job, queues: list[Queue], slots_for: SlotsFor, standby: Set[int] = frozenset()) -> list[Queue]:
    """Best first. Ties keep the policy's order."""
    try:
        drawbacks = _drawbacks(job, queues, slots_for, standby)
    except OutOfTime:
        drawbacks = {queue.name: _Drawbacks() for queue in queues}
    return sorted(queues, key=lambda queue: (drawbacks[queue.name], -queue.priority, _looseness(job.request, queue)))


def _looseness(request: Request, queue: Queue) -> tuple[float, ...]:
    if request.time_limit_s is None:  # It gets the queue's, so the tightest queue would be the first to kill it.
        return ()
    return queue.max_time_s or math.inf, queue.max_cpus or math.inf


def _drawbacks(job: Job, queues: list[Queue], slots_for: SlotsFor, standby: Set[int]) -> dict[str, _Drawbacks]:
    found, node_counts = {}, {}
    for queue in queues:
        slots = slots_for(replace(job, request=as_admitted(job.request, queue)))
        found[queue.name], node_counts[queue.name] = _on(slots, standby, job.request, queue), len(by_node(slots))
    least = min(found.values())
    widest = max(count for name, count in node_counts.items() if found[name] == least)
    return {name: each._replace(is_scarce=node_counts[name] * _SCARCE < widest) for name, each in found.items()}


def _on(slots: list[Slot], standby: Set[int], request: Request, queue: Queue) -> _Drawbacks:
    return _Drawbacks(
        cannot_run_it=not slots,
        is_down=sum(node.accepting or node.id in standby for node in by_node(slots)) < request.nodes,
        idles_gpus=not request.gpus and all(slot.gpus for slot in slots) and bool(slots),
        idles_cores=queue.exclusive and all(slot.cpus > request.cpus for slot in slots),
    )
