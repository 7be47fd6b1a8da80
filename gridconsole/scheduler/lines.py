"""Waiting jobs, in one line per shape and owner, so that a pass looks only at the head of each."""

import heapq
from collections.abc import Callable
from typing import Any

from gridconsole.scheduler.model import Job
from gridconsole.scheduler.shapes import Shape


class Lines:
    def __init__(self) -> None:
        self._heaps: dict[Shape, dict[int, list[tuple[int, int]]]] = {}
        # An entry that no longer agrees with this is stale, and is dropped when it reaches the head.
        self._places: dict[int, tuple[Job, Shape, int]] = {}

    def shapes(self) -> list[Shape]:
        return list(self._heaps)

    def jobs(self) -> list[Job]:
        return [place[0] for place in self._places.values()]

    def add(self, job: Job, shape: Shape) -> None:
        place = (job, shape, job.priority)
        if self._places.get(job.id) != place:
            self._places[job.id] = place
            heapq.heappush(self._heaps.setdefault(shape, {}).setdefault(job.owner, []), (-job.priority, job.id))

    def first(self, shape: Shape, standing: Callable[[int], Any]) -> Job | None:
        """The head of the line of whichever owner has the least standing."""
        while owners := self._heaps.get(shape):
            if job := self.head(shape, min(owners, key=standing)):
                return job
        return None

    def head(self, shape: Shape, owner: int) -> Job | None:
        owners = self._heaps.get(shape, {})
        heap = owners.get(owner, [])
        while heap:
            negated_priority, job_id = heap[0]
            place = self._places.get(job_id)
            if place is not None and place[1] is shape and place[2] == -negated_priority:
                if place[0].wants_claim:
                    return place[0]
                del self._places[job_id]
            heapq.heappop(heap)
        owners.pop(owner, None)
        if not owners:
            self._heaps.pop(shape, None)
        return None
