"""A pool's waiting work, gathered by what it asks for."""

from typing import NamedTuple

from django.db.models import Count, F, Min, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce, Greatest, Least

from gridconsole.jobs import snapshot
from gridconsole.jobs.models import Claim, Job, TaskRange
from gridconsole.scheduler import model as scheduling

_UNLIMITED = 2**31 - 1
_ALIKE = (
    *("cpus", "memory_mb", "gpus", "gpus_optional", "gpu_model", "gpu_memory_mb", "nodes", "same", "resources"),
    *("requirements", "rank", "attributes", "time_limit_s", "rerunnable", "owner", "project", "queue", "priority"),
    *("disk_mb", "exclusive", "is_staged", "os", "image", "serves"),
)


class Backlog(NamedTuple):
    """Waiting jobs that ask for the same."""

    job: scheduling.Job  # The oldest.
    job_count: int
    tasks: int  # That could start at once, for all that their own limits say.


def waiting_jobs(pool_id: int) -> QuerySet[Job]:
    states = Job.State.QUEUED, Job.State.RUNNING
    return Job.objects.filter(pool=pool_id, finished_at=None, queued__gt=F("parked"), state__in=states)


def backlogs_of(pool_id: int, from_job: int, most: int) -> list[Backlog]:
    """A job's `queued` includes tasks that have been sent to a node, so its ranges are counted instead."""
    ranges = (
        TaskRange.objects.in_line().filter(job=OuterRef("id")).values("job").annotate(size=Sum(F("stop") - F("first")))
    )
    claims = Claim.objects.filter(job=OuterRef("id"), position=0).values("job").annotate(size=Count("id"))
    unsent, held = (Coalesce(Subquery(each.values("size")), 0) for each in (ranges, claims))
    tasks = Least(unsent, Greatest(Coalesce(F("max_running") - held, _UNLIMITED), 0))
    alike = waiting_jobs(pool_id).values(*_ALIKE).annotate(oldest=Min("id"), jobs=Count("id"), tasks=Sum(tasks))
    rows = list(alike.filter(oldest__gte=from_job).order_by("oldest").values_list("oldest", "jobs", "tasks")[:most])
    samples = Job.objects.for_matching().in_bulk([oldest for oldest, _, _ in rows])
    return [Backlog(snapshot.for_scheduler(samples[oldest]), *sizes) for oldest, *sizes in rows]
