"""The console's jobs as the other schedulers list them: an entry for each task, and one for all that wait alike."""

import contextlib
import getpass
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from http import HTTPStatus
from typing import Unpack

from gridconsole.client.api import Client
from gridconsole.client.errors import GridError
from gridconsole.client.policy import QueueState
from gridconsole.client.records import Attempt, Job, JobFilter, JobRow, Task
from gridconsole.formats.indices import common, count_of, format_indices, merged, parse_indices

_PAGE = 1000
DEFAULT_QUEUE = "default"  # Shown for a job in a pool without queues, since the other schedulers always have one.
UNFINISHED = ("queued", "running")
EVERY_STATE = (*UNFINISHED, "completed", "failed", "cancelled")
_ARRAY_VARIABLES = ("SLURM_ARRAY_TASK_ID", "PBS_ARRAY_INDEX", "PBS_ARRAYID")
_Waiting = dict[tuple[str, str], list[range]]  # Indices, by state and reason.


def queue_of(job: JobRow) -> str:
    return job.queue or DEFAULT_QUEUE


@dataclass(frozen=True)
class Entry:
    queue: "Queue"
    job: JobRow
    state: str  # A task's, or `held`.
    indices: Sequence[range] | None = None  # None for the job as a whole.
    task: Task | None = None
    reason: str = ""  # Of tasks that have not started.

    @property
    def details(self) -> Job:
        return self.queue.details(self.job)

    @property
    def index(self) -> int:
        return self.indices[0].start if self.indices else 0

    @property
    def count(self) -> int:
        return count_of(self.indices) if self.indices else self.job.task_count

    @cached_property
    def attempt(self) -> Attempt | None:
        """Asked for only when it is shown, so that a long list of plain jobs takes few requests."""
        if self.state in ("queued", "held") or self.job.started_at is None:
            return None
        task = self.task
        if self.indices is None and self.job.task_count == 1:
            task = next(self.queue.tasks(self.job), None)
        return task.attempts[-1] if task and task.attempts else None

    @property
    def nodes(self) -> list[str]:
        return self.attempt.nodes if self.attempt else []

    @property
    def started_at(self) -> datetime | None:
        if self.attempt:
            return self.attempt.started_at
        return None if self.state in ("queued", "held") or self.indices else self.job.started_at

    @property
    def ended_at(self) -> datetime | None:
        return (self.attempt and self.attempt.ended_at) or self.job.finished_at

    @property
    def run_s(self) -> int:
        began = self.started_at
        return max(0, int(((self.ended_at or datetime.now(UTC)) - began).total_seconds())) if began else 0

    @property
    def exit_code(self) -> int | None:
        return self.attempt.exit_code if self.attempt else None

    @property
    def hold_reason(self) -> str:
        return (self.reason or self.job.why or "Held") if self.state == "held" else ""

    def one_by_one(self) -> Iterator["Entry"]:
        if self.indices is None:
            yield self
        for run in self.indices or ():
            yield from (replace(self, indices=[range(index, index + 1)]) for index in run)


def indices_in(entries: Sequence[Entry]) -> list[range] | None:
    """Of entries of one job. None if one stands for all of it."""
    if any(entry.indices is None for entry in entries):
        return None
    return merged(run for entry in entries for run in entry.indices or ())


