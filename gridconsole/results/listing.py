"""What a job has left behind."""

import posixpath
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from gridconsole.formats.placeholders import fill
from gridconsole.jobs.models import Attempt, Checkpoint, Job, JobBlob
from gridconsole.jobs.output import Output
from gridconsole.protocol import STREAMS, StreamName
from gridconsole.results.models import ResultFile
from gridconsole.storage import collection
from gridconsole.storage.models import JobFiles

UNKNOWN_SIZE = -1  # Of a bridged job's stream, which is on its front end.


def files_of(job: Job) -> JobFiles:
    files = JobFiles.objects.filter(job=job).first() or JobFiles(output=0, results=0, checkpoints=0)
    files.job, files.predates_expiry = job, files.predates_expiry is True
    return files


def results_of(job: Job, task: int | None = None) -> QuerySet[ResultFile]:
    """In the order that they arrived, so that paging misses none while more do."""
    rows = ResultFile.objects.filter(bundle__job=job).select_related("bundle").order_by("id")
    rows = rows.annotate(task=F("bundle__task_index"), attempt=F("bundle__attempt_number"))
    return rows if task is None else rows.filter(bundle__task_index=task)


def inputs() -> QuerySet[JobBlob]:
    """Of all jobs. A package is not among them for as long as it is published."""
    return JobBlob.objects.exclude(collection.kept_apart_from_jobs())


def checkpoints_of(job: Job) -> QuerySet[Checkpoint]:
    """That of a task which has completed is as good as gone."""
    completed = job.attempts.filter(task_index=OuterRef("task_index"), state=Attempt.State.COMPLETED)
    return Checkpoint.objects.filter(job=job).exclude(Exists(completed)).select_related("blob").order_by("task_index")


def attempts_with_named_streams(job: Job) -> QuerySet[Attempt]:
    """Only those of tasks that have ended, since a file of part of a stream would be taken for the whole."""
    staged = job.staged
    named_by_groups = Q(variant__stdout__isnull=False) | Q(variant__stderr__isnull=False)
    if not (staged.stdout or staged.stderr or (staged.has_groups and job.groups.filter(named_by_groups).exists())):
        return Attempt.objects.none()
    attempts = job.attempts.filter(claim_id=None, started_at__isnull=False)
    if job.account:  # Another scheduler writes every attempt to one file.
        attempts = attempts.filter(current=True)
    if not job.finished_at:
        ended = job.attempts.filter(task_index=OuterRef("task_index"), current=True, claim_id=None)
        attempts = attempts.filter(Exists(ended))
    return attempts.select_related("node").defer("stdout", "stderr").order_by("task_index", "number")


def named_streams(job: Job, attempts: Sequence[Attempt]) -> list[dict[str, Any]]:
    """`attempts` are in order of task."""
    groups: list[tuple[int, Any]] = []
    if attempts and job.staged.has_groups:
        rows = job.groups.order_by("first").values_list("first", "variant")
        start = rows.filter(first__lte=attempts[0].task_index).values_list("first", flat=True).last() or 0
        groups = list(rows.filter(first__gte=start, first__lte=attempts[-1].task_index))

    def variant_of(index: int) -> dict[str, Any]:
        return groups[bisect_right(groups, index, key=lambda group: group[0]) - 1][1] if groups else {}

    return [_named(job, attempt, variant_of(attempt.task_index)) for attempt in attempts]


def _named(job: Job, attempt: Attempt, variant: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, int | str] = {"job": job.part_of_id or job.id, "name": job.name, "scratch": "."}
    values |= {"task": attempt.task_index, "attempt": attempt.number, "run": attempt.id}
    values |= {"user": attempt.account, "node": attempt.node.name}

    def setting(field: str, default: str) -> str:
        return fill(default if variant.get(field) is None else variant[field], values)

    base = setting("results_to", job.staged.results_to) or setting("cwd", job.cwd)
    named: dict[str, Any] = {"task": attempt.task_index, "attempt": attempt.number}
    for stream in STREAMS:
        path = setting(stream, getattr(job.staged, stream))
        # A lost attempt never said how long its streams were.
        size = Output(attempt, stream).size if attempt.state == "lost" else getattr(attempt, f"{stream}_size")
        if job.account:
            path, size = (path and _as_written(attempt, stream, base)) or path, UNKNOWN_SIZE
        named |= {stream: _from_folder(path, base), f"{stream}_size": size}
    return named


def _as_written(attempt: Attempt, stream: StreamName, base: str) -> str:
    """By another scheduler, which may have put its own id in the name. Empty unless it is in the job's folder."""
    out, err = (unquote(each) for each in attempt.output_paths or ("", ""))
    path = out if stream == "stdout" else err or out
    return path if base and path.startswith(f"{base.rstrip('/')}/") else ""


def _from_folder(path: str, base: str) -> str:
    if not path or (path := posixpath.normpath(path)).startswith("/dev/"):
        return ""
    return path.removeprefix(f"{posixpath.normpath(base).rstrip('/')}/") if base else path
