from collections.abc import Mapping
from typing import Any

import django_tables2 as tables
from django.urls import reverse
from django.utils.html import format_html

from gridconsole.pools.allocation import Meter, cores_meter, gpus_meter, memory_meter
from gridconsole.pools.models import Node
from gridconsole.ui.tables import NUMBER, WIDE, MomentColumn, Table
from gridconsole.ui.tags import size, state


def _measure(meter: Meter) -> str:
    return format_html('<span class="measure">{}{}</span>', meter.bar, meter.allocated)


class NodeTable(Table):
    """Its rows need `with_allocation`, and their claims prefetched."""

    name = tables.Column(linkify=lambda record: reverse("node", args=[record.name]))
    pool = tables.Column(order_by="pool__name")
    state = tables.Column(order_by=("online", "-draining", "name"))
    allocated_cpus = tables.Column("Cores allocated")
    allocated_memory_mb = tables.Column("Memory allocated")
    allocated_gpus = tables.Column("GPUs allocated", order_by=("allocated_gpus", "gpus"))
    cpu_percent = tables.Column("CPU load", attrs=NUMBER)
    memory_used_mb = tables.Column("Memory in use", attrs=NUMBER)
    disk_free_mb = tables.Column("Disk free", attrs=NUMBER)
    remarks = tables.Column(orderable=False, empty_values=(), attrs={"cell": {"class": "wide remarks"}})

    def __init__(self, rows: Any, booked: Mapping[int, str], **options: Any) -> None:
        super().__init__(rows, **options)
        self._booked = booked

    def render_state(self, value: str) -> str:
        return state(value)

    def render_allocated_cpus(self, record: Node) -> str:
        return _measure(cores_meter(record, record.claims.all()))

    def render_allocated_memory_mb(self, record: Node) -> str:
        return _measure(memory_meter(record, record.claims.all()))

    def render_allocated_gpus(self, record: Node) -> str:
        return _measure(gpus_meter(record, list(record.claims.all()))) if record.gpus else ""

    def render_cpu_percent(self, record: Node, value: float) -> str:
        return f"{value:.0f}%" if record.online else ""

    def render_memory_used_mb(self, record: Node, value: int) -> str:
        return size(value) if record.online else ""

    def render_disk_free_mb(self, value: int) -> str:
        return size(value)

    def render_remarks(self, record: Node) -> str:
        shared = "shared account" if record.shared_account else ""
        admins_only = "admins only" if record.admins_only else ""
        simulated = "simulated GPUs" if any(device.get("simulated") for device in record.devices) else ""
        remarks = record.drain_reason, self._booked.get(record.id), simulated, shared, admins_only
        return " · ".join(filter(None, remarks))


class JoinTokenTable(Table):
    pool = tables.Column(order_by="pool__name")
    node_name = tables.Column("Admits", default="any new node")
    created_by = tables.Column("Made by")
    expires_at = MomentColumn("Expires", attrs=WIDE)
    revoke = tables.TemplateColumn(template_name="pools/revoke_join_token.html", verbose_name="", orderable=False)
