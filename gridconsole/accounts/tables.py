import django_tables2 as tables
from django.urls import reverse

from gridconsole.accounts.models import Project, User
from gridconsole.ui.tables import NUMBER, WIDE, MomentColumn, Table
from gridconsole.ui.tags import state


class UserTable(Table):
    username = tables.Column("Name", linkify=lambda record: reverse("user", args=[record.username]))
    role = tables.Column()
    is_active = tables.Column("State")
    unix_account = tables.Column("Unix account")
    last_login = MomentColumn("Last sign-in", default="never", attrs=WIDE)

    def render_is_active(self, record: User) -> str:
        return state("active" if record.is_active else "disabled")


class ProjectTable(Table):
    """Its rows need their members prefetched."""

    name = tables.Column(linkify=lambda record: reverse("project", args=[record.name]))
    member_count = tables.Column("Members", orderable=False, empty_values=(), attrs=NUMBER)
    members = tables.Column("Who", orderable=False, attrs=WIDE)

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
