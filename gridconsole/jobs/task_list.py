"""A job's tasks. They have no rows: each is read from its attempts, or from the range that it waits in."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import overload

from gridconsole.jobs.models import Attempt, Job, TaskRange, TaskState
from gridconsole.ui.refusals import NotFound

_ENDED_AS: dict[int, TaskState] = {
    TaskRange.Standing.CANCELLED: TaskState.CANCELLED,
    TaskRange.Standing.FAILED: TaskState.FAILED,
    TaskRange.Standing.COMPLETED: TaskState.COMPLETED,
}
_SET_ASIDE = TaskRange.Standing.HELD, *_ENDED_AS


@dataclass(frozen=True)
class Task:
    job_id: int
    index: int
    state: str
    attempts: list[Attempt]
    parked_because: str = ""

    @property
    def current(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].current else None

    @property
    def exit_code(self) -> int | None:
        return self.current.exit_code if self.current else None

    @property
    def node(self) -> str | None:
        return self.current.node.name if self.current else None

    @property
    def reason(self) -> str:
        return self.current.reason if self.current else self.parked_because

    def attempt(self, number: int | None) -> Attempt | None:
        """The one with that number, else the latest, if there is one."""
        if number is None:
            return self.attempts[-1] if self.attempts else None
        for attempt in self.attempts:
            if attempt.number == number:
                return attempt
        raise NotFound(f"Task {self.index} of job {self.job_id} has no attempt {number}.")


def gpus_of(attempt: Attempt) -> list[str]:
    return attempt.gpu_uuids.split(",") if attempt.gpu_uuids else []


def _waiting_state(job: Job) -> TaskState:
    return TaskState.CANCELLED if job.state == Job.State.CANCELLED else TaskState.QUEUED


def _read(job: Job, indices: Sequence[int]) -> list[Task]:
    if not indices:
        return []
    rows = Attempt.objects.filter(job=job, task_index__in=indices).select_related("node").defer("stdout", "stderr")
    attempts = defaultdict(list)
    for attempt in rows.order_by("task_index", "number"):
        # One that was only sent ahead may yet be recalled without trace, so it is not shown.
        if attempt.state != Attempt.State.QUEUED:
            attempts[attempt.task_index].append(attempt)
    set_aside = job.ranges.filter(standing__in=_SET_ASIDE, stop__gt=min(indices), first__lte=max(indices))
    spans = list(set_aside.order_by("stop")) if job.cancelled or job.parked or job.account else []
    return [_task(job, index, attempts[index], spans) for index in indices]


def _task(job: Job, index: int, attempts: list[Attempt], spans: list[TaskRange]) -> Task:
    if attempts and attempts[-1].current:
        return Task(job.id, index, attempts[-1].state, attempts)
    position = bisect_right(spans, index, key=lambda span: span.stop)
    if position == len(spans) or index < (span := spans[position]).first:
        return Task(job.id, index, _waiting_state(job), attempts)
    return Task(job.id, index, _ENDED_AS.get(span.standing, _waiting_state(job)), attempts, span.reason)


def find_task(job: Job, index: int) -> Task:
    if not any(index in run for run in job.runs):
        known = f"are {job.indices[:200]}" if job.indices else f"run from 0 to {job.task_count - 1}"
        raise NotFound(f"Job {job.id} has no task {index}; its indices {known}.")
    return _read(job, [index])[0]


class TaskList(Sequence[Task]):
    """The job's tasks in order, or those in one state. Only the part that is sliced out is read."""

    def __init__(self, job: Job, state: str | None = None) -> None:
        self._job = job
        self._state = state

    def __len__(self) -> int:
        return self._job.counts[self._state] if self._state else self._job.task_count

    @overload
    def __getitem__(self, key: int) -> Task: ...
    @overload
    def __getitem__(self, key: slice) -> list[Task]: ...
    def __getitem__(self, key: int | slice) -> Task | list[Task]:
        if isinstance(key, int):
            return self[key : key + 1][0]
        start, stop, _ = key.indices(len(self))
        return _read(self._job, list(self._indices(start, stop)))

    def _indices(self, start: int, stop: int) -> Iterable[int]:
        if not self._state:
            return islice(_skipping(((run.start, run.stop) for run in self._job.runs), start), stop - start)
        current = self._job.attempts.filter(state=self._state, current=True).order_by("task_index")
        indices = current.values_list("task_index", flat=True)
        if self._state not in (TaskState.QUEUED, TaskState.CANCELLED) and not self._job.account:
            return indices[start:stop]
        standings = [
            each for each in TaskRange.Standing if _ENDED_AS.get(each, _waiting_state(self._job)) == self._state
        ]
        ranges = self._job.ranges.filter(standing__in=standings).order_by("stop").values_list("first", "stop")
        spans = heapq.merge(((index, index + 1) for index in indices[:stop]), ranges[:stop])
        return islice(_skipping(spans, start), stop - start)


def _skipping(spans: Iterable[tuple[int, int]], skipped: int) -> Iterator[int]:
    for first, stop in spans:
        yield from range(first + skipped, stop)
        skipped = max(0, skipped - (stop - first))
