"""A job's tasks that are not in line: blocked, held or cancelled. They are ranges too, however many they are."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from gridconsole.formats.indices import merged
from gridconsole.jobs.models import TaskRange
from gridconsole.scheduler.ranges import History

Standing = TaskRange.Standing


class Span(NamedTuple):
    first: int
    stop: int
    history: History
    standing: int
    reason: str = ""


class Parking:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        """The spans are in order."""
        self._spans = list(spans)
        self._changed: dict[int, Span | None] = {}
        self.counts = Counter[int]()
        for span in self._spans:
            self.counts[span.standing] += span.stop - span.first

    def __bool__(self) -> bool:
        return bool(self._spans)

    def spans(self, *standings: int) -> list[Span]:
        return [span for span in self._spans if span.standing in standings]

    def runs(self, *standings: int) -> list[range]:
        return merged(range(span.first, span.stop) for span in self.spans(*standings))

    def at(self, index: int) -> Span | None:
        position = bisect_right(self._spans, index, key=lambda span: span.stop)
        return self._spans[position] if position < len(self._spans) and self._spans[position].first <= index else None

    def put(self, span: Span) -> None:
        """None of its tasks is here yet."""
        self.counts[span.standing] += span.stop - span.first
        start = stop = bisect_left(self._spans, span.first, key=lambda each: each.first)
        if start and (before := self._spans[start - 1]).stop == span.first and before[2:] == span[2:]:
            start, span = start - 1, span._replace(first=before.first)
        if stop < len(self._spans) and (after := self._spans[stop]).first == span.stop and after[2:] == span[2:]:
            stop, span = stop + 1, span._replace(stop=after.stop)
        self._replace(start, stop, [span])

    def take(self, run: range) -> list[Span]:
        """Removes whichever of these tasks are here."""
        start = bisect_right(self._spans, run.start, key=lambda span: span.stop)
        stop = bisect_left(self._spans, run.stop, key=lambda span: span.first)
        if not (touched := self._spans[start:stop]):
            return []
        ends = touched[0]._replace(stop=run.start), touched[-1]._replace(first=run.stop)
        self._replace(start, stop, [span for span in ends if span.first < span.stop])
        taken = [span._replace(first=max(span.first, run.start), stop=min(span.stop, run.stop)) for span in touched]
        for span in taken:
            self.counts[span.standing] -= span.stop - span.first
        return taken

    def _replace(self, start: int, stop: int, spans: list[Span]) -> None:
        self._changed.update((span.stop, None) for span in self._spans[start:stop])
        self._changed.update((span.stop, span) for span in spans)
        self._spans[start:stop] = spans

    def drain_changes(self) -> dict[int, Span | None]:
        """By `stop`. None is for one that is gone."""
        changed, self._changed = self._changed, {}
        return changed
