"""The trail of who changed what. Each entry is written in the transaction that makes the change."""

from collections.abc import Mapping

from django.db.models import Q, QuerySet

from gridconsole import rows
from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, require

_LONGEST_TARGET = 200  # Its column's, beyond which PostgreSQL refuses the row.


def _named(target: object) -> str:
    return str(target)[:_LONGEST_TARGET]


def entry(actor: User | str, action: str, kind: str, target: object, detail: str = "") -> AuditEvent:
    return AuditEvent(actor=str(actor), action=action, kind=kind, target=_named(target), detail=detail)


def record(actor: User | str, action: str, kind: str, target: object, detail: str = "") -> None:
    rows.insert(entry(actor, action, kind, target, detail))


def describe(changes: Mapping[str, object]) -> str:
    return ", ".join(f"{field} = {'none' if value in (None, '') else value}" for field, value in changes.items())


def about(kind: str, target: object) -> QuerySet[AuditEvent]:
    return AuditEvent.objects.filter(kind=kind, target=_named(target))


def search(user: User, text: str) -> QuerySet[AuditEvent]:
    require(user, Action.READ_AUDIT)
    events = AuditEvent.objects.all()
    for word in text.split()[:10]:
        events = events.filter(Q(actor__iexact=word) | Q(action__icontains=word) | Q(kind=word) | Q(target=word))
    return events
