"""What has happened to a job, from its own times and the audit trail."""

from datetime import datetime
from typing import NamedTuple

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.formats.quantities import format_duration_s
from gridconsole.jobs.models import Job
from gridconsole.pools.visibility import hidden_names

_MOST_EVENTS = 100


class Event(NamedTuple):
    at: datetime
    text: str


def timeline(job: Job, viewer: User | None = None) -> list[Event]:
    may_not_know = job.former_pools and viewer and viewer.id != job.owner_id
    is_discreet = may_not_know and not hidden_names(viewer).isdisjoint(job.former_pools)
    events = []
    for each in audit.about("job", job.id)[:_MOST_EVENTS]:
        detail = "" if is_discreet and each.action == "moved" else each.detail
        events.append(Event(each.at, f"{each.action.capitalize()} by {each.actor}" + (detail and f": {detail}")))
    if job.started_at:
        waited = format_duration_s(max(0, (job.started_at - job.submitted_at).total_seconds()))
        # Another scheduler's times are in whole seconds, by its own clock.
        events.append(Event(max(job.started_at, job.submitted_at), f"Started after waiting {waited}"))
    if job.finished_at:
        ran = "" if job.run_s is None else f" after {format_duration_s(job.run_s)}"
        events.append(
            Event(max(job.finished_at, job.submitted_at), ("Ended" if job.cancelled else job.state.capitalize()) + ran)
        )
    return sorted(events, key=lambda each: each.at)
