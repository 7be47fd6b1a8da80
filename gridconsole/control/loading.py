"""Jobs, from their rows to what a controller remembers. A pool may have 100,000, so no model is made for any."""

import functools
import json
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from types import SimpleNamespace
from typing import Any

import msgspec

from gridconsole.accounts.models import User
from gridconsole.classad import parse
from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Parking, Span, Standing
from gridconsole.control.reads import JOB_AND_OWNER, in_groups
from gridconsole.jobs.models import Job
from gridconsole.jobs.snapshot import request_of
from gridconsole.rows import parsed_time, sql_at_once
from gridconsole.scheduler.model import Request
from gridconsole.scheduler.ranges import History, Range, WaitingTasks

_OWN = (
    *("id", "state", "completed", "failed", "submitted_at", "started_at", "finished_at", "task_count", "max_running"),
    *("retries", "priority", "checkpoints", "cache_keys", "start_after", "after_any", "cancel_if_stranded"),
    *("is_stranded", "is_held", "periodic_hold", "periodic_release", "periodic_remove"),
)
_ASKED = (
    *("cpus", "memory_mb", "time_limit_s", "rerunnable", "gpus", "gpus_optional", "gpu_model", "gpu_memory_mb"),
    *("requirements", "rank", "queue", "nodes", "same", "disk_mb", "exclusive", "is_staged", "os", "image", "serves"),
    "owner_id",
)
_AS_JSON = ("attributes", "resources", "avoids")
_OF_OWNER = ("username", "role", "is_active", "is_limited")
_REQUEST = (*_ASKED, *_AS_JSON, *_OF_OWNER, "project_name")
_SELECTED = (
    *(f'job."{name}"' for name in (*_OWN, *_ASKED)),
    *(f"CAST(job.{name} AS TEXT)" for name in _AS_JSON),
    *(f"owner.{name}" for name in _OF_OWNER),
    "(SELECT name FROM accounts_project WHERE id = job.project_id)",
)
_JOBS = f"SELECT {', '.join(_SELECTED)} {JOB_AND_OWNER} WHERE job.id IN ({{}})"
_RANGES = """SELECT job_id, "first", stop, attempts, failures, losses, standing, reason
    FROM jobs_taskrange WHERE job_id IN ({})"""
# What a job that has been set aside does without: all but what is needed to keep the books of its running tasks.
_BLANKED = (
    *("submitted_at", "max_running", "cpus", "memory_mb", "priority", "gpus", "gpus_optional", "gpu_model"),
    *("gpu_memory_mb", "requirements", "rank", "attributes", "nodes", "same", "resources", "disk_mb", "cache_keys"),
    *("start_after", "periodic_hold", "periodic_release", "periodic_remove", "avoids", "os", "image"),
)
_HELD, _CANCELLED, _WORKERS = Job.State.HELD.value, Job.State.CANCELLED.value, Job.Serves.WORKERS.value
_READY, _BLOCKED, _TASKS_HELD = Standing.READY.value, Standing.BLOCKED.value, Standing.HELD.value
_request_columns = operator.attrgetter(*_REQUEST)
# A job without what it runs. Its times and JSON are still text.
JobRow: Any = msgspec.defstruct("JobRow", (*_OWN, *_REQUEST))


def live_jobs(ids: Collection[int], aside: Collection[int], now: float) -> Iterator[LiveJob]:
    request_for = functools.cache(_request)  # Jobs that ask alike then share one, too.
    for marks, group in in_groups(ids):
        ranges = defaultdict(list)
        for job_id, *each in sorted(sql_at_once(_RANGES.format(marks), group, 8), key=operator.itemgetter(2)):
            ranges[job_id].append(each)
        for values in sql_at_once(_JOBS.format(marks), group, len(_SELECTED)):
            if (row := JobRow(*values)).id in aside:
                _blank(row)
            yield _live_job(row, ranges[row.id], request_for, now)


def _blank(row: JobRow) -> None:
    blank = Job()
    for name in _BLANKED:
        setattr(row, name, json.dumps(getattr(blank, name)) if name in _AS_JSON else getattr(blank, name))
    row.submitted_at = blank.submitted_at.isoformat()


def _request(columns: tuple[Any, ...]) -> Request:
    asked = dict(zip(_REQUEST, columns, strict=True))
    asked |= {name: json.loads(asked[name]) for name in _AS_JSON}
    owner = User(id=asked["owner_id"], **{name: asked[name] for name in _OF_OWNER})
    return request_of(SimpleNamespace(**asked), owner, asked["project_name"])


def _tasks(ranges: list[list[Any]]) -> tuple[WaitingTasks, Parking]:
    in_line, parked = [], []
    for first, stop, *history, standing, reason in ranges:
        if standing == _READY:
            in_line.append(Range(first, stop, History(*history)))
        else:
            parked.append(Span(first, stop, History(*history), standing, reason))
    return WaitingTasks(in_line), Parking(parked)


def _live_job(
    row: JobRow, ranges: list[list[Any]], request_for: Callable[[tuple[Any, ...]], Request], now: float
) -> LiveJob:
    tasks, parking = _tasks(ranges)
    periodic = {"hold": row.periodic_hold, "release": row.periodic_release, "remove": row.periodic_remove}
    # Only a controller writes `is_held`. A submission or a restore holds a job by its state alone.
    are_all_held = parking.counts[_TASKS_HELD] and not (tasks.count or parking.counts[_BLOCKED])
    is_held = row.state == _HELD and bool(row.is_held or not are_all_held)
    submitted_at = parsed_time(row.submitted_at).timestamp()
    return LiveJob(
        id=row.id,
        owner=row.owner_id,
        request=request_for(_request_columns(row)),
        tasks=tasks,
        priority=row.priority,
        max_running=row.max_running,
        paused=is_held or row.state == _CANCELLED,
        submitted_at=submitted_at,
        waiting_since=submitted_at,
        task_count=row.task_count,
        retries=row.retries,
        is_held=is_held,
        is_cancelled=row.state == _CANCELLED,
        completed=row.completed,
        failed=row.failed,
        started_at=_seconds(row.started_at),
        finished_at=_seconds(row.finished_at),
        cache_keys=tuple(row.cache_keys.split(",")) if row.cache_keys else (),
        parking=parking,
        start_after=_seconds(row.start_after),
        after_any=bool(row.after_any),
        cancel_if_stranded=bool(row.cancel_if_stranded),
        is_stranded=bool(row.is_stranded),
        periodic={action: parse(text) for action, text in periodic.items() if text},
        held_at=now,
        checkpoints=bool(row.checkpoints),
        has_groups=bool(row.is_staged),
        can_reopen=row.serves == _WORKERS,
    )


def _seconds(text: str | None) -> float | None:
    return parsed_time(text).timestamp() if text else None
