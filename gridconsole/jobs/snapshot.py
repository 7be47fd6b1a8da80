"""A pool as the database has it, in the scheduler's terms."""

import functools
import time
from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum

from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.formats.images import runtimes_for
from gridconsole.jobs.models import Claim, Job
from gridconsole.policy.current import policy_in_force
from gridconsole.pools.models import Node, NodeQuerySet, Pool
from gridconsole.reuse import Reused
from gridconsole.rows import at_once, only
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.limits import Use
from gridconsole.scheduler.power import PowerBudget
from gridconsole.scheduler.preview import Cohort
from gridconsole.scheduler.survey import Survey

_MANY_SLOTS = 100
_RECENT_JOBS = 1000
_MOST_COHORTS = 5000
_SAMPLED_NODES = 20
_NOTHING_ASKED = scheduling.Request()

_AMOUNTS = ("cpus", "memory_mb", "disk_mb", "exclusive", "gpus", "gpus_optional", "gpu_model", "gpu_memory_mb")
_ASKED = (*_AMOUNTS, "requirements", "rank", "is_staged", "os", "image", "serves")
_TERMS = ("attributes", "time_limit_s", "rerunnable", "queue", "nodes", "same", "resources")
ALIKE = (*_ASKED, *_TERMS, "owner_id", "project_id")
_FOR_SCHEDULER = (*_ASKED, *_TERMS, "owner", "account", "project", "avoids", "priority", "submitted_at")
_ADDED_UP = ("cpus", "memory_mb", "job__disk_mb")
_HELD = ("node_id", "cpus", "memory_mb", "since", "gpu_uuids", "slot", "borrowed", "borrowed_gpus", "eviction")
_OF_A_CLAIM = (*_HELD, "job__rerunnable", "job__owner__username", "job__project__name", "job__disk_mb")


def request_of(job: Any, owner: User, project: str | None) -> scheduling.Request:
    return scheduling.Request(
        job.cpus,
        job.memory_mb,
        job.gpus,
        bool(job.gpus_optional),
        job.gpu_model,
        job.gpu_memory_mb,
        job.requirements,
        job.rank,
        tuple(job.attributes.items()),
        job.time_limit_s,
        bool(job.rerunnable),
        owner.username,
        project,
        allowed(owner, Action.RUN_AS_CONSOLE),
        job.queue,
        job.nodes,
        job.same,
        tuple(sorted(job.resources.items())),
        job.disk_mb,
        bool(job.exclusive),
        bool(job.is_staged),
        tuple(job.avoids),
        job.os,
        runtimes_for(job.image),
        bool(job.serves),
    )


def for_scheduler(job: Job) -> scheduling.Job:
    owner = job.owner or User(id=0, username=job.account)
    request = request_of(job, owner, job.project.name if job.project else None)
    submitted_at = job.submitted_at.timestamp()
    return scheduling.Job(job.id, owner.id, request, priority=job.priority, submitted_at=submitted_at)


def to_match(jobs: QuerySet[Job], *more: str) -> list[Job]:
    """Thousands, in order of id, with only what `for_scheduler` reads and those fields more."""
    found = only(jobs, *_FOR_SCHEDULER, *more)
    owners = User.objects.in_bulk({job.owner_id for job in found if job.owner_id})
    projects = Project.objects.in_bulk({job.project_id for job in found if job.project_id})
    for job in found:
        job._state.fields_cache = {"owner": owners.get(job.owner_id), "project": projects.get(job.project_id)}
    return found


def nodes_of(pool_id: int) -> NodeQuerySet:
    return Node.objects.filter(pool=pool_id, credential_digest__isnull=False, cpus__gt=0, monitor_only=False)


def _survey(pool_id: int) -> Survey:
    survey = survey_of_nodes(pool_id, nodes_of(pool_id))
    _count_against_limits(pool_id, survey)
    return survey


survey_of = Reused(_survey, lambda survey: len(survey.slots) > _MANY_SLOTS)


def _sample(pool_id: int) -> Survey | None:
    """One node of each of a large pool's biggest sizes. Most jobs suit one, which shows that they can run."""
    nodes = nodes_of(pool_id)
    if nodes.count() <= _MANY_SLOTS:
        return None
    sizes = nodes.accepting().values("cpus", "gpus", "system").annotate(first=Min("id")).order_by("-gpus", "-cpus")
    survey = survey_of_nodes(pool_id, nodes.filter(id__in=[each["first"] for each in sizes[:_SAMPLED_NODES]]))
    survey.has_gpus = survey.has_gpus or nodes.filter(gpus__gt=0).exists()
    _count_against_limits(pool_id, survey)
    return None if any(group.slots for group in survey.policy.groups) else survey  # Those differ from node to node.


