"""Waiting jobs, in lines of those that the order cannot tell apart but by age, so that a pass looks only at heads."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from gridconsole.scheduler.model import Job
from gridconsole.scheduler.shapes import Shape


@dataclass(eq=False, slots=True)
class Line:
    key: Hashable
    shape: Shape
    owner: int
    priority: int
    tasks: int = 0
    jobs: dict[int, Job] = field(default_factory=dict)
    ids: list[int] = field(default_factory=list)  # A heap. One that has left is dropped when it reaches the top.

    @property
    def head(self) -> Job:
        while (job := self.jobs.get(self.ids[0])) is None:
            heapq.heappop(self.ids)
        return job


class Lines:
    def __init__(self) -> None:
        self.by_shape: dict[Shape, dict[Hashable, Line]] = {}
        self.tasks_by_owner: dict[int, int] = {}
        self.mixed_owners: set[int] = set()  # Those whose jobs differ in priority.
        self.changed: set[Shape] = set()  # Those that have gained or lost a line.
        self._priorities: dict[int, Counter[int]] = {}
        self._places: dict[int, tuple[Line, int]] = {}  # With the tasks that it had waiting when last seen.

    def jobs(self) -> Iterable[Job]:
        return (line.jobs[job_id] for job_id, (line, _) in self._places.items())

    def put(self, job: Job, shape: Shape) -> None:
        request = job.request
        key = job.owner, job.priority, request.project, request.time_limit_s, request.resources
        line, counted = self._places.get(job.id, (None, 0))
        if line is None or line.shape is not shape or line.key != key:
            self.remove(job)
            line, counted = self._line(shape, key, job), 0
            line.jobs[job.id] = job
            heapq.heappush(line.ids, job.id)
        self._places[job.id] = line, job.tasks.count
        line.tasks += job.tasks.count - counted
        self.tasks_by_owner[job.owner] = self.tasks_by_owner.get(job.owner, 0) + job.tasks.count - counted

    def _line(self, shape: Shape, key: Hashable, job: Job) -> Line:
        lines = self.by_shape.setdefault(shape, {})
        if (line := lines.get(key)) is None:
            line = lines[key] = Line(key, shape, job.owner, job.priority)
            if job.owner not in self._priorities:
                self._priorities[job.owner] = Counter()
            self._priorities[job.owner][job.priority] += 1
            if len(self._priorities[job.owner]) > 1:
                self.mixed_owners.add(job.owner)
            self.changed.add(shape)
        return line

    def remove(self, job: Job) -> None:
        if (place := self._places.pop(job.id, None)) is None:
            return
        line, counted = place
        del line.jobs[job.id]
        line.tasks -= counted
        self.tasks_by_owner[line.owner] -= counted
        if not line.jobs:
            self._close(line)

    def _close(self, line: Line) -> None:
        lines, priorities = self.by_shape[line.shape], self._priorities[line.owner]
        del lines[line.key]
        if not lines:
            del self.by_shape[line.shape]
            self.changed.discard(line.shape)
        priorities[line.priority] -= 1
        if not priorities[line.priority]:
            priorities.pop(line.priority)
        if len(priorities) < 2:
            self.mixed_owners.discard(line.owner)
        if not priorities:
            del self._priorities[line.owner], self.tasks_by_owner[line.owner]
