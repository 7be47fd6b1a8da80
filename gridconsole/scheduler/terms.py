"""On what terms a slot would take a shape of job, whatever runs there now. Scheduling and explaining both ask here."""

import functools
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from gridconsole.classad import ANYTHING, Ad, Expression, Value, as_rank, is_true
from gridconsole.protocol import Gpu
from gridconsole.scheduler import ads
from gridconsole.scheduler.model import Amount, Load, Node, Reservation, Slot
from gridconsole.scheduler.policy import INDIFFERENT, NO_QUEUE, Booking, Rule
from gridconsole.scheduler.room import GpuTerms, Terms, place
from gridconsole.scheduler.shapes import Shape

CLEARANCE_S = 60  # Before a booking: a verdict may be some seconds old, and a task takes some to stop.


class Bar(Enum):
    ADMINS_ONLY = auto()
    ANOTHERS = auto()
    CORES = auto()
    MEMORY = auto()
    GPUS = auto()
    GPU_MODEL = auto()
    GPU_MEMORY = auto()
    REQUIREMENTS = auto()
    START = auto()
    QUEUE = auto()
    SAME = auto()
    OLD_AGENT = auto()
    NO_STAGING = auto()
    NO_STREAMS = auto()
    OS = auto()
    NO_RUNTIME = auto()
    SCAVENGED = auto()
    DISK = auto()
    AVOIDED = auto()
    OWNED = auto()
    BOOKED = auto()
    RESERVED = auto()


_OF_SIZE = (Bar.CORES, Bar.MEMORY, Bar.GPUS, Bar.GPU_MODEL, Bar.GPU_MEMORY)


class Obstacle(NamedTuple):
    bar: Bar
    source: Expression | Rule | Booking | None = None


class _Standing(NamedTuple):
    """Where a job stands with one of the slot's reservations."""

    reservation: Reservation
    qualifies: bool
    is_shut_out: bool  # Of what a booking covers.

    @property
    def is_in_force(self) -> bool:
        """A job that could not be evicted once a booking began is kept out of that booking's share beforehand."""
        return self.reservation.is_active or self.is_shut_out


def value_of(name: str, my: Ad, target: Ad, now: float) -> Value:
    value = my[name]
    return value.evaluate(my, target, now) if isinstance(value, Expression) else value


def judge(shape: Shape, slot: Slot, now: float) -> Terms | None:
    if next(_mismatches(shape, slot, now), None):
        return None
    standings = _standings(shape, slot, now)
    terms = _terms(shape, slot, standings, now)
    if not standings or (found := next(_reserved_against(shape, slot, standings, terms, now), None)) is None:
        return terms
    return terms._replace(fits_when_idle=False) if found.bar is Bar.RESERVED and not terms.is_whole else None


def obstacles(shape: Shape, slot: Slot, now: float) -> list[Obstacle]:
    """Everything that would keep it off the slot, were that idle."""
    found, standings = list(_mismatches(shape, slot, now)), _standings(shape, slot, now)
    is_too_small = any(each.bar in _OF_SIZE for each in found)
    if standings and not is_too_small:
        found += _reserved_against(shape, slot, standings, _terms(shape, slot, standings, now), now)
    return found


def changes_with_time(shape: Shape, slot: Slot) -> bool:
    """Whether `judge` may answer differently later, with nothing changed."""
    if shape.time_limit_s and not all(each.is_active for each in slot.reservations):
        return True
    rules = [each.source.jobs for each in slot.reservations if isinstance(each.source, Rule)]
    rules += [shape.queue.nodes] if shape.queue else []
    if slot.start.reads_clock or slot.rank.reads_clock or any(each.reads_clock for each in rules):
        return True
    names = ads.reachable(shape.reads, slot.ad) if ANYTHING in shape.reads else shape.reads
    return ads.reads_clock(names, shape.ad, slot.ad)


def _is_wanted(shape: Shape, gpu: Gpu) -> bool:
    return shape.gpu_model in gpu.model.casefold() and gpu.memory_mb >= shape.gpu_memory_mb


