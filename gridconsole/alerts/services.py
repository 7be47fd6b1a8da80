"""Finding alerts, and acknowledging them."""

from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, narrowed, require, require_somewhere
from gridconsole.alerts.kinds import Kind, of_severity
from gridconsole.alerts.models import Alert, AlertQuerySet
from gridconsole.alerts.requests import Acknowledgement, ChosenAlerts
from gridconsole.pools import selection
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import in_sight
from gridconsole.ui import live
from gridconsole.ui.refusals import NotFound, Refusal


def _visible(user: User) -> AlertQuerySet:
    return Alert.objects.raised().filter(in_sight(user))


def search(user: User, pool: str | None, kind: str | None, severity: str | None, q: str) -> AlertQuerySet:
    require(user, Action.SEE_QUEUE)
    alerts = _visible(user).concerning(pool_for(pool, user) if pool else None).select_related("pool")
    if kind:
        alerts = alerts.filter(kind=kind)
    if severity:
        alerts = alerts.filter(kind__in=of_severity(severity))
    if "[" in q or "," in q:
        return alerts.filter(node__in=selection.expand(q, "q"))
    for word in q.split()[:10]:
        alerts = alerts.filter(Q(text__icontains=word) | Q(note__icontains=word))
    return alerts


def listed(alerts: AlertQuerySet, state: str) -> AlertQuerySet:
    if state == Alert.State.CLEARED:
        return alerts.in_state(state).order_by("-cleared_at", "subject")
    return (alerts.uncleared() if state == "uncleared" else alerts.in_state(state)).most_pressing_first()


def acknowledge(actor: User, request: Acknowledgement) -> int:
    """How many were open. They stop asking for attention, and still clear themselves."""
    fields = {"acknowledged_at": timezone.now(), "acknowledged_by": actor.username, "note": request.note}
    return _change(actor, request, Alert.State.OPEN, "acknowledged", fields)


def reopen(actor: User, request: ChosenAlerts) -> int:
    """Takes back acknowledgements."""
    fields = {"acknowledged_at": None, "acknowledged_by": "", "note": ""}
    return _change(actor, request, Alert.State.ACKNOWLEDGED, "reopened", fields)


@transaction.atomic
def _change(actor: User, request: ChosenAlerts, state: Alert.State, action: str, fields: dict[str, Any]) -> int:
    require_somewhere(actor, Action.MANAGE_ALERTS)
    chosen = narrowed(actor, Action.MANAGE_ALERTS, _chosen(actor, request)).select_related(None).in_state(state)
    rows = list(chosen.select_for_update().order_by("id").values_list("id", "kind", "subject"))
    Alert.objects.filter(id__in=[alert_id for alert_id, _, _ in rows]).update(**fields)
    entries = [
        audit.entry(actor, action, "alert", alert_id, f"{Kind(kind).label}: {subject}. {fields['note']}".strip())
        for alert_id, kind, subject in rows
    ]
    AuditEvent.objects.bulk_create(entries)
    live.nudge_pages()
    return len(rows)


def _chosen(actor: User, request: ChosenAlerts) -> AlertQuerySet:
    if (request.ids is not None) == request.all:
        raise Refusal({"ids": "give either this or all"})
    alerts = search(actor, request.pool, request.kind, request.severity, request.q)
    if request.ids is None:
        return alerts
    if unknown := {*request.ids} - {*_visible(actor).filter(id__in=request.ids).values_list("id", flat=True)}:
        raise NotFound(f"There is no alert {min(unknown)}.")
    return alerts.filter(id__in=request.ids)
