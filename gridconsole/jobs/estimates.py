"""Each unfinished job's place in line and likely times, from a replay of its pool as the database has it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from django.contrib.humanize.templatetags.humanize import ordinal
from django.db.models import F, OuterRef, Q, Subquery, Sum

from gridconsole.formats.quantities import format_duration_s
from gridconsole.jobs import snapshot
from gridconsole.jobs.budget import within
from gridconsole.jobs.models import Attempt, Claim, Job, TaskRange
from gridconsole.policy import allocations
from gridconsole.policy.current import policy_in_force
from gridconsole.reuse import REST, Reused
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.forecast import Estimate, Forecast, forecast
from gridconsole.scheduler.ranges import Range, WaitingTasks
from gridconsole.scheduler.replay import Replay
from gridconsole.scheduler.survey import HasTime

MOST_JOBS = 10_000
MOST_CLAIMS = 50_000
_REPLAY_S = 0.5  # Of processor time.
_CHEAP_S = 0.1  # A forecast that costs more is reused, for many times as long as it took.
_REST_FOR_A_NEW_JOB = 2
_JOBS_OF_HISTORY = 2000
_ONE_LIST_S = 0.15  # After that, a list's other pools do with a forecast up to this old:
_OLDEST_S = 60.0
_HORIZON = datetime(2200, 1, 1, tzinfo=UTC).timestamp()  # A huge array's end may be past any date that can be written.
_NO_FORECAST = Forecast({}, 0, False)


@dataclass(frozen=True)
class Outlook:
    place: int | None = None
    line_length: int = 0
    starts_at: datetime | None = None
    finishes_at: datetime | None = None
    predicted_run_s: float | None = None
    is_rough: bool = False
    deadline_warning: str = ""

    @property
    def in_brief(self) -> str:
        """For a waiting job's row."""
        place = f"{ordinal(self.place)} in line" if self.place else ""
        wait_s = self.starts_at and self.starts_at.timestamp() - time.time()
        # A time that rests on a guess is given only on the job's page, which can say so.
        start = (
            f"likely to start in {format_duration_s(wait_s)}" if wait_s and wait_s >= 60 and not self.is_rough else ""
        )
        return ", ".join(filter(None, (place, start)))


def outlooks(jobs: list[Job]) -> dict[int, Outlook]:
    """By id. Nothing is foretold of a bridged job."""
    wanted = defaultdict(set)
    for job in (each for each in jobs if not (each.finished_at or each.account)):
        wanted[job.pool_id].add(job.id)
    stalest_first = sorted(wanted, key=lambda each: kept.made_at if (kept := reusable.kept(each)) else 0.0)
    has_time = within(_ONE_LIST_S)
    forecasts = {pool_id: _forecast_for(pool_id, wanted[pool_id], has_time) for pool_id in stalest_first}
    return {
        job.id: Outlook() if job.finished_at or job.account else _outlook(job, forecasts[job.pool_id]) for job in jobs
    }


def _outlook(job: Job, found: Forecast) -> Outlook:
    estimate = found.estimates.get(job.id, Estimate())
    times = estimate.starts_at, estimate.finishes_at
    starts_at, finishes_at = (datetime.fromtimestamp(each, UTC) if each and each < _HORIZON else None for each in times)
    is_overdue = job.deadline and job.deadline.timestamp() < time.time()
    warning = _deadline_warning(job, estimate, time.time()) if job.id in found.estimates or is_overdue else ""
    return Outlook(estimate.place, found.line_length, starts_at, finishes_at, estimate.run_s, found.is_rough, warning)


def _deadline_warning(job: Job, estimate: Estimate, now: float) -> str:
    if job.deadline is None:
        return ""
    deadline = job.deadline.timestamp()
    if deadline < now:
        return f"Its deadline passed {format_duration_s(now - deadline)} ago."
    if estimate.finishes_at and estimate.finishes_at > deadline:
        return f"It is likely to miss its deadline, by about {format_duration_s(estimate.finishes_at - deadline)}."
    if estimate.starts_at and estimate.starts_at > deadline:
        return "It is not likely to start before its deadline."
    if estimate.finishes_at is None:
        is_stuck = job.queued and estimate.starts_at is None
        cause = "no start is in sight" if is_stuck else "nothing says how long it will take"
        return f"Its deadline may be at risk: {cause}."
    return ""


