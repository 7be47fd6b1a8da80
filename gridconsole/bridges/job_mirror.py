"""Keeping a bridged pool's jobs as its scheduler has them, in the same rows as a native pool's.

Whoever calls this holds the bridge's row, which makes it the pool's one writer.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet

from gridconsole.accounts.mapping import owners_of
from gridconsole.bridge_protocol import ENDED, JobFacts, JobNews, Tasks, TaskState
from gridconsole.bridges import rows
from gridconsole.bridges.attempt_rows import AttemptWriter, read_latest
from gridconsole.bridges.models import Bridge, Order
from gridconsole.bridges.task_book import Standing, TaskBook
from gridconsole.formats.indices import MAX_RUNS, count_of, format_indices, merged, parse_indices
from gridconsole.formats.text import one_line
from gridconsole.jobs.models import Job, TaskRange

_COUNTS = ("queued", "running", *ENDED)
_TIMES = ("submitted_at", "started_at", "finished_at")
_READ = (*_COUNTS, "id", "outside_id", "account", "is_imported", "indices", "task_count", *_TIMES)
_REQUEUED_WITHIN = timedelta(minutes=30)  # An id that comes back later than this after its job ended is a new job's.
_REPLACED = "Its id now belongs to another job, and there is no record of how it ended."
log = logging.getLogger(__name__)

Change = tuple[rows.Row, JobFacts | None, Sequence[Tasks]]  # The row has no id yet if the job is new.


def mirrored(bridge: Bridge, source: str) -> QuerySet[Job]:
    return Job.objects.filter(pool=bridge.pool_id, outside_source=source, outside_id__gt="")


def take_news(bridge: Bridge, source: str, news: Sequence[JobNews], now: datetime) -> list[int]:
    """Returns the ids of the jobs that it changed."""
    by_key: dict[str, JobNews] = {}
    for each in news:
        earlier = by_key.get(each.key, JobNews(each.key, None, ()))
        by_key[each.key] = JobNews(each.key, each.facts or earlier.facts, earlier.tasks + each.tasks)
    found = mirrored(bridge, source).filter(outside_id__in=by_key).order_by().values(*_READ)
    known = {row["outside_id"]: dict(row) for row in sorted(found, key=lambda row: row["id"])}
    known |= _recognised(bridge, source, list(by_key.values()), now)
    changes: list[Change] = []
    for key, each in by_key.items():
        row = known.get(key)
        if row and each.facts and _is_another(row, each.facts):
            changes.append((row, None, _unfinished(row, "failed", _REPLACED)))
            row = None
        if row or (each.facts and each.tasks):
            changes.append((row or {"outside_source": source, "outside_id": key}, each.facts, each.tasks))
    return _apply(bridge, changes, now)


def end_jobs(bridge: Bridge, jobs: QuerySet[Job], state: TaskState, reason: str, now: datetime) -> list[int]:
    """Whatever of them has not ended."""
    found = [dict(row) for row in jobs.filter(finished_at=None).values(*_READ)]
    return _apply(bridge, [(row, None, _unfinished(row, state, reason)) for row in found], now)


def unfinished_indices(jobs: QuerySet[Job]) -> dict[int, list[range]]:
    """By job id."""
    runs = defaultdict(list)
    waiting = TaskRange.objects.filter(job__in=jobs.values("id"), standing__lte=Standing.HELD)
    for job_id, first, stop in waiting.values_list("job_id", "first", "stop"):
        runs[job_id].append(range(first, stop))
    for job_id, index in jobs.filter(attempts__state="running").values_list("id", "attempts__task_index").order_by():
        runs[job_id].append(range(index, index + 1))
    return {job_id: merged(each) for job_id, each in runs.items()}


def _unfinished(row: rows.Row, state: TaskState, reason: str) -> list[Tasks]:
    runs = unfinished_indices(Job.objects.filter(id=row["id"])).get(row["id"])
    return [Tasks(format_indices(runs), state, reason)] if runs else []


def _is_another(row: rows.Row, facts: JobFacts) -> bool:
    if row["account"] != one_line(facts.account):
        return True
    return bool(row["finished_at"]) and rows.moment(facts.submitted_at) > row["finished_at"] + _REQUEUED_WITHIN


def _recognised(bridge: Bridge, source: str, news: Sequence[JobNews], now: datetime) -> dict[str, rows.Row]:
    """Jobs that were submitted here, and whose ids have not been heard. Anyone can copy a tag, but not an account."""
    tagged = {(each.facts.tag, each.facts.account): each.key for each in news if each.facts and each.facts.tag}
    orders = Order.objects.filter(tag__in=[tag for tag, _ in tagged], pool=bridge.pool_id, job__outside_id="")
    found = {}
    for order_id, job_id, *mark in orders.values_list("id", "job_id", "tag", "job__account") if tagged else ():
        if key := tagged.get((mark[0], mark[1])):
            bind(order_id, job_id, source, key, now)
            found[key] = dict(Job.objects.values(*_READ).get(id=job_id))
    return found


def bind(order_id: int, job_id: int, source: str, key: str, now: datetime) -> None:
    Job.objects.filter(id=job_id, outside_id="").update(outside_source=source, outside_id=key)
    Order.objects.filter(id=order_id).update(state=Order.State.DONE, ended_at=now, answer="")


def _runs_of(row: rows.Row) -> list[range]:
    if "id" not in row:
        return []
    return parse_indices(row["indices"]) if row["indices"] else [range(row["task_count"])]


def _apply(bridge: Bridge, changes: Sequence[Change], now: datetime) -> list[int]:
    stored = {row["id"]: (row, tasks) for row, _, tasks in changes if "id" in row and tasks}
    spans = defaultdict(list)
    for job_id, first, stop, *rest in TaskRange.objects.filter(job__in=stored).values_list(
        "job_id", "first", "stop", "standing", "reason"
    ):
        spans[job_id].append((range(first, stop), *rest))
    latest = read_latest({job_id: _named(row, tasks) for job_id, (row, tasks) in stored.items()})
    owners = owners_of({facts.account for row, facts, _ in changes if facts and "id" not in row})
    new, changed, books = [], [], []
    for row, facts, tasks in changes:
        job_id = row.get("id", 0)
        counts = Counter({name: row.get(name, 0) for name in _COUNTS})
        book = TaskBook(_runs_of(row), counts, spans[job_id], latest.get(job_id, ()))  # type: ignore[arg-type]
        book.take(tasks, now)
        if len(book.runs) > MAX_RUNS:
            log.warning("Job %s of pool %s has too many separate indices to mirror.", row["outside_id"], bridge.pool)
            continue
        columns = (_progress(row, book, now) if tasks else {}) | (_described(row, facts, now) if facts else {})
        if job_id:
            changed.append((job_id, columns))
        elif facts and book.runs:
            origin = {"pool_id": bridge.pool_id, "owner_id": owners.get(facts.account), "is_imported": True}
            new.append((row, {**row, **origin, **columns}))
        books.append((row, book))
    for (row, _), job_id in zip(new, rows.insert(Job, [columns for _, columns in new]), strict=True):
        row["id"] = job_id
    rows.update(Job, changed)
    _write_tasks(bridge, [(row["id"], book) for row, book in books if "id" in row], now)
    return [row["id"] for row, _ in books if "id" in row]


def _named(row: rows.Row, tasks: Sequence[Tasks]) -> list[range] | None:
    """None for a small job, all of whose attempts are as quick to read."""
    return None if row["task_count"] <= 20 else merged(run for each in tasks for run in parse_indices(each.indices))


def _write_tasks(bridge: Bridge, books: Sequence[tuple[int, TaskBook]], now: datetime) -> None:
    respanned = [(job_id, book) for job_id, book in books if book.has_new_spans]
    TaskRange.objects.filter(job__in=[job_id for job_id, _ in respanned]).delete()
    ranges = [
        {"job_id": job_id, "first": run.start, "stop": run.stop, "standing": standing, "reason": reason}
        for job_id, book in respanned
        for (standing, reason), runs in book.spans.items()
        for run in runs
    ]
    rows.insert(TaskRange, ranges)
    if attempts := [(job_id, each) for job_id, book in books for each in book.attempts if each.is_changed]:
        AttemptWriter(bridge, attempts, now).write()


def _progress(row: rows.Row, book: TaskBook, now: datetime) -> rows.Row:
    columns: rows.Row = book.progress()
    count, is_over = count_of(book.runs), not (columns["queued"] or columns["running"])
    starts = [each.started_at for each in book.attempts] + [row.get("started_at")]
    ends = [each.ended_at for each in book.attempts if each.is_changed and each.ended_at]
    finished_at = row.get("finished_at") or (
        now if book.has_new_spans and not ends else min(now, max(ends, default=now))
    )
    return columns | {
        "task_count": count,
        "indices": "" if book.runs == [range(count)] else format_indices(book.runs),
        "started_at": min(filter(None, starts), default=None),
        "finished_at": finished_at if is_over else None,
        **({"needs_notice": is_over} if _may_be_news(row, is_over) else {}),
    }


def _may_be_news(row: rows.Row, is_over: bool) -> bool:
    """Its owner is told only of a job that was submitted here."""
    return not row.get("is_imported", True) and is_over != bool(row["finished_at"])


def _described(row: rows.Row, facts: JobFacts, now: datetime) -> rows.Row:
    is_known = "id" in row
    if is_known and facts.is_recalled:
        return {}
    settled = {"diagnosis": facts.why, "queue": one_line(facts.queue), "time_limit_s": facts.time_limit_s}
    if is_known and not row["is_imported"]:
        return settled
    return settled | {
        **{
            name: getattr(facts, name) for name in ("nodes", "cpus", "memory_mb", "gpus", "max_running", "requirements")
        },
        **{name: one_line(getattr(facts, name)) for name in ("account", "name", "gpu_model", "cwd")},
        "script": one_line(facts.command),
        "summary": one_line(facts.command)[:200],
        "submitted_at": min(rows.moment(facts.submitted_at), row.get("submitted_at", now)),
    }
