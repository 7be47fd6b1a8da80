"""Queues in which work waits that could run, and yet nothing starts."""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.db.models import Exists, F, Min, OuterRef, Q
from django.urls import reverse

from gridconsole.alerts import timing
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.elastic.power import power_of
from gridconsole.jobs.advice import explain_jobs
from gridconsole.jobs.models import Attempt, Claim, Job
from gridconsole.pools.models import Pool
from gridconsole.scheduler.causes import CONSOLE_ONLY
from gridconsole.scheduler.findings import Explanation

_MOST_JOBS_EXPLAINED = 50
_ALIKE = ("queue", "owner_id", "project_id", "cpus", "gpus", "nodes")


def queues_stalled(now: datetime, unheard_pools: Collection[int | None]) -> Findings:
    """Where the controller is down, its own alert says so."""
    since = now - timing.ROUNDS_PER_SLOW_CHECK * timing.between_rounds()
    troubles = [each for pool in Pool.objects.all() if pool.id not in unheard_pools for each in _in_pool(pool, since)]
    return Findings(Kind.QUEUE_STALLED, troubles, unheard_pools)


def _in_pool(pool: Pool, since: datetime) -> Iterator[Trouble]:
    if not (jobs := _waiting_in_still_queues(pool, since)):
        return
    is_busy, is_over_budget = Claim.objects.filter(node__pool=pool).exists(), power_of(pool).at_budget
    if is_busy and is_over_budget:
        return
    answers, stalled = explain_jobs(jobs), set()
    # Room may rightly stay empty while what a limit allows is being saved up for another job.
    room_counts = not (is_busy and any(map(_is_at_a_limit, answers.values())))
    for job in jobs:
        why = answers[job.id]
        if _is_at_a_limit(why):
            could_run = is_over_budget and bool(why.suited)  # With nothing running, no power will ever be freed.
        else:
            could_run = _lacks_working_nodes(why) or (room_counts and why.has_room)
        if job.queue in stalled or not could_run:
            continue
        stalled.add(job.queue)
        where = f"queue {job.queue} of pool {pool}" if job.queue else f"pool {pool}"
        text = f"Nothing is starting in {where}. Job {job.id} is waiting. {why.public_summary}"
        yield Trouble(f"{pool}/{job.queue}".removesuffix("/"), text, reverse("job", args=[job.id]), pool.id)


def _waiting_in_still_queues(pool: Pool, since: datetime) -> list[Job]:
    """The oldest of each kind, so that one user's many jobs cannot hide everyone else's."""
    in_line = Q(state=Job.State.QUEUED, queued__gt=F("parked"))
    if not (queues := set(pool.jobs.to_tally().filter(in_line).order_by().values_list("queue", flat=True).distinct())):
        return []
    claims = Claim.objects.filter(node__pool=pool).values("id")
    started = Attempt.objects.filter(claim_id__isnull=False, claim_id__in=claims, started_at__gte=since)
    came_and_went = Job.objects.filter(finished_at__gte=since, started_at__gte=since, pool=pool)
    moving = {
        *started.values_list("job__queue", flat=True).distinct(),
        *came_and_went.order_by().values_list("queue", flat=True).distinct(),
    }
    holds_a_claim = Exists(Claim.objects.filter(job=OuterRef("id")))
    waiting = pool.jobs.filter(in_line, ~holds_a_claim, finished_at=None, submitted_at__lt=since)
    firsts = waiting.filter(queue__in=queues - moving).values(*_ALIKE).annotate(first=Min("id")).order_by("first")
    ids = list(firsts.values_list("first", flat=True)[:_MOST_JOBS_EXPLAINED])
    return list(Job.objects.for_matching().filter(id__in=ids).order_by("id"))


def _is_at_a_limit(why: Explanation) -> bool:
    return any(reason.kind == "limit" for reason in why.reasons)


def _lacks_working_nodes(why: Explanation) -> bool:
    """Some nodes would suit it, but each is offline or takes no work."""
    return not why.suited and any(each.kind == "node" and each.text != CONSOLE_ONLY.text for each in why.reasons)
