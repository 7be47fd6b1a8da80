"""How each task that is being sent differs from its job: its group, and the checkpoint that it goes on from."""

from bisect import bisect_right
from collections.abc import Iterator

import msgspec

from gridconsole.control.model import LiveJob
from gridconsole.formats.indices import merged
from gridconsole.jobs.models import Checkpoint, TaskGroup
from gridconsole.protocol import MAX_MESSAGE_BYTES, MAX_VARIANT_BYTES, Assign, Input, Task, Variant

TASKS_PER_MESSAGE = MAX_MESSAGE_BYTES // 2 // MAX_VARIANT_BYTES


def with_variants(order: Assign, job: LiveJob) -> Iterator[Assign]:
    """In as many parts as it takes for each to fit in a message."""
    variants = _of_groups(job, order.tasks)
    again = {task.index: task.attempt for task in order.tasks if task.number > 1 and job.checkpoints}
    saved = Checkpoint.objects.filter(job=job.id, task_index__in=again)
    for index, digest, size in saved.values_list("task_index", "blob_id", "blob__size") if again else ():
        variants.setdefault(again[index], Variant()).resume_from = Input(digest, size, ".", unpack=True)
    if not variants:
        yield order
        return
    for first in range(0, len(order.tasks), TASKS_PER_MESSAGE):
        tasks = order.tasks[first : first + TASKS_PER_MESSAGE]
        theirs = {task.attempt: variants[task.attempt] for task in tasks if task.attempt in variants}
        yield Assign(order.claim, tasks, None if first else order.work, theirs)


def _of_groups(job: LiveJob, tasks: list[Task]) -> dict[int, Variant]:
    rows = TaskGroup.objects.filter(job=job.id).order_by("-first").values_list("first", "variant")
    found: dict[int, object] = {}
    for run in merged(range(task.index, task.index + 1) for task in tasks) if job.has_groups else ():
        found |= dict(rows.filter(first__lt=run.stop)[: len(run)])
    firsts = sorted(found)
    job.has_groups = bool(found)  # A job's groups begin at its first task, so finding none means that it has none.
    return {
        task.attempt: msgspec.convert(found[firsts[bisect_right(firsts, task.index) - 1]], Variant)
        for task in (tasks if found else ())
    }