class Queue:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._details: dict[int, Job] = {}
        self._expected_starts: dict[int, datetime | None] = {}

    @cached_property
    def me(self) -> str:
        return self.client.me().name

    @cached_property
    def pool(self) -> str:
        """The one that jobs are submitted to."""
        return next((pool.name for pool in self.client.pools(limit=1)), "")

    @cached_property
    def queues(self) -> list[QueueState]:
        return self.client.queues(self.pool).items if self.pool else []

    def owner_for(self, name: str) -> str:
        """Scripts say `-u $USER`, which need not be their owner's name on the console."""
        with contextlib.suppress(KeyError, OSError):
            if name == getpass.getuser():
                return self.me
        return name

    def jobs(self, owners: Iterable[str] = (), **wanted: Unpack[JobFilter]) -> list[JobRow]:
        """Oldest first."""
        found: dict[int, JobRow] = {}
        for owner in {self.owner_for(name) for name in owners} or {""}:
            offset, wanted["owner"] = 0, owner or None
            while True:
                page = self.client.jobs(limit=_PAGE, offset=offset, **wanted)
                found |= {job.id: job for job in page}
                # Pages overlap, so that a job is not passed over when newer ones finish meanwhile.
                if offset + _PAGE >= page.count:
                    break
                offset += _PAGE - _PAGE // 10
        return [found[job_id] for job_id in sorted(found)]

    def find(self, job_id: int) -> Job | None:
        try:
            if job_id not in self._details:
                self._details[job_id] = self.client.job(job_id)
        except GridError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return self._details.get(job_id)

    def details(self, job: JobRow) -> Job:
        if job.id not in self._details:
            self._details[job.id] = self.client.job(job.id)
        return self._details[job.id]

    def expected_start(self, job: JobRow) -> datetime | None:
        if job.id not in self._expected_starts:
            self._expected_starts[job.id] = None if job.summary is None else self.client.estimate(job.id).starts_at
        return self._expected_starts[job.id]

    def tasks(self, job: JobRow, state: str | None = None, start: int = 0, stop: int | None = None) -> Iterator[Task]:
        """None of another user's, unless you may inspect them."""
        if job.summary is None:
            return
        while stop is None or start < stop:
            limit = _PAGE if stop is None else min(_PAGE, stop - start)
            page = self.client.tasks(job.id, state=state, limit=limit, offset=start)
            yield from page
            if (start := start + limit) >= page.count:
                return

    def whole(self, job: JobRow) -> Entry:
        return Entry(self, job, "running" if job.counts["running"] else job.state)

    def is_array(self, job: JobRow) -> bool:
        variables = (job.env if isinstance(job, Job) else None) or {}
        return job.task_count > 1 or any("%{task" in variables.get(name, "") for name in _ARRAY_VARIABLES)

    def entries(self, job: JobRow, states: Sequence[str] = UNFINISHED, only: list[range] | None = None) -> list[Entry]:
        """Of the tasks in these states, and with these indices."""
        if job.summary is None or not (self.is_array(job) or only or job.part_of):
            whole = self.whole(job)
            return [whole] if ("queued" if whole.state == "held" else whole.state) in states else []
        found: list[Entry] = []
        waiting: _Waiting = defaultdict(list)
        for task in self._read_tasks(job, states, waiting):
            if task.state in states and task.attempts and task.state != "queued":
                found.append(Entry(self, job, task.state, [range(task.index, task.index + 1)], task))
            elif task.state in states:
                is_held = task.state == "queued" and (job.state == "held" or task.reason)
                waiting["held" if is_held else task.state, task.reason].append(range(task.index, task.index + 1))
        found[:0] = [
            Entry(self, job, state, merged(runs), reason=why) for (state, why), runs in waiting.items() if runs
        ]
        if only is None:
            return found
        return [replace(entry, indices=runs) for entry in found if (runs := common(entry.indices or (), only))]

    def _read_tasks(self, job: JobRow, states: Sequence[str], waiting: _Waiting) -> Iterator[Task]:
        """The queued tasks of a large array go straight into `waiting`, without being read one by one."""
        if job.task_count <= _PAGE:
            yield from self.tasks(job)
            return
        for state in states:
            if state != "queued":
                yield from self.tasks(job, state)
            elif count := self.client.tasks(job.id, state=state, limit=1).count:
                waiting["held" if job.state == "held" else state, ""] += self._queued_runs(job, 0, count)

    def _queued_runs(self, job: JobRow, start: int, stop: int) -> list[range]:
        if stop - start <= _PAGE:
            return [range(task.index, task.index + 1) for task in self.tasks(job, "queued", start, stop)]
        ends = [task.index for at in (start, stop - 1) for task in self.tasks(job, "queued", at, at + 1)]
        if len(ends) == 2 and ends[1] - ends[0] == stop - start - 1:
            return [range(ends[0], ends[1] + 1)]
        middle = (start + stop) // 2
        return self._queued_runs(job, start, middle) + self._queued_runs(job, middle, stop)

    def cancel(self, job: JobRow, only: list[range] | None = None) -> bool:
        """Returns whether there was anything left to cancel."""
        if only is not None:
            only = common(only, parse_indices(self.details(job).indices))
        if job.is_finished or only == []:
            return False
        try:
            if only is None or count_of(only) == job.task_count:
                self.client.cancel(job.id)
            else:
                self.client.cancel_tasks(job.id, format_indices(only))
        except GridError as error:
            if error.status == HTTPStatus.FORBIDDEN or not self.client.job(job.id).finished_at:
                raise
            return False
        return True
