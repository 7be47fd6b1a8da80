"""Counting starts, completions and failures exactly once.

A job's own counts only grow, so what is new is their excess over its `CountedJob`. That costs the same however many
tasks ended, and does not depend on when their results arrived.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, Exists, F, Func, IntegerField, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast

from gridconsole.jobs.models import Attempt, Claim, Job
from gridconsole.pools.models import Pool
from gridconsole.reports.latency import bin_of
from gridconsole.reports.models import CountedJob
from gridconsole.rows import at_once, parsed_time

SETTLING = timedelta(minutes=2)  # Far longer than a controller can take between reading its clock and committing.
JOBS_PER_PASS = 5000  # The rest wait for the next, so that the write lock is held only briefly.
_REMEMBER = f"""
    INSERT INTO {CountedJob._meta.db_table} (job_id, has_started, completed, failed) VALUES {{}} ON CONFLICT (job_id)
    DO UPDATE SET has_started = excluded.has_started, completed = excluded.completed, failed = excluded.failed
"""
_ROWS_PER_STATEMENT = 1000


class Counts(NamedTuple):
    has_started: bool = False
    completed: int = 0
    failed: int = 0


class Change(NamedTuple):
    job_id: int
    pool_id: int
    submitted_at: datetime
    started_at: datetime | None
    counts: Counts
    counted: Counts | None

    @classmethod
    def read(cls, job_id: int, pool_id: int, submitted: str, started: str | None, *counts: Any) -> "Change":
        counted = None if counts[-1] is None else Counts(*counts[2:])
        started_at = parsed_time(started) if started else None
        return cls(job_id, pool_id, parsed_time(submitted), started_at, Counts(bool(started), *counts[:2]), counted)


@dataclass
class Outcomes:
    completed: int = 0
    failed: int = 0
    latencies: Counter[str] = field(default_factory=Counter)


@dataclass
class News:
    horizon: datetime  # As it will be once this is remembered.
    by_pool: defaultdict[int, Outcomes] = field(default_factory=lambda: defaultdict(Outcomes))
    counts: list[tuple[int, bool, int, int]] = field(default_factory=list)

    def remember(self) -> None:
        """In the transaction that stores it."""
        with connection.cursor() as cursor:
            for start in range(0, len(self.counts), _ROWS_PER_STATEMENT):
                rows = self.counts[start : start + _ROWS_PER_STATEMENT]
                values = ", ".join(["(%s, %s, %s, %s)"] * len(rows))
                cursor.execute(_REMEMBER.format(values), [value for row in rows for value in row])
        long_over = Job.objects.filter(id=OuterRef("job_id"), finished_at__lt=self.horizon)
        CountedJob.objects.filter(Exists(long_over)).delete()


def news_since(horizon: datetime, now: datetime) -> News:
    changes = _changes(horizon)
    news = News(horizon if len(changes) >= JOBS_PER_PASS else now - SETTLING)
    old = [each.job_id for each in changes if not each.counted and each.started_at and each.started_at < horizon]
    earlier = _before(horizon, old)
    for change in changes:
        had, outcomes = change.counted or earlier.get(change.job_id, Counts()), news.by_pool[change.pool_id]
        outcomes.completed += change.counts.completed - had.completed
        outcomes.failed += change.counts.failed - had.failed
        if change.started_at and not had.has_started:
            outcomes.latencies[bin_of((change.started_at - change.submitted_at).total_seconds())] += 1
        news.counts.append((change.job_id, *change.counts))
    return news


def _changes(horizon: datetime) -> list[Change]:
    # A job's `failed` falls when it is retried, but its failed attempts stay.
    failures = Attempt.objects.filter(job=OuterRef("id"), state=Attempt.State.FAILED)
    failures_counted = failures.values(count=Func("job", function="COUNT", output_field=IntegerField()))
    has_news = (
        Q(counted=None)
        | Q(counted__has_started=False, started_at__isnull=False)
        | Q(completed__gt=F("counted__completed"))
        | Q(failures__gt=F("counted__failed"))
    )
    # One that holds a claim gets its row at once, since news of its start may be delayed past the horizon.
    started = Job.objects.to_tally().filter(pool__in=Pool.objects.all(), started_at__isnull=False).order_by()
    under_way = Job.objects.filter(id__in=started.values("id").union(Claim.objects.values("job_id")))
    times = Cast("submitted_at", TextField()), Cast("started_at", TextField())
    counted = "counted__has_started", "counted__completed", "counted__failed"

    def among(jobs: QuerySet[Job]) -> list[list[Any]]:
        changed = jobs.annotate(failures=Subquery(failures_counted)).filter(has_news).order_by()
        return at_once(changed.values_list("id", "pool_id", *times, "completed", "failures", *counted)[:JOBS_PER_PASS])

    # A job that finishes between the two queries is in both, and the later row stands.
    rows = among(under_way)
    rows += among(Job.objects.filter(finished_at__gte=horizon))
    return list({row[0]: Change.read(*row) for row in rows}.values())


def _before(horizon: datetime, job_ids: list[int]) -> dict[int, Counts]:
    """For jobs that are older than sampling is, or were retried long after they finished."""
    found = dict.fromkeys(job_ids, Counts(True))
    if job_ids:
        ended = Attempt.objects.filter(job__in=job_ids, ended_at__lt=horizon).values_list("job_id")
        counts = {state: Count("id", filter=Q(state=state)) for state in ("completed", "failed")}
        found |= {job_id: Counts(True, *rest) for job_id, *rest in at_once(ended.annotate(**counts))}
    return found
