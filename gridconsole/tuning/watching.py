"""Real waits, from the live tables. The ledger has only finished jobs, so it would miss those that starve."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q

from gridconsole.accounts.models import AuditEvent
from gridconsole.formats.limits import OUT_OF_TIME
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Attempt, Dependency, Job
from gridconsole.jobs.services import PAST_TENSE
from gridconsole.pools.models import Pool

LEAST_JOBS = 20
_NOTICEABLE_S = 1.0
_NOTICEABLE_LONGEST_S = 600.0


class Waits(NamedTuple):
    """Of the jobs that were in line at some time in a period. Only waiting that fell within the period counts."""

    jobs: int
    mean_wait_s: float
    max_wait_s: float
    still_waiting: int
    timed_out: int


def measure(pool: Pool, since: datetime, until: datetime, compared: tuple[datetime, datetime]) -> Waits:
    """An array counts once, until its first task starts. Jobs that are or were held, or depend on others, are left out.

    So are those that waited all through `compared`, the period before the trial: one job that can never run would be
    the longest wait and most of the mean on both sides, and so hide what the change did.
    """
    lively = Job.objects.filter(Q(finished_at=None) | Q(finished_at__gte=since), pool=pool, submitted_at__lte=until)
    in_line = (
        lively.filter(Q(started_at=None) | Q(started_at__gte=since), Q(start_after=None) | Q(start_after__lte=until))
        .filter(~Exists(Dependency.objects.filter(job=OuterRef("id"))))
        .exclude(Q(state=Job.State.HELD) | Q(started_at=None, finished_at=None, parked__gte=F("queued")))
    )
    times = in_line.order_by().values_list("id", "submitted_at", "start_after", "moved_at", "started_at", "finished_at")
    releases = AuditEvent.objects.filter(kind="job", action=PAST_TENSE["release"], at__gte=since)
    released = set(releases.order_by().values_list("target", flat=True))
    waits, still_waiting = [], 0
    for job_id, submitted, not_before, moved, started, finished in times.iterator():
        came = max(submitted, not_before or submitted, moved or submitted)
        left = started or finished  # One that was cancelled in line waited until then.
        if str(job_id) in released or (came <= compared[0] and (left is None or left >= compared[1])):
            continue
        waits.append(max(0.0, (min(left or until, until) - max(came, since)).total_seconds()))
        still_waiting += left is None or left > until
    failed = Attempt.objects.filter(job=OuterRef("id"), state=Attempt.State.FAILED, ended_at__range=(since, until))
    killed = failed.filter(reason__startswith=OUT_OF_TIME)
    timed_out = lively.filter(Exists(killed)).count()
    return Waits(len(waits), sum(waits) / (len(waits) or 1), max(waits, default=0.0), still_waiting, timed_out)


def worsening(before: Waits, after: Waits, tolerance_percent: int, *, is_final: bool, shortens_time: bool) -> str:
    """Empty if there is none. Before the end, it is only what the usual number of jobs could no longer make good."""
    jobs = after.jobs if is_final else max(before.jobs, after.jobs)
    mean_s, factor = after.mean_wait_s * after.jobs / (jobs or 1), 1 + tolerance_percent / 100
    if mean_s > max(factor * before.mean_wait_s, before.mean_wait_s + _NOTICEABLE_S):
        return f"the mean wait rose {_from_to(before.mean_wait_s, after.mean_wait_s)}"
    if after.max_wait_s > max(2 * factor * before.max_wait_s, before.max_wait_s + _NOTICEABLE_LONGEST_S):
        return f"the longest wait rose {_from_to(before.max_wait_s, after.max_wait_s)}"
    if shortens_time and after.timed_out / (jobs or 1) > factor * before.timed_out / before.jobs + 0.01:
        return f"{counted(after.timed_out, 'job')} ran out of time, against {before.timed_out:,} before"
    return ""


def comparison(before: Waits, after: Waits) -> str:
    return f"The mean wait went {_from_to(before.mean_wait_s, after.mean_wait_s)}, over {counted(after.jobs, 'job')}."


def _from_to(before_s: float, after_s: float) -> str:
    return f"from {format_duration_s(before_s)} to {format_duration_s(after_s)}"
