"""A node's capacity drawn as bars, cut by job."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from gridconsole.formats.text import counted
from gridconsole.pools.models import Node
from gridconsole.scheduler.findings import SlotState
from gridconsole.ui.tags import Segment, bar, size

_STANDINGS = ("running", "borrowing", "evicting")  # As drawn, so that what is on loan lies beside the idle reserve.


class Holding(Protocol):
    """What the jobs app calls a claim."""

    job_id: int
    cpus: int
    memory_mb: int
    gpus: int
    gpu_uuids: str
    slot: int
    borrowed: bool
    eviction: str


class Meter(NamedTuple):
    name: str
    allocated: str
    reserved: str  # Empty if nothing is.
    bar: str


def standing(claim: Holding) -> str:
    return "evicting" if claim.eviction else "borrowing" if claim.borrowed else "running"


def cores_meter(node: Node, claims: Iterable[Holding], slots: Sequence[SlotState] = ()) -> Meter:
    reserved = sum(slot.reserved_cpus for slot in slots)
    return _meter("Cores", node.cpus, _by_job(claims, lambda claim: claim.cpus, node.outside_cpus), reserved, "core")


def memory_meter(node: Node, claims: Iterable[Holding], slots: Sequence[SlotState] = ()) -> Meter:
    reserved = sum(slot.reserved_memory_mb for slot in slots)
    held = _by_job(claims, lambda claim: claim.memory_mb, node.outside_memory_mb)
    return _meter("Memory", node.memory_mb, held, reserved, None)


def gpus_meter(node: Node, claims: Sequence[Holding], slots: Sequence[SlotState] = ()) -> Meter:
    booked = {uuid for slot in slots for uuid in slot.booked_gpu_uuids}
    idle = booked.difference(*(claim.gpu_uuids.split(",") for claim in claims))
    held = _by_job(claims, lambda claim: claim.gpus, node.outside_gpus)
    return _meter("GPUs", node.gpus, held, len(idle), "GPU", node.gpus_withheld)


def _by_job(claims: Iterable[Holding], amount: Callable[[Holding], int], in_use: int) -> Counter[tuple[int, str]]:
    """What another scheduler says is `in_use` beyond those claims goes under job 0."""
    held: Counter[tuple[int, str]] = Counter()
    for claim in claims:
        held[claim.job_id, standing(claim)] += amount(claim)
    if in_use > held.total():
        held[0, "running"] = in_use - held.total()
    return held


def _meter(
    name: str, total: int, held: Counter[tuple[int, str]], reserved: int, noun: str | None, withheld: int = 0
) -> Meter:
    """With no `noun`, the amounts are MiB."""

    def figure(amount: int) -> str:
        return str(amount) if noun or not amount else size(amount)

    def phrase(amount: int) -> str:
        return counted(amount, noun) if noun else size(amount)

    segments = [
        Segment(amount, state, f"{f'Job {job}' if job else 'Other work'}, {state}: {phrase(amount)}", str(job or ""))
        for (job, state), amount in sorted(held.items(), key=lambda each: (_STANDINGS.index(each[0][1]), each[0]))
    ]
    segments.append(Segment(reserved, "reserved", f"Reserved and idle: {phrase(reserved)}"))
    segments.append(Segment(withheld, "withheld", f"Sick, or in use outside the grid: {phrase(withheld)}"))
    allocated = f"{figure(held.total())} of {figure(total)}"
    return Meter(name, allocated, figure(reserved) if reserved else "", bar(segments, total, f"{name} allocated"))