def _forecast_for(pool_id: int, job_ids: set[int], has_time: HasTime) -> Forecast:
    kept = reusable.kept(pool_id)
    if not has_time():  # A live page soon asks again, and this pool's turn will come.
        return kept.result if kept and kept.age_s < _OLDEST_S else _NO_FORECAST
    if kept is None or kept.cost_s <= _CHEAP_S:
        return reusable(pool_id)
    rest = _REST_FOR_A_NEW_JOB if len(job_ids) == 1 and job_ids.isdisjoint(kept.result.estimates) else REST
    return reusable.up_to(rest * kept.cost_s, pool_id)


def _replayed(pool_id: int) -> Forecast:
    unfinished, claims = Job.objects.filter(pool=pool_id, finished_at=None), Claim.objects.filter(node__pool=pool_id)
    if unfinished.count() > MOST_JOBS or claims.count() > MOST_CLAIMS:
        return _NO_FORECAST
    now = time.time()
    nodes = snapshot.nodes_of(pool_id).for_scheduler()
    jobs = _jobs(pool_id)
    running = _running(list(claims.order_by("position")), jobs, nodes, now)
    policy = policy_in_force(pool_id, now)
    replay = Replay(nodes.values(), policy, now=now, has_time=within(_REPLAY_S))
    replay.scheduler.hold_projects(allocations.holding(now))
    for usage in allocations.recent_usage(pool_id, now, policy.half_life_s):
        replay.scheduler.charge(*usage)
    for ran in run_times(pool_id):
        replay.scheduler.task_ran(*ran)
    return forecast(replay, list(jobs.values()), running)


reusable = Reused(_replayed)


def _jobs(pool_id: int) -> dict[int, scheduling.Job]:
    ranges = TaskRange.objects.in_line().filter(job__pool=pool_id, job__finished_at=None).values_list("job")
    unsent = dict(ranges.annotate(tasks=Sum(F("stop") - F("first"))))
    jobs = {}
    for row in snapshot.to_match(Job.objects.filter(pool=pool_id, finished_at=None), "max_running", "state"):
        job = jobs[row.id] = snapshot.for_scheduler(row)
        job.tasks = WaitingTasks([Range(0, unsent[row.id])] if row.id in unsent else [])
        job.max_running, job.waiting_since = row.max_running, job.submitted_at
        job.paused = row.state in (Job.State.HELD, Job.State.CANCELLED)
    return jobs


def _running(
    rows: list[Claim], jobs: dict[int, scheduling.Job], nodes: dict[int, scheduling.Node], now: float
) -> list[scheduling.Claim]:
    gangs = defaultdict[int, list[scheduling.Claim]](list)
    for row in rows:
        if (job := jobs.get(row.job_id)) and (node := nodes.get(row.node_id)):
            claim = row.for_scheduler(job, node)
            job.waiting_since = max(job.waiting_since, min(now, claim.since))
            gangs[row.lead_id or row.id].append(claim)
    for gang in gangs.values():
        scheduling.join(gang)
    return [claim for gang in gangs.values() for claim in gang]


def run_times(pool_id: int) -> Iterator[tuple[int, int, float]]:
    """The arguments of `Scheduler.task_ran`, for the pool's latest jobs, oldest first."""
    last = Attempt.objects.filter(job=OuterRef("id"), state=Attempt.State.COMPLETED).order_by("-task_index")
    latest = Job.objects.filter(Q(completed__gt=0) | Q(task_count=1, failed=1), pool=pool_id).order_by("-id")
    rows = latest.annotate(began=Subquery(last.values("started_at")[:1]), ended=Subquery(last.values("ended_at")[:1]))
    ran = [
        (end, owner_id, job_id, start)
        for owner_id, job_id, began, ended, started_at, finished_at in rows.values_list(
            "owner_id", "id", "began", "ended", "started_at", "finished_at"
        )[:_JOBS_OF_HISTORY]
        if (start := began or started_at) and (end := ended or finished_at)
    ]
    return ((owner_id, job_id, (end - start).total_seconds()) for end, owner_id, job_id, start in sorted(ran))
