"""A pool's figures now, and their recent past."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.jobs.models import Claim, Job
from gridconsole.pools.models import Pool
from gridconsole.reports.models import PoolSample

SPAN = timedelta(hours=1)


@dataclass(frozen=True)
class Figures:
    """Capacity and allocation count only the nodes that are online."""

    nodes: int
    nodes_online: int
    cpus: int
    allocated_cpus: int
    memory_mb: int
    allocated_memory_mb: int
    gpus: int
    allocated_gpus: int
    running_tasks: int
    queued_tasks: int
    held_tasks: int


def figures(pool: Pool) -> Figures:
    online, held = Q(online=True), Q(state=Job.State.HELD)
    return Figures(
        **pool.nodes.filter(credential_digest__isnull=False).aggregate(
            nodes=Count("id"),
            nodes_online=Count("id", filter=online),
            cpus=Sum("cpus", filter=online, default=0),
            memory_mb=Sum("memory_mb", filter=online, default=0),
            gpus=Sum("gpus", filter=online, default=0),
        ),
        **Claim.objects.filter(node__pool=pool, node__online=True).aggregate(
            allocated_cpus=Sum("cpus", default=0),
            allocated_memory_mb=Sum("memory_mb", default=0),
            allocated_gpus=Sum("gpus", default=0),
        ),
        **pool.jobs.filter(finished_at=None).aggregate(
            running_tasks=Sum("running", default=0),
            queued_tasks=Sum("queued", filter=~held, default=0),
            held_tasks=Sum("queued", filter=held, default=0),
        ),
    )


def take_samples(now: datetime) -> None:
    at = datetime.fromtimestamp(now.timestamp() // SAMPLE_EVERY_S * SAMPLE_EVERY_S, UTC)
    kept = {field.name for field in PoolSample._meta.fields}
    samples = [
        PoolSample(pool=pool, at=at, **{name: value for name, value in asdict(figures(pool)).items() if name in kept})
        for pool in Pool.objects.all()
    ]
    PoolSample.objects.bulk_create(samples, ignore_conflicts=True)


def recent_samples(pool: Pool) -> QuerySet[PoolSample]:
    return pool.samples.filter(at__gte=timezone.now() - SPAN)


def remove_old_samples(now: datetime) -> None:
    PoolSample.objects.filter(at__lt=now - SPAN).delete()
