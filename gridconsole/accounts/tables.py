import time

import django_tables2 as tables
from django.conf import settings
from django.urls import reverse
from django.utils.html import format_html

from gridconsole.accounts.allocation import day_of
from gridconsole.accounts.models import Identity, Project, Role, User
from gridconsole.formats.quantities import format_units
from gridconsole.ui.tables import NUMBER, WIDE, MomentColumn, Table
from gridconsole.ui.tags import gauge, state


class UserTable(Table):
    username = tables.Column("Name", linkify=lambda record: reverse("user", args=[record.username]))
    role = tables.Column()
    is_active = tables.Column("State")
    identity = tables.Column("Signs in with", orderable=False, empty_values=())
    unix_account = tables.Column("Unix account")
    last_login = MomentColumn("Last sign-in", default="never", attrs=WIDE)

    def render_role(self, record: User, value: str) -> str:
        if (names := record.role_pool_names) is None or record.role == Role.USER:
            return value
        return format_html('{} <span class="quiet">in {}</span>', value, ", ".join(names) or "no pool")

    def render_is_active(self, record: User) -> str:
        return state("disabled" if not record.is_active else "lapsed" if record.has_lapsed else "active")

    def render_identity(self, record: User, value: Identity | None) -> str:
        if value and settings.SIGN_ON and value.issuer == settings.SIGN_ON.issuer:
            return settings.SIGN_ON.label
        return "password" if record.has_usable_password() else "a link only"


class WaitingTable(Table):
    name = tables.Column("Gave the name", empty_values=())
    email = tables.Column("Mail address")
    seen_at = MomentColumn("Last tried")
    obstacle = tables.Column("Why they wait", attrs=WIDE)

    class Meta:
        orderable = False

    def render_name(self, record: Identity) -> str:
        return format_html('<a href="{}">{}</a>', reverse("identity", args=[record.id]), record.name or "(none)")


class ProjectTable(Table):
    """Its rows need their members prefetched."""

    name = tables.Column(linkify=lambda record: reverse("project", args=[record.name]))
    state = tables.Column(orderable=False, empty_values=())
    field_of_study = tables.Column()
    used_units = tables.Column("Service units used")
    allocation_ends_on = tables.DateColumn("j M Y", verbose_name="Last day")
    member_count = tables.Column("Members", orderable=False, empty_values=(), attrs=NUMBER)
    members = tables.Column("Who", orderable=False, attrs=WIDE)

    def render_state(self, record: Project) -> str:
        return state(record.allocation.state(day_of(time.time())) if record.allocation else "active")

    def render_used_units(self, record: Project, value: float) -> str:
        if (limit := record.allocation_units) is None:
            return format_html('{} <span class="quiet">with no limit</span>', format_units(value))
        words = f"{format_units(value)} of {limit:,}"
        return format_html('<span class="measure">{}{}</span>', gauge(value, limit), words)

    def render_member_count(self, record: Project) -> str:
        return f"{record.members.count():,}"

    def render_members(self, record: Project) -> str:
        return ", ".join(member.username for member in record.members.all())


class TokenTable(Table):
    label = tables.Column(attrs=WIDE)
    user = tables.Column(order_by="user__username")
    created_at = MomentColumn("Created")
    last_used_at = MomentColumn("Last used", default="never")
    revoke = tables.TemplateColumn(template_name="accounts/revoke_token.html", verbose_name="", orderable=False)


class AuditTable(Table):
    at = MomentColumn("When")
    actor = tables.Column("Who")
    action = tables.Column("Did")
    kind = tables.Column("What")
    target = tables.Column("Which")
    detail = tables.Column(orderable=False, attrs=WIDE)
