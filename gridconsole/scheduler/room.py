"""Whether a slot that suits a job has room for it now, and whom to evict if that room has been lent."""

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from gridconsole.scheduler.model import Amount, Claim, Load, Slot
from gridconsole.scheduler.policy import Booking


class GpuTerms(NamedTuple):
    """What is reserved for one GPU while it is free. Where reservations overlap, the largest holds."""

    position: int
    is_usable: bool
    kept: Amount
    firm: Amount  # By those that do not lend.
    lent: Amount
    own: Amount  # By those that this job qualifies for.
    order: tuple[int, ...]


class Terms(NamedTuple):
    amount: Amount
    gpu_count: int
    gpus: tuple[GpuTerms, ...]  # In the order in which it takes them.
    may_borrow: bool
    may_reclaim: bool
    preference: tuple[float, ...]  # Among slots; the least is the best.
    node_rank: float
    bookings: tuple[Booking, ...]  # Those that it holds here now.
    is_whole: bool  # It takes all of the slot, whatever it asked for.
    is_guest: bool  # Of the project that owns the node.
    host: str  # That project, if the job is its own.
    domain: Hashable
    fits_when_idle: bool = True  # Otherwise it has room only while GPUs are in use, and so less is reserved.
    disk_mb: int = 0


class Way(IntEnum):
    """How a job would come by its room, best first."""

    OUTRIGHT = 0
    AFTER_EVICTIONS_UNDER_WAY = 1
    BY_EVICTING = 2
    ON_LOAN = 3


class Room(NamedTuple):
    way: Way
    gpus: tuple[str, ...] = ()
    is_own_reserve: bool = False  # It takes nothing but what is kept for it.
    victims: tuple[Claim, ...] = ()
    borrows_gpus: bool = False


_PLAIN, _AS_GUEST = Room(Way.OUTRIGHT), Room(Way.ON_LOAN)


def find_room(terms: Terms, slot: Slot) -> Room | None:
    room = place(terms, slot, slot.node.load)
    if terms.may_reclaim and (room is None or room.way is Way.ON_LOAN):
        room = _reclaim(terms, slot) or room
    if room is None and (terms.host or slot.has_evictable_caps):
        return _displace(terms, slot)
    return room


def idle_gpus(terms: Terms, slot: Slot, load: Load) -> list[GpuTerms]:
    return [each for each in terms.gpus if slot.gpus[each.position].uuid not in load.gpus]


def free_of(slot: Slot, load: Load) -> Amount:
    return Amount(slot.node.cpus - load.cpus, slot.node.memory_mb - load.memory_mb)


def lacks_disk(terms: Terms, slot: Slot, load: Load) -> bool:
    """What running tasks asked for is theirs, whether or not they have written it yet."""
    return load.disk_mb + terms.disk_mb > slot.node.disk_free_mb + slot.node.scratch_used_mb and bool(load.disk_mb)


def spare_of(slot: Slot) -> Amount:
    load = slot.node.load
    if slot.has_evictable_caps and any(claim.beyond_cap for claim in slot.node.claims):
        return Amount(slot.cpus, slot.memory_mb)
    cpus, memory_mb = free_of(slot, load)
    firm = [each for each in slot.reservations if each.is_active and not each.lend]
    for position, gpu in enumerate(slot.gpus if firm and not slot.number else ()):
        if gpu.uuid not in load.gpus:
            kept = Amount.largest(each.per_gpu for each in firm if position in each.gpus)
            cpus, memory_mb = cpus - kept.cpus, memory_mb - kept.memory_mb
    return Amount(cpus, memory_mb)


def place(terms: Terms, slot: Slot, load: Load) -> Room | None:
    """Without evicting anyone."""
    node, (cpus, memory_mb) = slot.node, terms.amount
    if load.cpus + cpus > node.cpus or load.memory_mb + memory_mb > node.memory_mb:
        return None
    if (slot.number and slot.number in load.slots) or (terms.disk_mb and lacks_disk(terms, slot, load)):
        return None
    if not terms.gpus:
        return _AS_GUEST if terms.is_guest else _PLAIN
    idle = idle_gpus(terms, slot, load)
    taken = [each for each in idle if each.is_usable][: terms.gpu_count]
    if len(taken) < terms.gpu_count:
        return None
    uuids = tuple(slot.gpus[each.position].uuid for each in taken)
    if not slot.reservations:
        return Room(Way.ON_LOAN if terms.is_guest else Way.OUTRIGHT, uuids)
    way = _way_into_whole(terms, taken) if terms.is_whole else _way_into_carved(terms, free_of(slot, load), idle, taken)
    if way is None:
        return None
    borrows_gpus = way is Way.ON_LOAN and any(any(each.lent) and not any(each.own) for each in taken)
    way = Way.ON_LOAN if terms.is_guest else way
    return Room(way, uuids, bool(taken) and cpus <= sum(each.own.cpus for each in taken), (), borrows_gpus)


