"""A time limit and a memory size for a job about to be submitted, from what its owner's similar jobs used."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, NamedTuple

from django.db.models import Q
from pydantic import Field, StrictInt

from gridconsole.accounts.models import User
from gridconsole.formats.limits import OUT_OF_MEMORY, OUT_OF_TIME
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb, format_duration_s, format_size_mb
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Attempt, Job, summarise
from gridconsole.jobs.requests import MAX_CPUS, MAX_GPUS, MAX_NODES, Command, Script
from gridconsole.ui.inputs import Line, Request

JOBS_SEARCHED = 1000
JOBS_USED = 20
TASKS_USED = 1000  # Of each job.
LEAST_TASKS = 3
MARGIN = 1.25
_MEASURED = ("peak_memory_mb", "reason", "memory_mb", "cpu_s", "gpu_percent", "peak_gpu_memory_mb")
_MINUTES = (1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720, 1080)
_MEGABYTES = (64, 128, 256, 512, 768, 1024, 1536)


class JobSketch(Request):
    """As much of a job as tells which earlier ones are like it."""

    command: Command | None = None
    script: Script | None = None
    name: Line = ""
    nodes: Annotated[StrictInt, Field(ge=1, le=MAX_NODES)] = 1
    cpus: Annotated[StrictInt, Field(ge=1, le=MAX_CPUS)] = 1
    gpus: Annotated[StrictInt, Field(ge=0, le=MAX_GPUS)] = 0


class Suggestion(NamedTuple):
    time_limit_s: int | None = None
    memory_mb: int | None = None
    job_ids: tuple[int, ...] = ()
    summary: str = f"You have not finished {LEAST_TASKS} tasks like it, with as many cores, GPUs and nodes."


class _Earlier(NamedTuple):
    id: int
    name: str
    summary: str
    time_limit_s: int | None


class Used(NamedTuple):
    job: _Earlier | Job
    run_s: float  # Without the time that it was suspended.
    peak_mb: int | None
    reason: str
    given_mb: int
    cpu_s: float | None
    gpu_percent: float | None
    peak_gpu_mb: int | None


class Needs(NamedTuple):
    time_limit_s: int | None
    memory_mb: int | None
    longest_s: float  # These two are of the tasks that completed.
    peak_mb: int
    cut_s: int  # These two are limits that ended a task, and that none has completed beyond.
    cut_mb: int


def suggest(owner: User, sketch: JobSketch) -> Suggestion:
    latest = Job.objects.filter(owner=owner).values("id")[:JOBS_SEARCHED]
    # The attempts of a job that checkpoints each do only a part of its work.
    alike = Job.objects.filter(id__in=latest, cpus=sketch.cpus, gpus=sketch.gpus, nodes=sketch.nodes, checkpoints=False)
    rows = alike.filter(Q(completed__gt=0) | Q(failed__gt=0)).values_list(*_Earlier._fields)
    earlier = [_Earlier(*row) for row in rows]
    for likeness, is_like in _likenesses(sketch):
        used = [each for job in islice(filter(is_like, earlier), JOBS_USED) for each in tasks_of(job)]
        if len(used) >= LEAST_TASKS:
            return _covering(used, likeness)
    return Suggestion()


def _likenesses(sketch: JobSketch) -> Iterator[tuple[str, Callable[[_Earlier], bool]]]:
    """The closest first."""
    text = _text(sketch.command or [], sketch.script or "")
    if summary := summarise(sketch.command or [], sketch.script or ""):
        yield "this command", lambda job: job.summary == summary and _text_of(job) == text
    if sketch.name:
        yield "this name", lambda job: job.name == sketch.name
    if summary:
        start, whole = _numberless(summary), _numberless(text)
        yield (
            "this command but for its numbers",
            lambda job: _numberless(job.summary) == start and _numberless(_text_of(job)) == whole,
        )
    if sketch.name:
        yield "this name but for its numbers", lambda job: _numberless(job.name) == _numberless(sketch.name)


def _text_of(job: _Earlier) -> str:
    """A summary is only the start, which scripts that load the same modules share. Few are read, as they are large."""
    return _text(*Job.objects.filter(id=job.id).values_list("command", "script").first() or ([], ""))


def _text(command: list[str], script: str) -> str:
    lines = [line for line in map(str.strip, script.splitlines()) if line and not line.startswith("#")]
    return "\n".join(lines) or shlex.join(command)


def _numberless(text: str) -> str:
    return re.sub(r"\d+(\.\d+)?", "0", text)


def tasks_of(job: _Earlier | Job) -> Iterator[Used]:
    """Those that completed or met a limit. One that failed otherwise says nothing of what the work needs."""
    ended = Attempt.objects.filter(job_id=job.id, current=True, started_at__isnull=False, ended_at__isnull=False)
    at_limit = Q(reason__startswith=OUT_OF_TIME) | Q(reason__startswith=OUT_OF_MEMORY)
    for rows in (ended.filter(state=Attempt.State.COMPLETED), ended.filter(at_limit, state=Attempt.State.FAILED)):
        columns = rows.order_by("-task_index").values_list("started_at", "ended_at", "suspended_s", *_MEASURED)
        for started, finished, suspended_s, *measured in columns[:TASKS_USED]:
            yield Used(job, max(0.0, (finished - started).total_seconds() - suspended_s), *measured)


def _completed(used: list[Used]) -> list[Used]:
    return [each for each in used if not each.reason.startswith((OUT_OF_TIME, OUT_OF_MEMORY))]


def needs_of(used: list[Used]) -> Needs:
    whole = _completed(used)
    longest_s = max((each.run_s for each in whole), default=0)
    peak_mb = max((each.peak_mb or 0 for each in whole), default=0)
    # A task that was ended at a limit needs an unknown amount more, unless one has since completed past that limit.
    timed_out = (each.job.time_limit_s or round(each.run_s) for each in used if each.reason.startswith(OUT_OF_TIME))
    overran = (each.peak_mb or 0 for each in used if each.reason.startswith(OUT_OF_MEMORY))
    cut_s = max((each for each in timed_out if each > longest_s), default=0)
    cut_mb = max((each for each in overran if each > peak_mb), default=0)
    need_s, need_mb = 2 * cut_s or MARGIN * longest_s, 2 * cut_mb or MARGIN * peak_mb
    time_limit_s = 60 * _rounded_up(need_s / 60, _MINUTES, 720) if whole or cut_s else None
    memory_mb = _rounded_up(need_mb, _MEGABYTES, 1024) if need_mb else None
    return Needs(time_limit_s, memory_mb, longest_s, peak_mb, cut_s, cut_mb)


def _covering(used: list[Used], likeness: str) -> Suggestion:
    job_ids, needs = tuple(dict.fromkeys(each.job.id for each in used)), needs_of(used)
    sentences = [f"It goes by {counted(len(used), 'task')} in {counted(len(job_ids), 'job')} of yours with {likeness}."]
    if _completed(used):
        memory = f" and used at most {format_size_mb(needs.peak_mb)}" if needs.peak_mb else ""
        sentences.append(f"Those that completed ran for at most {format_duration_s(needs.longest_s)}{memory}.")
    if needs.cut_s:
        sentences.append(f"One ran out of time at {exact_duration_s(needs.cut_s)}, so this is at least double.")
    if needs.cut_mb:
        sentences.append(f"One ran out of memory at {exact_size_mb(needs.cut_mb)}, so this is at least double.")
    return Suggestion(needs.time_limit_s, needs.memory_mb, job_ids, " ".join(sentences))


def _rounded_up(amount: float, steps: tuple[int, ...], then_by: int) -> int:
    return next((step for step in steps if step >= amount), math.ceil(amount / then_by) * then_by)
