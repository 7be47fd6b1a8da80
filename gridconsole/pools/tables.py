import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import django_tables2 as tables
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from gridconsole.formats.text import counted
from gridconsole.pools.allocation import Meter, cores_meter, gpus_meter, memory_meter
from gridconsole.pools.models import Node
from gridconsole.ui.tables import NUMBER, Table
from gridconsole.ui.tags import size, state

UNLISTED = ("gpu_status", "checks", "scores", "agent_attributes")  # Bulky, and not read by `NodeTable`.
_LONGEST_LABELS = 300
_SPARE = {"cell": {"class": "number spare"}}  # It gives way to the remarks on a narrow screen.
_TICK_PAGE = format_html('<input type="checkbox" id="tick-page" aria-label="{}">', "Select all on this page")


def _measure(meter: Meter) -> str:
    return format_html('<span class="measure">{}{}</span>', meter.bar, meter.allocated)


def _sharing(label: str, value: str) -> str:
    is_literal = re.fullmatch(r'[\w.]+|"[^"]*"', value)
    return urlencode({"where": f"{label} == {value if is_literal else f'({value})'}"})


class NodeTable(Table):
    """Its rows need `with_allocation` and `with_state`, and their claims prefetched."""

    tick = tables.Column(_TICK_PAGE, orderable=False, empty_values=(), attrs={"cell": {"class": "tick"}})
    name = tables.Column(linkify=lambda record: reverse("node", args=[record.name]))
    pool = tables.Column(order_by="pool__name")
    state = tables.Column(order_by=("standing", "name"))
    allocated_cpus = tables.Column("Cores allocated")
    allocated_memory_mb = tables.Column("Memory allocated", attrs={"td": {"class": "memory"}})
    allocated_gpus = tables.Column("GPUs allocated", order_by=("allocated_gpus", "gpus"))
    cpu_percent = tables.Column("CPU load", attrs=NUMBER)
    memory_used_mb = tables.Column("Memory in use", attrs=_SPARE)
    disk_free_mb = tables.Column("Disk free", attrs=_SPARE)
    power_w = tables.Column("Power", attrs=NUMBER)
    labels = tables.Column(orderable=False, attrs={"cell": {"class": "labels"}})
    remarks = tables.Column("Remark", orderable=False, empty_values=(), attrs={"cell": {"class": "wide remarks"}})

    def __init__(self, rows: Any, booked: Mapping[int, str], **options: Any) -> None:
        super().__init__(rows, **options)
        self._booked = booked

    def render_tick(self, record: Node) -> str:
        box = '<input type="checkbox" id="tick-{0}" data-node="{1}" aria-label="Select {1}">'
        return format_html(box, record.id, record.name)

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

    def render_power_w(self, record: Node, value: float) -> str:
        return f"{value:,.0f} W" if record.online else ""

    def render_labels(self, value: Mapping[str, str]) -> str:
        """Each leads to the nodes that share it, such as those of a rack."""
        words = {name: name if text == "true" else f"{name}={text}" for name, text in sorted(value.items())}
        if len(text := ", ".join(words.values())) > _LONGEST_LABELS:
            return format_html('<span title="{0}">{0}</span>', text[:_LONGEST_LABELS])
        links = ((_sharing(name, value[name]), word) for name, word in words.items())
        return format_html('<span title="{}">{}</span>', text, format_html_join(", ", '<a href="?{}">{}</a>', links))

    def render_remarks(self, record: Node) -> str:
        troubles = (
            record.quarantined and (record.quarantine_reason or "quarantined"),
            record.failing_check and f"check {record.failing_check}",
            record.gpus_sick and counted(record.gpus_sick, "sick GPU"),
        )
        news = (
            record.moving_to and f"moving to pool {record.moving_to}",
            record.drain_reason or (record.draining and not record.state.startswith("drain") and "drained"),
            record.online and record.gpus_withheld > record.gpus_sick and "GPU in use outside the grid",
            record.unavailable,
            record.online and record.owner_refusal,
            record.only_for and f"only for {record.only_for}",
            self._booked.get(record.id),
        )
        traits = (
            any(device.get("simulated") for device in record.devices) and "simulated GPUs",
            record.scavenging_rule and "scavenged",
            record.system == "Windows" and "Windows",
            record.shared_account and "shared account",
            record.admins_only and "admins only",
        )
        styled = {"trouble": () if record.retired_at else troubles, "": news, "quiet": traits}
        remarks = ((style, text) for style, texts in styled.items() for text in texts if text)
        return format_html_join(" · ", '<span class="{}">{}</span>', remarks)