sample_of = Reused(_sample)


def _count_against_limits(pool_id: int, survey: Survey) -> None:
    if budget_w := Pool.objects.filter(id=pool_id).values_list("power_budget_w", flat=True).first():
        drawn_w = Node.objects.filter(pool=pool_id, online=True).aggregate(total=Sum("power_w", default=0.0))["total"]
        survey.limits.power = PowerBudget(budget_w, drawn_w)
    if not survey.limits.counts_anything:
        return
    who = "job__owner__username", "job__project__name", "job__queue", "job__resources"
    held = Claim.objects.filter(node__pool=pool_id).values_list(*who)
    totals = held.annotate(tasks=Count("id", filter=Q(position=0)), c=Sum("cpus"), m=Sum("memory_mb"), g=Sum("gpus"))
    for owner, project, queue, resources, tasks, *use in totals:
        request = scheduling.Request(owner_name=owner, project=project, queue=queue, resources=tuple(resources.items()))
        survey.limits.count(request, tasks, Use(*use))


def survey_of_nodes(pool_id: int, rows: NodeQuerySet) -> Survey:
    now, nodes = time.time(), rows.for_scheduler()
    policy = policy_in_force(pool_id, now)
    for claim in _claims(rows, nodes, any(group.owner for group in policy.groups)):
        claim.node.claims[claim] = None
        claim.node.load.add(claim)
    return Survey(nodes.values(), policy, now)


@functools.lru_cache(maxsize=1000)
def _holder(disk_mb: int | None, project: str | None = None, rerunnable: bool = True) -> scheduling.Job:
    return scheduling.Job(0, 0, scheduling.Request(project=project, rerunnable=bool(rerunnable), disk_mb=disk_mb))


def _claims(rows: QuerySet[Node], nodes: dict[int, scheduling.Node], has_owners: bool) -> Iterator[scheduling.Claim]:
    """A pool may hold very many, so they are added up, except on nodes with GPUs, where each might be evicted."""
    claims = Claim.objects.filter(node__in=rows.values("id"))
    who = ("job__project__name", "job__rerunnable") if has_owners else ()  # That tells guests from hosts.
    totals = claims.filter(node__gpus=0).values_list("node_id", "slot", *who)
    for node_id, slot, *asked, cpus, memory_mb, disk_mb in at_once(totals.annotate(*(Sum(name) for name in _ADDED_UP))):
        if node := nodes.get(node_id):
            holder = _holder(disk_mb, *asked)
            yield scheduling.Claim(holder, node, cpus, memory_mb, 0.0, slot=slot, asked=_NOTHING_ASKED)
    with_gpus = any(node.gpus for node in nodes.values())
    for row in claims.filter(node__gpus__gt=0).values_list(*_OF_A_CLAIM, named=True) if with_gpus else ():
        if node := nodes.get(row.node_id):
            names = {"owner_name": row.job__owner__username, "project": row.job__project__name}
            holder = scheduling.Job(
                0, 0, scheduling.Request(rerunnable=row.job__rerunnable, disk_mb=row.job__disk_mb, **names)
            )
            held = row.cpus, row.memory_mb, row.since.timestamp(), tuple(filter(None, row.gpu_uuids.split(",")))
            yield scheduling.Claim(holder, node, *held, row.slot, row.borrowed, row.borrowed_gpus, row.eviction)


def waiting_in(pool_id: int) -> QuerySet[Job]:
    return Job.objects.filter(pool=pool_id, finished_at=None, queued__gt=0)


def waiting_jobs(pool_id: int) -> list[Cohort]:
    """The oldest cohorts, if there are very many."""
    alike = waiting_in(pool_id).values(*ALIKE).annotate(first=Min("id"), last=Max("id"), size=Count("id"))
    rows = list(alike.order_by("first").values_list("first", "last", "size")[:_MOST_COHORTS])
    samples = Job.objects.for_matching().in_bulk([first for first, _, _ in rows])
    return [Cohort(for_scheduler(samples[first]), sorted({first, last}), size) for first, last, size in rows]


def recent_jobs(pool_id: int) -> list[scheduling.Job]:
    newest = Job.objects.filter(pool=pool_id).order_by("-id")[:_RECENT_JOBS]
    return [for_scheduler(job) for job in reversed(to_match(newest))]


def job_attribute_names(pool_id: int) -> set[str]:
    """The custom ones of unfinished and recent jobs."""
    jobs = Job.objects.filter(pool=pool_id).values_list("attributes", flat=True)
    unfinished = jobs.filter(finished_at=None).order_by().distinct()[:_MOST_COHORTS]
    return set().union(*unfinished, *jobs.order_by("-id")[:_RECENT_JOBS])
