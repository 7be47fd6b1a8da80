"""Rows that a controller has set aside."""

from datetime import datetime, timedelta

from django.urls import reverse

from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node, SetAside

_DROPPED_SHOWS_FOR = timedelta(days=1)
_WHAT_NEXT = {
    SetAside.Kind.JOB: "It is held, and its running tasks go on. Release it to try again.",
    SetAside.Kind.NODE: "It is drained and goes unheard. Resume it to try again.",
    SetAside.Kind.INTENT: "It was not carried out. The audit trail has it.",
    SetAside.Kind.POLICY: "Nothing new starts until the policy or a booking is changed.",
}


def rows_set_aside(now: datetime) -> Findings:
    rows = SetAside.objects.exclude(kind=SetAside.Kind.INTENT, at__lt=now - _DROPPED_SHOWS_FOR)
    jobs = SetAside.objects.filter(kind=SetAside.Kind.JOB).values("row_id")
    cancelled = Job.objects.filter(id__in=jobs, state=Job.State.CANCELLED).values("id")
    rows = rows.exclude(kind=SetAside.Kind.JOB, row_id__in=cancelled)
    return Findings(Kind.SET_ASIDE, [_trouble(each) for each in rows.select_related("pool")])


def _trouble(row: SetAside) -> Trouble:
    text = f"The controller of pool {row.pool} failed twice on {row.subject} ({row.error}), and has set it aside."
    advice = f"{_WHAT_NEXT[SetAside.Kind(row.kind)]} The control worker's log has the cause."
    path = reverse("job", args=[row.job_id]) if row.job_id else reverse("pools")
    if row.kind == SetAside.Kind.NODE and (name := Node.objects.filter(id=row.row_id).values_list("name").first()):
        path = reverse("node", args=name)
    return Trouble(f"{row.pool}: {row.kind} {row.row_id}", f"{text} {advice}", path, row.pool_id)