def _mismatches(shape: Shape, slot: Slot, now: float) -> Iterator[Obstacle]:
    if slot.node.admins_only and not shape.from_admin:
        yield Obstacle(Bar.ADMINS_ONLY)
    if shape.cpus > slot.cpus:
        yield Obstacle(Bar.CORES)
    if (shape.memory_mb or 0) > slot.memory_mb:
        yield Obstacle(Bar.MEMORY)
    if shape.gpus > len(slot.gpus):
        yield Obstacle(Bar.GPUS)
    elif shape.gpus and sum(_is_wanted(shape, gpu) for gpu in slot.gpus) < shape.gpus:
        of_model = sum(shape.gpu_model in gpu.model.casefold() for gpu in slot.gpus)
        yield Obstacle(Bar.GPU_MODEL if of_model < shape.gpus else Bar.GPU_MEMORY)
    if not is_true(value_of("requirements", shape.ad, slot.ad, now)):
        requirements = shape.ad["requirements"]
        yield Obstacle(Bar.REQUIREMENTS, requirements if isinstance(requirements, Expression) else None)
    if not is_true(slot.start.evaluate(slot.ad, shape.ad, now)):
        yield Obstacle(Bar.START, slot.start)
    if shape.queue is None or not (shape.queue is NO_QUEUE or is_true(shape.queue.nodes.evaluate(slot.ad, now=now))):
        yield Obstacle(Bar.QUEUE)
    yield from _lacks(shape, slot.node)
    if domain_of(shape, slot, now) is None:
        yield Obstacle(Bar.SAME)
    if _is_guest(shape, slot) and not shape.rerunnable:
        yield Obstacle(Bar.OWNED)
    if slot.is_scavenged and (shape.nodes > 1 or not shape.rerunnable):
        yield Obstacle(Bar.SCAVENGED)


def _lacks(shape: Shape, node: Node) -> Iterator[Obstacle]:
    if node.only_for and shape.ad.get("owner") != node.only_for:
        yield Obstacle(Bar.ANOTHERS)
    if shape.nodes > 1 and not node.multi_node:
        yield Obstacle(Bar.OLD_AGENT)
    if shape.is_staged and not node.can_stage:
        yield Obstacle(Bar.NO_STAGING)
    if shape.serves and not node.can_stream:
        yield Obstacle(Bar.NO_STREAMS)
    if shape.os != "any" and (node.system.lower() != shape.os if shape.os else node.system == "Windows"):
        yield Obstacle(Bar.OS)
    if shape.runtimes and not any(each in node.containers for each in shape.runtimes):
        yield Obstacle(Bar.NO_RUNTIME)
    if shape.disk_mb > node.disk_free_mb:
        yield Obstacle(Bar.DISK)
    if shape.avoids and node.name.lower() in shape.avoids:
        yield Obstacle(Bar.AVOIDED)


def _is_guest(shape: Shape, slot: Slot) -> bool:
    return bool(slot.owner) and slot.owner.lower() != shape.owning_project


def domain_of(shape: Shape, slot: Slot, now: float) -> Hashable:
    """What a task's nodes must agree in, or None if the slot lacks it."""
    if not shape.same:
        return ""
    value = value_of(shape.same, slot.ad, {}, now) if shape.same in slot.ad else None
    return value.lower() if isinstance(value, str) else value if isinstance(value, int | float) else None


def _standings(shape: Shape, slot: Slot, now: float) -> list[_Standing]:
    standings = []
    for reservation in slot.reservations:
        if isinstance(source := reservation.source, Rule):
            # In "for jobs where", a bare name is the job's.
            standings.append(_Standing(reservation, is_true(source.jobs.evaluate(shape.ad, slot.ad, now)), False))
            continue
        ends_first = shape.time_limit_s is not None and now + shape.time_limit_s + CLEARANCE_S <= source.starts
        # A job with no limit could not run at all between now and a window that is months away.
        can_make_way = shape.rerunnable and not (source.is_maintenance and shape.time_limit_s)
        is_in_the_way = reservation.is_active or not (can_make_way or ends_first)
        qualifies = source.id in shape.bookings
        standings.append(_Standing(reservation, qualifies, is_in_the_way and not qualifies))
    return standings


def _reserved_against(
    shape: Shape, slot: Slot, standings: list[_Standing], terms: Terms, now: float
) -> Iterator[Obstacle]:
    lacks_gpus = sum(each.is_usable for each in terms.gpus) < terms.gpu_count
    bookings = [
        each.reservation for each in standings if each.is_shut_out and (each.reservation.whole_slot or lacks_gpus)
    ]
    yield from (Obstacle(Bar.BOOKED, each.source) for each in bookings)
    if not bookings and place(terms, slot, Load()) is None:
        yield from (Obstacle(Bar.RESERVED, each.source) for each in binding(shape, slot, now))


