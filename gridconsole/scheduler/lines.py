"""Waiting jobs, in one line per owner and shape, so that a pass looks only at the head of each."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from gridconsole.scheduler.model import Job, Shape


class LineKey(NamedTuple):
    owner: int
    shape: Shape


class Lines:
    def __init__(self) -> None:
        self._heaps: dict[LineKey, list[tuple[int, int]]] = {}
        # An entry that no longer agrees with this is stale, and is dropped when it reaches the head.
        self._places: dict[int, tuple[Job, LineKey, int]] = {}

    def __iter__(self) -> Iterator[LineKey]:
        return iter(list(self._heaps))

    def add(self, job: Job) -> None:
        key = LineKey(job.owner, job.shape)
        place = (job, key, job.priority)
        if self._places.get(job.id) != place:
            self._places[job.id] = place
            heapq.heappush(self._heaps.setdefault(key, []), (-job.priority, job.id))

    def head(self, key: LineKey) -> Job | None:
        heap = self._heaps.get(key, [])
        while heap:
            negated_priority, job_id = heap[0]
            place = self._places.get(job_id)
            if place is not None and place[1:] == (key, -negated_priority):
                if place[0].wants_claim:
                    return place[0]
                del self._places[job_id]
            heapq.heappop(heap)
        self._heaps.pop(key, None)
        return None
