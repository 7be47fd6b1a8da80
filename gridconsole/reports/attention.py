"""What in a pool needs someone to act, most pressing first."""

from collections.abc import Iterator
from datetime import UTC, timedelta
from typing import NamedTuple

from django.db.models import Count, Exists, OuterRef, Prefetch
from django.urls import reverse
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted
from gridconsole.accounts.projects import projects_for
from gridconsole.alerts.digest import BRIEF, grouped
from gridconsole.alerts.kinds import Kind, Severity
from gridconsole.alerts.models import Alert
from gridconsole.formats.text import counted
from gridconsole.jobs.advice import explain_jobs
from gridconsole.jobs.models import Job
from gridconsole.policy.maintenance import announcement, windows_ahead
from gridconsole.policy.models import BookedPart
from gridconsole.pools.models import JoinRequest, Lease, Node, Pool

OLDEST_JOBS_EXPLAINED = 10
_RECENT = timedelta(days=1)
_NOTICE = timedelta(days=14)
_MOST_OF_A_KIND = 5
_LONGEST_RANGE = 120


class Concern(NamedTuple):
    text: str
    url: str
    is_urgent: bool


def concerns(user: User, pool: Pool, explained: int = OLDEST_JOBS_EXPLAINED) -> list[Concern]:
    """What an alert says is not said again, nor at all once someone has acknowledged it."""
    return [
        *_about_alerts(pool),
        *_about_the_pool(user, pool),
        *_about_jobs(user, pool, explained),
        *_about_maintenance(pool),
    ]


def across_pools(user: User) -> list[Concern]:
    """What spans pools: alerts about the console itself, then allocations."""
    return [*_about_alerts(None), *_about_projects(user)]


def _about_alerts(pool: Pool | None) -> Iterator[Concern]:
    for group in grouped(Alert.objects.in_state(Alert.State.OPEN).filter(pool=pool).values_list(*BRIEF, named=True)):
        is_urgent = group.kind.severity == Severity.CRITICAL
        if len(group.alerts) == 1:
            yield Concern(group.alerts[0].text, group.path(pool), is_urgent)
        else:
            yield Concern(f"{group.heading}: {group.names(_LONGEST_RANGE)}", group.path(pool), is_urgent)


def _about_projects(user: User) -> list[Concern]:
    """An allocation that has ended, or is yet to start, matters only while jobs wait for it."""
    today, found = timezone.localdate(timezone=UTC), []
    waiting = Job.objects.filter(project=OuterRef("id"), finished_at=None, queued__gt=0)
    projects = projects_for(user).prefetch_related(None).exclude(allocation_units=None)
    for project in projects.annotate(has_waiting=Exists(waiting)):
        if not (allocation := project.allocation) or not (notice := allocation.notice(today)):
            continue
        if project.has_waiting or allocation.state(today) not in ("upcoming", "ended"):
            is_urgent = project.has_waiting and allocation.holds_work(today)
            text = f"{notice} Its jobs are waiting." if is_urgent else notice
            found.append(Concern(text, reverse("project", args=[project.name]), is_urgent))
    found.sort(key=lambda concern: not concern.is_urgent)
    if rest := found[_MOST_OF_A_KIND:]:
        text = f"{counted(len(rest), 'more project')} at or near the end of an allocation"
        found[_MOST_OF_A_KIND:] = [Concern(text, reverse("projects"), rest[0].is_urgent)]
    return found


def _about_maintenance(pool: Pool) -> Iterator[Concern]:
    windows = windows_ahead([pool]).filter(starts_at__lt=timezone.now() + _NOTICE)
    named_nodes = Prefetch("parts", BookedPart.objects.filter(booking__whole_pool=False).select_related("node"))
    for window in windows.prefetch_related(named_nodes)[:_MOST_OF_A_KIND]:
        first_day = max(window.starts_at - _RECENT, timezone.now()).date()
        query = {"pool": pool.name, "from": first_day.isoformat()}
        yield Concern(announcement(window), reverse("bookings", query=query, fragment=f"booking-{window.id}"), False)


def _about_the_pool(user: User, pool: Pool) -> Iterator[Concern]:
    nodes_url = reverse("nodes", query={"pool": pool.name})
    if pool.outside and pool.outside.freshness().as_of is None:
        yield Concern(f"Nothing has been heard of {pool.outside.name} yet.", reverse("bridge", args=[pool.name]), True)
        return
    alerts = Alert.objects.uncleared().filter(pool=pool)
    has_controller = Lease.objects.held().filter(pool=pool).exists()
    if not (has_controller or pool.is_bridged) and not alerts.filter(kind=Kind.CONTROLLER_DOWN).exists():
        text = "No controller is running for this pool, so nothing new starts. Jobs can still be submitted."
        yield Concern(text, reverse("pools"), True)
    nodes = pool.nodes.filter(credential_digest__isnull=False)
    by_state = {tuple(state): count for *state, count in nodes.values_list("online", "draining").annotate(Count("id"))}
    if not by_state:
        yield Concern("This pool has no nodes yet.", nodes_url, True)
    if not all(online for online, _ in by_state):
        lost = alerts.filter(kind=Kind.NODE_LOST).values("node")
        if offline := nodes.filter(online=False, stopped=False).exclude(name__in=lost).count():
            yield Concern(f"{counted(offline, 'node')} offline", f"{nodes_url}&state={Node.State.OFFLINE}", True)
    if not allowed(user, Action.MANAGE_NODES, pool_id=pool.id):
        return
    if asking := JoinRequest.objects.filter(node__pool=pool, denied=False).count():
        yield Concern(f"{counted(asking, 'machine')} asking to take over a node's name", nodes_url, True)
    if drained := by_state.get((True, True)):
        yield Concern(f"{counted(drained, 'node')} taking no new work until resumed", nodes_url, False)


def _about_jobs(user: User, pool: Pool, explained: int) -> Iterator[Concern]:
    jobs = pool.jobs.filter(permitted(user, Action.MANAGE_JOB, pool_field="pool"))
    jobs_url = reverse(
        "jobs",
        query={"pool": pool.name, "scope": "all" if allowed(user, Action.MANAGE_JOB, pool_id=pool.id) else "mine"},
    )
    unfinished = jobs.filter(finished_at=None)  # They have an index, and the pool's history is long.
    oldest = unfinished.filter(state=Job.State.QUEUED).order_by("id").values_list("id", flat=True)
    ids = list(oldest[:explained])
    if ids:
        yield from _about_stuck_jobs(pool, ids)
    if failed := jobs.filter(state=Job.State.FAILED, finished_at__gt=timezone.now() - _RECENT).count():
        yield Concern(f"{counted(failed, 'job')} failed in the last day", f"{jobs_url}&state=failed", False)
    if held := jobs.to_tally().filter(state=Job.State.HELD).count():
        yield Concern(f"{counted(held, 'job')} held until released", f"{jobs_url}&state=held", False)


def _about_stuck_jobs(pool: Pool, ids: list[int]) -> Iterator[Concern]:
    stalls = list(Alert.objects.uncleared().filter(pool=pool, kind=Kind.QUEUE_STALLED))
    for job_id, why in explain_jobs(list(Job.objects.for_matching().filter(id__in=ids).order_by("id"))).items():
        if why.needs_action and why.node_count and not any(why.public_summary in each.text for each in stalls):
            yield Concern(f"Job {job_id} cannot start. {why.summary}", reverse("job", args=[job_id]), True)
