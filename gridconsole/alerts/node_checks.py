"""Trouble with nodes and their GPUs. Each check reads only the rows of nodes that are, or nearly are, in trouble."""

from collections.abc import Collection, Iterator
from datetime import datetime
from urllib.parse import quote

import msgspec
from django.conf import settings
from django.db.models import F, Q, TextField
from django.db.models.functions import Cast

from gridconsole.alerts import disks
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.troubles import Findings, Trouble, sentence
from gridconsole.health.twins import laggards
from gridconsole.policy.models import BookedPart
from gridconsole.pools.gpu_status import GpuStatus
from gridconsole.pools.models import Node, NodeQuerySet

_STATUSES = msgspec.json.Decoder(list[GpuStatus])


def _members() -> NodeQuerySet:
    return Node.objects.filter(credential_digest__isnull=False, retired_at=None).order_by()


def _meant_to_be_up() -> NodeQuerySet:
    return _members().filter(stopped=False)


def _about(name: str, pool_id: int, text: str, gpu_uuid: str = "") -> Trouble:
    # Not `reverse`, which would be most of the cost of a round with thousands of nodes lost.
    path = f"/gpus/{name}/{quote(gpu_uuid)}" if gpu_uuid else f"/nodes/{name}"
    return Trouble(f"{name}/{gpu_uuid}" if gpu_uuid else name, text.strip(), settings.URL_PREFIX + path, pool_id, name)


def nodes_lost(now: datetime, unheard_pools: Collection[int | None]) -> Findings:
    """Where the console cannot listen, a node's silence says nothing about the node."""
    in_maintenance = BookedPart.objects.held().filter(
        booking__user=None, booking__project=None, booking__starts_at__lte=now, booking__ends_at__gt=now
    )
    silent = _meant_to_be_up().filter(online=False).exclude(id__in=in_maintenance.values("node_id"))
    silent = silent.filter(Q(scavenging_rule="") | Q(only_if_scavenged=True))  # Owners switch their desktops off.
    rows = silent.values_list("name", "pool_id", "last_seen_at", "outside_name", "drain_reason")
    troubles = [
        _about(name, pool_id, f"Node {name} is down, as its scheduler sees it. {sentence(reason)}")
        if is_mirrored
        else _about(name, pool_id, f"Node {name} has {'stopped reporting' if seen else 'never reported'}.")
        for name, pool_id, seen, is_mirrored, reason in rows
    ]
    return Findings(Kind.NODE_LOST, troubles, unheard_pools)


def nodes_quarantined() -> Findings:
    rows = _members().filter(quarantined=True).values_list("name", "pool_id", "quarantine_reason")
    troubles = [
        _about(name, pool_id, f"Node {name} takes no work until it is resumed. {sentence(reason)}")
        for name, pool_id, reason in rows
    ]
    return Findings(Kind.NODE_QUARANTINED, troubles)


def checks_failing() -> Findings:
    rows = _meant_to_be_up().exclude(failing_check="").values_list("name", "pool_id", "failing_check")
    troubles = [_about(name, pool_id, f"Node {name} fails a check. {sentence(why)}") for name, pool_id, why in rows]
    return Findings(Kind.CHECK_FAILING, troubles)


def full_disks(already_full: set[str]) -> list[Trouble]:
    low = _meant_to_be_up().filter(disk_free_mb__lt=F("disk_mb") * disks.ALWAYS_FINE_FROM)
    return [
        _about(name, pool_id, f"The scratch disk of {name} has {disks.room(free_mb or 0, total_mb)}.")
        for name, pool_id, free_mb, total_mb in low.values_list("name", "pool_id", "disk_free_mb", "disk_mb")
        if disks.is_full(free_mb or 0, total_mb, was_full=name in already_full)
    ]


def gpus_sick() -> Findings:
    troubles = [
        _about(name, pool_id, f"{device} is out of service. {_faults(status, is_sick=True)}", status.gpu.uuid)
        for name, pool_id, device, status in _faulty(_members().filter(gpus_sick__gt=0))
        if status.is_sick
    ]
    return Findings(Kind.GPU_SICK, troubles)


def gpu_warnings() -> Findings:
    troubles = [
        _about(name, pool_id, f"{device} is still in service. {_faults(status, is_sick=False)}", status.gpu.uuid)
        for name, pool_id, device, status in _faulty(_meant_to_be_up().filter(gpus__gt=0))
        if not status.is_sick
    ]
    return Findings(Kind.GPU_WARNING, troubles)


def _faulty(nodes: NodeQuerySet) -> Iterator[tuple[str, int, str, GpuStatus]]:
    """A status without faults is stored without the key, so the database can leave out healthy nodes."""
    rows = nodes.annotate(stored=Cast("gpu_status", TextField())).filter(stored__contains='"faults"')
    for name, pool_id, stored in rows.values_list("name", "pool_id", "stored"):
        for number, status in enumerate(_STATUSES.decode(stored)):
            if status.faults:
                yield name, pool_id, f"GPU {status.gpu.uuid if status.is_missing else number} of {name}", status


def _faults(status: GpuStatus, *, is_sick: bool) -> str:
    return " ".join(sentence(fault.text) for fault in status.faults if fault.is_sick == is_sick)


def nodes_slow() -> Findings:
    troubles = [
        _about(each.name, each.pool_id, f"Node {each.name} is well below its twins. {each.sentence}")
        for each in laggards()
    ]
    return Findings(Kind.NODE_SLOW, troubles)
