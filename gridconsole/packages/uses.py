"""Where versions are in use: by which jobs, and on which nodes."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import Count, F, OuterRef, Subquery

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, permitted
from gridconsole.jobs.models import Attempt, Job, JobQuerySet
from gridconsole.packages.models import Package, Version
from gridconsole.pools.models import Node, NodeQuerySet
from gridconsole.protocol import cache_key


def jobs_using(package: Package, digests: Iterable[str] | None = None) -> JobQuerySet:
    wanted = package.versions.values_list("digest", flat=True) if digests is None else list(digests)
    # The digest finds them by an index, and the name leaves out those that have the same bytes as something else.
    return Job.objects.filter(blobs__blob__in=wanted, staging__packages__icontains=f'"{package.name}"')


def jobs_shown_to(user: User, package: Package) -> JobQuerySet:
    """Each with the `version` that it has."""
    label = Subquery(package.versions.filter(digest=OuterRef("used")).values("label")[:1])
    jobs = (
        jobs_using(package).filter(permitted(user, Action.INSPECT_JOB, pool_field="pool")).alias(used=F("blobs__blob"))
    )
    return jobs.as_rows().annotate(version=label)


def unfinished_jobs(package: Package) -> dict[str, int]:
    """By digest."""
    jobs = jobs_using(package).filter(finished_at=None)
    return dict(jobs.order_by().values_list("blobs__blob").annotate(count=Count("id")))


def has_run_on(package: Package, node: Node) -> bool:
    return Attempt.objects.filter(node=node, job__in=jobs_using(package)).exists()


def staging_nodes() -> NodeQuerySet:
    return Node.objects.filter(online=True, can_stage=True, credential_digest__isnull=False)


class Holders:
    """How many online nodes report each version in their caches."""

    def __init__(self) -> None:
        reports = staging_nodes().values_list("cached", flat=True)
        self.total = len(reports)
        self._counts = Counter(key for report in reports for key in report.split(","))

    def of(self, version: Version | None) -> int:
        return self._counts[cache_key(version.digest)] if version else 0
