from collections.abc import Iterable
from typing import Protocol

import django_tables2 as tables
from django.urls import reverse
from django.utils.html import format_html

from gridconsole.formats.text import counted
from gridconsole.pools.models import Node
from gridconsole.ui.tables import NUMBER, WIDE, MomentColumn, Table
from gridconsole.ui.tags import Segment, bar, size, state


class Holding(Protocol):
    job_id: int
    cpus: int
    memory_mb: int


def allocation_bars(node: Node, claims: Iterable[Holding]) -> tuple[str, str]:
    """Cores and memory, each cut by job."""
    held: dict[int, tuple[int, int]] = {}
    for claim in claims:
        cpus, memory_mb = held.get(claim.job_id, (0, 0))
        held[claim.job_id] = cpus + claim.cpus, memory_mb + claim.memory_mb
    jobs = sorted(held.items())
    cores = [Segment(cpus, "running", f"Job {job}: {counted(cpus, 'core')}", str(job)) for job, (cpus, _) in jobs]
    memory = [Segment(mb, "running", f"Job {job}: {size(mb)}", str(job)) for job, (_, mb) in jobs]
    return bar(cores, node.cpus, "Cores allocated"), bar(memory, node.memory_mb, "Memory allocated")


class NodeTable(Table):
    """Its rows need `with_allocation`, and their claims prefetched."""

    name = tables.Column(linkify=lambda record: reverse("node", args=[record.name]))
    pool = tables.Column(order_by="pool__name")
    state = tables.Column(order_by=("online", "-draining", "name"))
    allocated_cpus = tables.Column("Cores allocated")
    allocated_memory_mb = tables.Column("Memory allocated")
    cpu_percent = tables.Column("CPU load", attrs=NUMBER)
    memory_used_mb = tables.Column("Memory in use", attrs=NUMBER)
    disk_free_mb = tables.Column("Disk free", attrs=NUMBER)
    remarks = tables.Column(orderable=False, empty_values=(), attrs=WIDE)

    def render_state(self, value: str) -> str:
        return state(value)

    def render_allocated_cpus(self, record: Node) -> str:
        cores = allocation_bars(record, record.claims.all())[0]
        return format_html('<span class="measure">{}{} of {}</span>', cores, record.allocated_cpus, record.cpus)

    def render_allocated_memory_mb(self, record: Node) -> str:
        memory = allocation_bars(record, record.claims.all())[1]
        amounts = size(record.allocated_memory_mb) if record.allocated_memory_mb else 0, size(record.memory_mb)
        return format_html('<span class="measure">{}{} of {}</span>', memory, *amounts)

    def render_cpu_percent(self, record: Node, value: float) -> str:
        return f"{value:.0f}%" if record.online else ""

    def render_memory_used_mb(self, record: Node, value: int) -> str:
        return size(value) if record.online else ""

    def render_disk_free_mb(self, value: int) -> str:
        return size(value)

    def render_remarks(self, record: Node) -> str:
        shared = "shared account" if record.shared_account else ""
        return " · ".join(filter(None, [record.drain_reason, shared, "admins only" if record.admins_only else ""]))


class JoinTokenTable(Table):
    pool = tables.Column(order_by="pool__name")
    node_name = tables.Column("Admits", default="any new node")
    created_by = tables.Column("Made by")
    expires_at = MomentColumn("Expires", attrs=WIDE)
    revoke = tables.TemplateColumn(template_name="pools/revoke_join_token.html", verbose_name="", orderable=False)
