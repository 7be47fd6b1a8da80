from typing import Any

from django import template
from django.db.models import Count, Sum

from gridconsole.jobs.models import Job
from gridconsole.jobs.task_list import Task
from gridconsole.results import listing, schedule

register = template.Library()
_ROWS = 200


@register.simple_tag
def kept_by(job: Job, task: Task) -> dict[str, Any] | None:
    """None for a job that has no files to speak of."""
    if not job.is_staged:
        return None
    files, own = listing.files_of(job), listing.results_of(job, task.index)
    kept = {
        "rows": list(own[:_ROWS]),
        "of_task": own.aggregate(count=Count("id"), size=Sum("size")),
        "tasks_with_results": job.bundles.count(),
        "size": files.results,
        "checkpoint": listing.checkpoints_of(job).filter(task_index=task.index).first(),
        "expires_at": schedule.job_expiry(files, "results"),
        "results_fate": files.fate_of("results"),
        "inputs_fate": files.fate_of("inputs"),
        "expects_results": bool(job.staged.outputs or job.staged.keep_changed),
    }
    worth_showing = ("tasks_with_results", "checkpoint", "results_fate", "inputs_fate", "expects_results")
    return kept if any(kept[name] for name in worth_showing) else None
