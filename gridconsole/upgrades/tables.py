import django_tables2 as tables
from django.urls import reverse
from django.utils.html import format_html

from gridagent.upgrades.build import short
from gridconsole.ui import tags
from gridconsole.ui.tables import NUMBER, MomentColumn, Table
from gridconsole.upgrades.models import Step


class StepTable(Table):
    node = tables.Column(order_by="node__name", linkify=lambda value: reverse("node", args=[value.name]))
    state = tables.Column(accessor="state", order_by=("urgency", "id"))
    from_build = tables.Column("From build")
    started_at = MomentColumn("Began")
    ended_at = tables.Column("Took", orderable=False, attrs=NUMBER)
    note = tables.Column("Remark", orderable=False, attrs={"cell": {"class": "prose"}})

    def render_state(self, record: Step) -> str:
        return tags.state(record.state)

    def render_from_build(self, value: str) -> str:
        return format_html("<code>{}</code>", short(value))

    def render_ended_at(self, record: Step) -> str:
        if not (record.started_at and record.ended_at):
            return ""
        return tags.duration((record.ended_at - record.started_at).total_seconds())
