"""What a policy makes of a node: its slots, and the START, RANK and reservations of each."""

import functools
from collections.abc import Hashable, Iterator

from gridconsole.classad import Ad, is_true
from gridconsole.protocol import Gpu
from gridconsole.scheduler import ads
from gridconsole.scheduler.model import Amount, Node, Reservation, Slot
from gridconsole.scheduler.policy import Booking, Group, Policy, SlotPlan


def groups_of(node_ad: Ad, policy: Policy, now: float) -> list[Group]:
    return [group for group in policy.groups if is_true(group.nodes.evaluate(node_ad, now=now))]


def slot_plans(groups: list[Group]) -> tuple[SlotPlan, ...]:
    return next((group.slots for group in groups if group.slots), ())


def lay_out(node: Node, policy: Policy, now: float) -> list[Slot]:
    whole = ads.node_ad(node)
    groups = groups_of(whole, policy, now)
    start = next((group.start for group in groups if group.start), policy.start)
    rank = next((group.rank for group in groups if group.rank), policy.rank)
    if plans := slot_plans(groups):
        slots = [
            Slot(node, *size, ads.slot_ad(node, *size, plan.attributes.items()), start, rank)
            for plan, size in _fixed_sizes(node, plans)
        ]
    else:
        slots = [Slot(node, 0, node.cpus, node.memory_mb, node.gpus, whole, start, rank)]
    owner = next((group.owner for group in groups if group.owner), "")
    is_scavenged = policy.scavenging_of(node.name, whole, now) is not None
    for slot in slots:
        slot.is_scavenged = is_scavenged
        slot.owner, slot.has_evictable_caps = owner, any(cap.evictable_beyond for cap in policy.caps)
        if node.withheld_gpus:
            slot.withheld = tuple(gpu for gpu in slot.gpus if gpu.uuid in node.withheld_gpus)
            slot.gpus = tuple(gpu for gpu in slot.gpus if gpu.uuid not in node.withheld_gpus)
        slot.reservations = (*_rules(slot, policy, now), *_bookings(slot, policy, now))
        devices = tuple((gpu.model, gpu.memory_mb) for gpu in slot.gpus)
        size = bool(slot.number), slot.cpus, slot.memory_mb, devices, len(slot.withheld)
        slot.traits = _token(
            *size,
            node.admins_only,
            node.only_for,
            node.multi_node,
            node.can_stage,
            node.can_stream,
            node.system,
            node.whole_memory_mb * is_scavenged,
            node.containers,
            is_scavenged,
            owner,
            start.text,
            rank.text,
            slot.reservations,
        )
    return slots


@functools.lru_cache(maxsize=16384)
def _token(*traits: Hashable) -> object:
    """Quicker to hash than what it stands for. One that is forgotten only splits a class of slots in two."""
    return object()


def _fixed_sizes(
    node: Node, plans: tuple[SlotPlan, ...]
) -> Iterator[tuple[SlotPlan, tuple[int, int, int, tuple[Gpu, ...]]]]:
    """A slot for which the node has too little left is skipped, and the others keep their numbers."""
    cpus, memory_mb, gpus = node.cpus, node.memory_mb, node.gpus
    for number, plan in enumerate(plans, start=1):
        share_mb = plan.memory_mb or min(memory_mb, node.memory_mb * plan.cpus // max(1, node.cpus))
        if plan.cpus <= cpus and 0 < share_mb <= memory_mb and plan.gpus <= len(gpus):
            yield plan, (number, plan.cpus, share_mb, gpus[: plan.gpus])
            cpus, memory_mb, gpus = cpus - plan.cpus, memory_mb - share_mb, gpus[plan.gpus :]


def _rules(slot: Slot, policy: Policy, now: float) -> Iterator[Reservation]:
    for rule in policy.rules if slot.gpus else ():
        per_gpu = Amount(rule.cpus_per_gpu, rule.memory_mb_per_gpu)
        if any(per_gpu) and is_true(rule.nodes.evaluate(slot.ad, now=now)):
            yield Reservation(rule, frozenset(range(len(slot.gpus))), per_gpu, rule.lend)


def _bookings(slot: Slot, policy: Policy, now: float) -> Iterator[Reservation]:
    for booking in policy.bookings:
        if slot.node.id in booking.parts and now < booking.ends and (found := _booked(slot, booking, now)):
            yield found


def _booked(slot: Slot, booking: Booking, now: float) -> Reservation | None:
    uuids, is_active = booking.parts[slot.node.id], booking.starts <= now
    positions = frozenset(index for index, gpu in enumerate(slot.gpus) if uuids is None or gpu.uuid in uuids)
    if uuids is None or (positions and slot.number):
        return Reservation(booking, positions, Amount(), False, is_active, whole_slot=True)
    if not positions:
        return None
    # A booked GPU would be no use to its holder on a node whose cores were all taken.
    share = Amount(max(1, slot.cpus // len(slot.gpus)), slot.memory_mb // min(slot.cpus, len(slot.gpus)))
    return Reservation(booking, positions, share, True, is_active)
