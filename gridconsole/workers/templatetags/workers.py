from typing import Any

from django import template

from gridconsole.jobs.models import Job
from gridconsole.workers.activity import activity_of

register = template.Library()


@register.inclusion_tag("workers/panel.html", takes_context=True)
def workers_panel(context: template.RequestContext, job: Job) -> dict[str, Any]:
    activity = activity_of(job)
    peak = max(activity.history, default=0)
    heights = [round(100 * count / peak) for count in activity.history] if peak else []
    unlisted = activity.running - len(activity.workers)
    return {
        "request": context.request,
        "job": job,
        "activity": activity,
        "peak": peak,
        "heights": heights,
        "unlisted": max(0, unlisted),
    }


@register.filter
def call_rate(per_s: float) -> str:
    return f"{per_s:,.0f}" if per_s >= 10 or not per_s else f"{per_s:.1f}"
