"""A job's waiting tasks, kept as ranges so that a million cost the same as one."""

import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gridconsole.formats.indices import overlapping, without


class History(NamedTuple):
    """What has happened to a task so far."""

    attempts: int = 0
    failures: int = 0
    losses: int = 0


FRESH = History()
_FRONT = 50


@dataclass(slots=True)
class Range:
    first: int
    stop: int
    history: History = FRESH


class WaitingTasks:
    def __init__(self, ranges: Iterable[Range] = ()) -> None:
        self._ranges = deque(ranges)
        self._changed: dict[int, Range] = {}
        self.count = sum(each.stop - each.first for each in self._ranges)

    def take(self) -> tuple[int, History]:
        head = self._ranges[0]
        head.first += 1
        self.count -= 1
        self._changed[head.stop] = head
        if head.first == head.stop:
            self._ranges.popleft()
        return head.first - 1, head.history

    def is_near_front(self, index: int) -> bool:
        """Whether it is among the next few ranges, as a task that was put back lately is."""
        return any(each.first <= index < each.stop for each in itertools.islice(self._ranges, _FRONT))

    def put_back(self, index: int, history: History) -> None:
        """Makes the task next in line."""
        if self._ranges and (self._ranges[0].first, self._ranges[0].history) == (index + 1, history):
            self._ranges[0].first = index
        else:
            self._ranges.appendleft(Range(index, index + 1, history))
        self._note_added(self._ranges[0])

    def append(self, index: int, history: History) -> None:
        self.extend(Range(index, index + 1, history))

    def extend(self, added: Range) -> None:
        """Makes the tasks last in line."""
        if (size := added.stop - added.first) <= 0:
            return
        if self._ranges and (self._ranges[-1].stop, self._ranges[-1].history) == (added.first, added.history):
            self._ranges[-1].stop = added.stop
            self._changed[added.first] = Range(added.first, added.first)
        else:
            self._ranges.append(added)
        self._note_added(self._ranges[-1], size)

    def _note_added(self, grown: Range, size: int = 1) -> None:
        self._changed[grown.stop] = grown
        self.count += size

    def ranges(self) -> list[Range]:
        return list(self._ranges)

    def take_out(self, runs: list[range]) -> list[Range]:
        """Removes whichever of these tasks are waiting."""
        taken, kept = [], deque[Range]()
        for each in self._ranges:
            whole = range(each.first, each.stop)
            if not (cuts := overlapping(runs, whole)):
                kept.append(each)
                continue
            taken += [Range(cut.start, cut.stop, each.history) for cut in cuts]
            self._changed[each.stop] = Range(each.stop, each.stop)
            for rest in without([whole], cuts):
                kept.append(Range(rest.start, rest.stop, each.history))
                self._changed[rest.stop] = kept[-1]
        self._ranges = kept
        self.count -= sum(each.stop - each.first for each in taken)
        return taken

    def drain_changes(self) -> list[Range]:
        """The ranges that differ since the last call, each identified by its `stop`. An empty one is gone."""
        changed, self._changed = self._changed, {}
        return list(changed.values())