def binding(shape: Shape, slot: Slot, now: float) -> list[Reservation]:
    """The reservations whose idle capacity this job may not borrow."""
    keeping = (each.reservation for each in _standings(shape, slot, now) if each.is_in_force)
    return [each for each in keeping if any(each.per_gpu) and not (each.lend and shape.rerunnable)]


def bookings_of_idle_gpus(shape: Shape, slot: Slot, now: float) -> list[Rule | Booking]:
    """Those that keep this job off a GPU that it could otherwise take now."""
    idle = {at for at, gpu in enumerate(slot.gpus) if _is_wanted(shape, gpu) and gpu.uuid not in slot.node.load.gpus}
    shutting = (each.reservation for each in _standings(shape, slot, now) if each.is_shut_out)
    return [each.source for each in shutting if each.gpus & idle]


def _terms(shape: Shape, slot: Slot, standings: list[_Standing], now: float) -> Terms:
    is_whole = bool(slot.number or shape.exclusive or (shape.queue and shape.queue.exclusive))
    is_guest, host = _is_guest(shape, slot), ""
    if slot.owner and not is_guest:
        host = shape.owning_project
    if is_whole:
        amount = Amount(slot.cpus, slot.memory_mb)
    else:  # A job that names no memory gets the same share of it as of the cores.
        amount = Amount(shape.cpus, shape.memory_mb or max(1, slot.memory_mb * shape.cpus // slot.cpus))
    bookings = [each for each in standings if isinstance(each.reservation.source, Booking)]
    held = tuple(
        source
        for each in bookings
        if each.qualifies and each.reservation.is_active and isinstance(source := each.reservation.source, Booking)
    )
    node_rank = 0.0 if slot.rank is INDIFFERENT else as_rank(slot.rank.evaluate(slot.ad, shape.ad, now))
    preference = (
        -as_rank(value_of("rank", shape.ad, slot.ad, now)),
        -node_rank,
        not (held or host),
        any(not each.qualifies for each in bookings),
        bool(slot.gpus) and not shape.gpus,
        slot.is_scavenged,
    )
    devices = tuple([(is_whole or _is_wanted(shape, gpu), gpu.memory_mb) for gpu in slot.gpus])
    gpus = _terms_of_gpus(devices, tuple(standings))
    may_reclaim = any(each.qualifies and each.reservation.lend and each.reservation.is_active for each in standings)
    gpu_count = len(slot.gpus) if is_whole else shape.gpus
    may_reclaim = may_reclaim and gpu_count > 0 and not is_guest
    domain = domain_of(shape, slot, now)
    return Terms(
        amount,
        gpu_count,
        gpus,
        shape.rerunnable,
        may_reclaim,
        preference,
        node_rank,
        held,
        is_whole,
        is_guest,
        host,
        domain,
        disk_mb=shape.disk_mb,
    )


@functools.lru_cache(maxsize=1024)
def _terms_of_gpus(devices: tuple[tuple[bool, int], ...], standings: tuple[_Standing, ...]) -> tuple[GpuTerms, ...]:
    found = (_gpu_terms(position, *device, standings) for position, device in enumerate(devices))
    return tuple(sorted(found, key=lambda each: each.order))


def _gpu_terms(position: int, would_do: bool, memory_mb: int, standings: Iterable[_Standing]) -> GpuTerms:
    covering = [each for each in standings if position in each.reservation.gpus]
    active = [each for each in covering if each.is_in_force]
    bookings = [each for each in covering if isinstance(each.reservation.source, Booking)]
    return GpuTerms(
        position,
        is_usable=would_do and not any(each.is_shut_out for each in covering),
        kept=_largest(active),
        firm=_largest(each for each in active if not each.reservation.lend),
        lent=_largest(each for each in active if each.reservation.lend),
        own=_largest(each for each in active if each.qualifies),
        # Its own booking first, then what nobody has booked, and of those the smallest that will do.
        order=(not any(each.qualifies for each in bookings), bool(bookings), memory_mb),
    )


def _largest(standings: Iterable[_Standing]) -> Amount:
    return Amount.largest(each.reservation.per_gpu for each in standings)
