"""Every GPU as it stands: what holds it, what it is doing, and whether it is well."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec
from django.db.models import F, Q, QuerySet, TextField
from django.db.models.functions import Cast, Coalesce

from gridconsole.jobs.models import Claim
from gridconsole.policy.booking_words import holder_of
from gridconsole.policy.models import BookedPart, Booking
from gridconsole.pools.gpu_status import Fault, GpuStatus
from gridconsole.pools.models import Node, Pool
from gridconsole.protocol import Gpu, GpuReading, Outsider
from gridconsole.reuse import Reused, has_many

IDLE_AFTER_S = 300
SIMULATED_IDLE_AFTER_S = 20  # They are for trying things out.
STALE_AFTER_S = 60  # A node stays marked online for as long as its controller is down.

GpuState = Literal["allocated", "free", "reserved", "outside", "sick", "down", "stopped", "monitoring"]
GpuHealth = Literal["vanished", "sick", "warning", "unknown", "healthy"]

_STATUSES, _DEVICES = msgspec.json.Decoder(list[GpuStatus]), msgspec.json.Decoder(list[Gpu])
_UNREAD = ("gpu_status", "devices", "scores", "checks", "labels", "agent_attributes")


class Holder(NamedTuple):
    job_id: int
    owner: str
    since: datetime
    borrowed: bool
    eviction: str

    @property
    def standing(self) -> str:
        return "evicting" if self.eviction else "borrowing" if self.borrowed else "running"


class Booked(NamedTuple):
    id: int
    holder: str  # A user, "project NAME", or "maintenance".


class Device(msgspec.Struct, gc=False):
    node: Node
    node_state: Node.State
    number: int | None  # None once its agent no longer offers it.
    gpu: Gpu
    faults: list[Fault]
    reading: GpuReading | None  # Only while it is current.
    holder: Holder | None
    booking: Booked | None
    state: GpuState = "free"
    health: GpuHealth = "unknown"
    idle_s: float | None = None  # Once it has been allocated and idle for long enough to mention.

    @property
    def name(self) -> str:
        return f"GPU {self.gpu.uuid if self.number is None else self.number}"

    @property
    def outsiders(self) -> list[Outsider]:
        return self.reading.outsiders if self.reading else []

    @property
    def action(self) -> Literal["take-out", "return", "forget"]:
        """What an operator can do with it."""
        return "forget" if self.number is None else "return" if self.state == "sick" else "take-out"


def of_pools(pool_ids: Iterable[int]) -> list[Device]:
    """In order of node and number. For a large pool it may be a few seconds old."""
    devices = [device for pool_id in pool_ids for device in reusable(pool_id)]
    return sorted(devices, key=lambda each: each.node.name)


def of_node(node: Node) -> list[Device]:
    return _read(Node.objects.filter(id=node.id))


def _read_pool(pool_id: int) -> list[Device]:
    return _read(Node.objects.filter(Q(gpus__gt=0) | Q(gpus_sick__gt=0), pool=pool_id, credential_digest__isnull=False))


reusable = Reused(_read_pool, has_many)


_SHORT_UUID = len("GPU-0a1b2c3d")  # As HTCondor names a GPU.


def _read(nodes: QuerySet[Node]) -> list[Device]:
    """JSON comes as text, which msgspec reads several times as fast as the ORM would."""
    now = time.time()
    holders, bookings = _holders(nodes), _bookings(nodes, datetime.fromtimestamp(now, UTC))
    busy = set(Claim.objects.filter(node__in=nodes.filter(draining=True)).values_list("node_id", flat=True).distinct())
    rows = nodes.defer(*_UNREAD).prefetch_related("pool")
    devices = []
    for node in rows.annotate(status_text=Cast("gpu_status", TextField()), devices_text=Cast("devices", TextField())):
        node.allocated_cpus = int(node.id in busy)  # Enough to tell draining from drained.
        statuses = _STATUSES.decode(node.status_text) or list(map(GpuStatus, _DEVICES.decode(node.devices_text)))
        node.status_text = node.devices_text = ""
        node_state, is_heard, whole = node.state, _is_heard(node, now), bookings.get((node.id, ""))
        for number, status in enumerate(statuses):
            key = node.id, status.gpu.uuid
            is_current = is_heard and not status.is_missing and status.reading and not status.reading.is_lost
            device = Device(
                node,
                node_state,
                None if status.is_missing else number,
                status.gpu,
                status.faults,
                status.reading if is_current else None,
                holders.get(key) or holders.get((node.id, status.gpu.uuid[:_SHORT_UUID])),
                whole or bookings.get(key),
            )
            device.health = _health(device)
            device.state = _state(device)
            device.idle_s = _idle_s(device, status.idle_since, now) if status.idle_since else None
            devices.append(device)
    return devices


def _is_heard(node: Node, now: float) -> bool:
    return node.online and (node.last_seen_at is None or now - node.last_seen_at.timestamp() < STALE_AFTER_S)


def _health(device: Device) -> GpuHealth:
    if device.number is None:
        return "vanished"
    if not device.faults:
        return "healthy" if device.reading else "unknown"
    if sickness := [fault.kind for fault in device.faults if fault.is_sick]:
        return "vanished" if "vanished" in sickness else "sick"
    return "warning"


def _state(device: Device) -> GpuState:
    if device.health in ("sick", "vanished"):
        return "sick"
    if device.holder and device.node.online:
        return "allocated"
    if device.outsiders:
        return "outside"
    if device.node_state is not Node.State.ONLINE:
        return "stopped" if device.node.stopped else "monitoring" if device.node.monitor_only else "down"
    if device.reading and device.node.outside_gpus and device.node.pool.kind == Pool.Kind.SLURM:
        return "monitoring"  # Slurm has allocated some of this node's GPUs, and does not say which.
    return "reserved" if device.booking else "free"


def _idle_s(device: Device, idle_since: float, now: float) -> float | None:
    if device.state != "allocated" or not device.holder:
        return None
    if not device.reading or device.reading.utilisation_percent is None:
        return None
    idle_s = now - max(idle_since, device.holder.since.timestamp())  # A job does not answer for the one before.
    return idle_s if idle_s >= (SIMULATED_IDLE_AFTER_S if device.gpu.simulated else IDLE_AFTER_S) else None


def _holders(nodes: QuerySet[Node]) -> dict[tuple[int, str], Holder]:
    claims = Claim.objects.filter(node__in=nodes.values("id"), gpus__gt=0)
    owner = Coalesce("job__owner__username", "job__account")
    rows = claims.values_list("node_id", "gpu_uuids", "job_id", owner, "since", "borrowed", "eviction")
    return {(row[0], uuid): Holder(*row[2:]) for row in rows for uuid in row[1].split(",")}


def _bookings(nodes: QuerySet[Node], now: datetime) -> dict[tuple[int, str], Booked]:
    """By node and UUID, which is empty for a whole node. Maintenance takes the place of a booking that it crosses."""
    active = Booking.objects.filter(starts_at__lte=now, ends_at__gt=now).select_related("user", "project")
    booked = {each.id: Booked(each.id, holder_of(each)) for each in active}
    windows = {each.id for each in active if each.is_maintenance}
    parts = BookedPart.objects.filter(booking__in=list(booked), node__in=nodes.values("id"))
    rows = parts.filter(node__pool=F("booking__pool")).values_list("node_id", "gpu_uuid", "booking_id")
    return {(node, uuid): booked[each] for node, uuid, each in sorted(rows, key=lambda row: row[2] in windows)}
