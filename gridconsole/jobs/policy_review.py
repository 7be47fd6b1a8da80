"""A policy set against its pool: the scheduler's findings, and what only the database can tell."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from django.db.models import Count, Sum
from django.db.models.functions import Lower

from gridconsole.formats.text import counted
from gridconsole.jobs import advice, snapshot
from gridconsole.jobs.models import Job
from gridconsole.policy import references
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.pools.models import Pool
from gridconsole.scheduler.coverage import reach_of_queues
from gridconsole.scheduler.findings import Lint, Preview, Reach
from gridconsole.scheduler.survey import Survey, unhurried

_UNTIL_EDITED = "would wait until edited"


class QueueState(NamedTuple):
    queue: Queue
    reach: Reach
    running: int  # Tasks.
    queued: int


def preview(pool: Pool, document: PolicyDocument) -> Preview:
    found = advice.preview_policy(pool.id, document, with_jobs=not pool.is_bridged)
    # With no nodes yet, or no time left to look at them, that a queue has none says nothing.
    reaches = found.queues if found.node_count and found.is_complete else []
    return replace(found, warnings=_together(pool, document, found.warnings, reaches))


def warnings(pool: Pool, document: PolicyDocument) -> list[Lint]:
    reaches = _reaches(pool, document) if document.queues else []
    return _together(pool, document, advice.lint_policy(pool.id, document), reaches)


def _reaches(pool: Pool, document: PolicyDocument) -> list[Reach]:
    """Empty in a pool that has no nodes."""
    survey, policy = snapshot.survey_of(pool.id), document.compiled()
    if survey.has_fixed_slots or any(group.slots for group in policy.groups):  # The document's may be other slots.
        survey = Survey(survey.nodes, policy, survey.now)
    return reach_of_queues(policy.queues, survey, unhurried) if survey.nodes else []


def queue_states(pool: Pool, document: PolicyDocument) -> list[QueueState]:
    if not document.queues:
        return []
    reaches = _reaches(pool, document) or [Reach()] * len(document.queues)
    by_queue = Job.objects.filter(pool=pool, finished_at=None).order_by().values_list(Lower("queue"))
    tasks = {name: counts for name, *counts in by_queue.annotate(Sum("running"), Sum("queued"))}
    return [
        QueueState(queue, reach, *tasks.get(queue.name.lower(), (0, 0)))
        for queue, reach in zip(document.queues, reaches, strict=True)
    ]


def _together(pool: Pool, document: PolicyDocument, schedulers: list[Lint], reaches: list[Reach]) -> list[Lint]:
    """What would strand jobs comes first."""
    about_queues = _about_queues(document.queues, reaches)
    if pool.outside:  # It has attributes, accounts and jobs that ours knows nothing of.
        return [*pool.outside.unsupported(document), *about_queues]
    return [*_about_waiting_jobs(pool, document), *schedulers, *about_queues, *references.warnings(pool, document)]


def _about_queues(queues: list[Queue], reaches: list[Reach]) -> Iterator[Lint]:
    if queues and not any(each.open for each in queues):
        yield Lint("queues", "Every queue is closed, so no job can be submitted.")
    for index, (queue, reach) in enumerate(zip(queues, reaches, strict=False)):
        if not reach.nodes:
            yield Lint(f"queues.{index}.nodes", f"Queue “{queue.name}” selects no node.")
        elif queue.min_cpus and queue.min_cpus > reach.cpus:
            shortfall = f"takes jobs of {queue.min_cpus:,} cores or more, but its nodes have {reach.cpus:,} in all"
            yield Lint(f"queues.{index}.min_cpus", f"Queue “{queue.name}” {shortfall}.")


def _about_waiting_jobs(pool: Pool, document: PolicyDocument) -> Iterator[Lint]:
    queues = {"", *(each.name.lower() for each in document.queues)}
    counts = {each.name.lower(): each.count for each in document.resources}
    without_queue, without_resource = Counter[str](), Counter[str]()
    waiting = snapshot.waiting_in(pool.id).exclude(queue="", resources={}).order_by()
    for queue, resources, jobs in waiting.values_list("queue", "resources").annotate(Count("id")):
        without_queue.update({} if queue.lower() in queues else {queue: jobs})
        without_resource.update({name: jobs for name, count in resources.items() if count > counts.get(name, 0)})
    for name, jobs in sorted(without_queue.items()):
        yield Lint("queues", f"There is no queue “{name}”, so {counted(jobs, 'job')} in it {_UNTIL_EDITED}.")
    for name, jobs in sorted(without_resource.items()):
        if name in counts:
            stuck = f"{counted(jobs, 'job')} asking for more {_UNTIL_EDITED}"
            yield Lint(f"resources.{list(counts).index(name)}.count", f"“{name}” has {counts[name]:,}, so {stuck}.")
        else:
            stuck = f"{counted(jobs, 'job')} asking for it {_UNTIL_EDITED}"
            yield Lint("resources", f"There is no counted resource “{name}”, so {stuck}.")
