"""When holds, dependencies and start times let native jobs go."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from gridconsole.accounts.models import AuditEvent
from gridconsole.jobs import waits
from gridconsole.jobs.models import Dependency
from gridconsole.jobs.services import PAST_TENSE


def eligible_times(jobs: Sequence[Any]) -> dict[int, datetime | None]:
    """By job id. None where it is not stored, as for tasks that each waited for a task of their own."""
    ids, releases = [job.id for job in jobs], defaultdict(list)
    events = AuditEvent.objects.filter(kind="job", target__in=map(str, ids), action=PAST_TENSE["release"]).order_by()
    for target, at in events.values_list("target", "at"):
        releases[int(target)].append(at)
    awaited = waits.of_jobs(ids)
    return {job.id: _eligible(job, releases[job.id], awaited.get(job.id, [])) for job in jobs}


def _eligible(job: Any, releases: list[datetime], awaited: list[waits.Wait]) -> datetime | None:
    if not job.started_at:
        return None
    met = [at for at in map(_met_at, awaited) if at]
    if len(met) < len(awaited):
        return None
    times = [job.submitted_at, job.start_after, *(sorted(met)[:1] if job.after_any else met)]
    return max([*filter(None, times), *(at for at in releases if at <= job.started_at)])


def _met_at(wait: waits.Wait) -> datetime | None:
    if wait.is_for_tasks:
        return None
    return wait.upstream.started_at if wait.when == Dependency.Condition.STARTED else wait.upstream.finished_at