def _way_into_whole(terms: Terms, gpus: list[GpuTerms]) -> Way | None:
    """A reservation keeps all of a slot that is taken whole."""
    if all(any(each.own) or not any(each.kept) for each in gpus):
        return Way.OUTRIGHT
    return Way.ON_LOAN if terms.may_borrow and not any(any(each.firm) for each in gpus) else None


def _way_into_carved(terms: Terms, free: Amount, idle: list[GpuTerms], taken: list[GpuTerms]) -> Way | None:
    if _covers(within_reach(free, idle, taken, borrowing=False), terms.amount):
        return Way.OUTRIGHT
    if terms.may_borrow and _covers(within_reach(free, idle, taken, borrowing=True), terms.amount):
        return Way.ON_LOAN
    return None


def within_reach(free: Amount, idle: list[GpuTerms], taken: list[GpuTerms], *, borrowing: bool) -> Amount:
    """A job may use the reserve of the GPUs that it takes, plus what is unreserved."""
    cpus, memory_mb = free
    for each in idle:
        kept = each.firm if borrowing else each.kept
        cpus, memory_mb = cpus - kept.cpus, memory_mb - kept.memory_mb
    own = Amount.total([Amount(*map(min, each.own, each.firm)) if borrowing else each.own for each in taken])
    return Amount(min(free.cpus, own.cpus + max(0, cpus)), min(free.memory_mb, own.memory_mb + max(0, memory_mb)))


def _covers(available: Amount, wanted: Amount) -> bool:
    return available.cpus >= wanted.cpus and available.memory_mb >= wanted.memory_mb


def _reclaim(terms: Terms, slot: Slot) -> Room | None:
    staying = [claim for claim in slot.node.claims if not claim.eviction]
    candidates = sorted(
        (claim for claim in staying if _may_be_evicted(claim, terms, slot)),
        key=lambda claim: (not claim.gpus, claim.borrowed, claim.since),
    )
    victims: list[Claim] = []
    while (room := place(terms, slot, load := Load.of(staying))) is None or room.way is not Way.OUTRIGHT:
        if slot.number or _has_gpus(terms, slot, load):
            eligible = candidates if slot.number or _has_lent(terms, slot, load) else []
        else:
            eligible = [claim for claim in candidates if claim.borrowed_gpus]
        if not eligible:
            return None
        victims.append(eligible[-1])
        candidates.remove(victims[-1])
        staying.remove(victims[-1])
    return _sparing(terms, slot, room, staying, victims)._replace(is_own_reserve=True)


def _displace(terms: Terms, slot: Slot) -> Room | None:
    """Evicts guests from a project's own node, and tasks that run beyond a cap, the newest first."""
    staying = [claim for claim in slot.node.claims if not claim.eviction]
    candidates = sorted((claim for claim in staying if _must_make_way(claim, terms)), key=lambda claim: claim.since)
    if not candidates and len(staying) == len(slot.node.claims):
        return None
    victims: list[Claim] = []
    while (room := place(terms, slot, Load.of(staying))) is None or room.way is not Way.OUTRIGHT:
        if not candidates:
            return None
        victims.append(candidates.pop())
        staying.remove(victims[-1])
    return _sparing(terms, slot, room, staying, victims)


def _must_make_way(claim: Claim, terms: Terms) -> bool:
    request = claim.job.request
    is_guest = terms.host and (request.project or "").lower() != terms.host
    return bool(is_guest or claim.beyond_cap) and request.rerunnable and not claim.is_promise


def _sparing(terms: Terms, slot: Slot, room: Room, staying: list[Claim], victims: list[Claim]) -> Room:
    for spared in victims[-2::-1]:  # A later, larger victim may have made an earlier one needless.
        if (kept := place(terms, slot, Load.of([*staying, spared]))) and kept.way is Way.OUTRIGHT:
            victims.remove(spared)
            staying.append(spared)
            room = kept
    return Room(Way.BY_EVICTING if victims else Way.AFTER_EVICTIONS_UNDER_WAY, room.gpus, False, tuple(victims))


def _may_be_evicted(claim: Claim, terms: Terms, slot: Slot) -> bool:
    if claim.is_promise or not claim.job.request.rerunnable:
        return False
    if slot.number:
        return claim.borrowed and claim.slot == slot.number
    if terms.bookings and not any(map(claim.job.request.holds, terms.bookings)):
        return True
    # One that began on unreserved cores is in a reserve all the same once a GPU falls free beside it.
    return claim.borrowed or not claim.gpus


def _has_gpus(terms: Terms, slot: Slot, load: Load) -> bool:
    return sum(each.is_usable for each in idle_gpus(terms, slot, load)) >= terms.gpu_count


def _has_lent(terms: Terms, slot: Slot, load: Load) -> bool:
    return not _covers(free_of(slot, load), Amount.total(each.lent for each in idle_gpus(terms, slot, load)))
