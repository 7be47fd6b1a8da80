"""What a job waits for, other than room."""

from collections.abc import Sequence

from gridconsole.formats.indices import first_missing
from gridconsole.jobs.models import Dependency, Job
from gridconsole.jobs.queries import can_see_job
from gridconsole.jobs.staging_requests import After
from gridconsole.ui.refusals import Refusal


def checked(job: Job, wanted: Sequence[After]) -> list[Dependency]:
    if not wanted:
        return []
    rows = Job.objects.select_related("pool").only("indices", "task_count", "owner_id", "pool__is_restricted")
    found = rows.in_bulk({each.job for each in wanted})
    upstreams = {job_id: each for job_id, each in found.items() if can_see_job(job.submitter, each)}
    for position, each in enumerate(wanted):
        if problem := _problem(job, each, upstreams.get(each.job)):
            raise Refusal({f"after.{position}": problem})
    distinct = dict.fromkeys((each.job, each.when, each.by_task, each.task) for each in wanted)
    return [Dependency(upstream_id=id_, when=when, by_task=by_task, task=task) for id_, when, by_task, task in distinct]


def _problem(job: Job, after: After, upstream: Job | None) -> str:
    if upstream is None:
        return f"there is no job {after.job}"
    if after.by_task and after.task is not None:
        return "give by_task or task, not both"
    needed = job.runs if after.by_task else [] if after.task is None else [range(after.task, after.task + 1)]
    missing = first_missing(needed, upstream.runs)
    return "" if missing is None else f"job {upstream.id} has no task {missing} to wait for"


def save(job: Job, dependencies: list[Dependency]) -> None:
    for each in dependencies:
        each.job = job
    Dependency.objects.bulk_create(dependencies)
