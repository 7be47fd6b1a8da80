"""Every waiting shape's match, kept current one node at a time and within a budget of time."""

import heapq
from collections.abc import Callable, Iterable

from gridconsole.classad import ANYTHING, Ad
from gridconsole.scheduler.alike import Partition
from gridconsole.scheduler.marks import Mark, renamed
from gridconsole.scheduler.match import Match
from gridconsole.scheduler.model import Node, Slot
from gridconsole.scheduler.room import spare_of
from gridconsole.scheduler.shapes import Shape

SWEEP_EVERY_S = 1.0  # For expressions that read the clock.
BUDGET_S = 0.008  # For evaluating expressions in one pass. What is left over waits for the next.
_SWEEP_REST = 20  # A match that is slow to judge rests this many times as long between sweeps.
_KEPT_UNUSED_S = 2.0
_SPARE_PARTITIONS = 8

Stopwatch = Callable[[], float]
Sight = tuple[frozenset[str], frozenset[Mark]]


class Matches:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._slots: dict[Slot, None] = {}
        self._partitions: dict[Sight, tuple[Partition, dict[Match, None]]] = {}
        self._by_shape: dict[Shape, Match] = {}
        self._loosened: dict[Node, None] = {}
        self._tidied_at = 0.0
        self.unsuited: list[Shape] = []  # Waiting shapes that no slot would take, as of the last pass.

    def of(self, shape: Shape, now: float) -> Match:
        if (match := self._by_shape.get(shape)) is None:
            match = self._by_shape[shape] = Match(shape)
        match.used_at = now
        return match

    def may_have_room(self, shape: Shape, now: float) -> bool:
        match = self._by_shape.get(shape) or self.of(shape, now)
        if match.may_have_room:
            return True
        return shape.on_cpus is not None and match.is_ready and self.of(shape.on_cpus, now).may_have_room

    def _advance(self, match: Match, now: float) -> None:
        if match.partition:
            match.judge_next(now)
            return
        if (sight := (match.shape.reads, match.shape.marks)) not in self._partitions:
            self._partitions[sight] = self._partition_for(match.shape), {}
        partition, users = self._partitions[sight]
        match.begin(partition)
        users[match] = None

    def _partition_for(self, shape: Shape) -> Partition:
        for (reads, marks), (partition, _) in self._partitions.items():
            if reads == shape.reads and (names := renamed(marks, shape.marks)):
                return partition.copy(shape.marks, names)
        return Partition(shape.reads, self._slots, shape.marks)

    def add(self, slot: Slot) -> None:
        self._slots[slot] = None
        self.loosen(slot.node)
        for partition, users in self._partitions.values():
            self._enter(slot, partition, users)

    def remove(self, slot: Slot) -> None:
        del self._slots[slot]
        for partition, users in self._partitions.values():
            _leave(slot, partition, users)

    def change_ad(self, slot: Slot, ad: Ad) -> None:
        changed = {name for name in slot.ad.keys() | ad.keys() if slot.ad.get(name) != ad.get(name)}
        slot.ad = ad
        for (reads, _), (partition, users) in self._partitions.items():
            if (ANYTHING in reads or not reads.isdisjoint(changed)) and partition.is_misfiled(slot):
                _leave(slot, partition, users)
                self._enter(slot, partition, users)

    def _enter(self, slot: Slot, partition: Partition, users: Iterable[Match]) -> None:
        alike = partition.add(slot)
        self.loosen(slot.node)
        for match in users if len(alike.slots) == 1 else ():
            match.unjudged.append(alike)

    def loosen(self, node: Node) -> None:
        """The node may have room that it did not have."""
        self._loosened[node] = None

    def reconsider_loosened(self) -> bool:
        if not self._loosened:
            return False
        slots = [slot for node in self._loosened for slot in node.slots]
        self._loosened.clear()
        for slot in slots:
            slot.spare = spare_of(slot)
        for match in self._by_shape.values() if slots else ():
            match.reconsider(slots)
        return bool(slots)

    @property
    def is_behind(self) -> bool:
        return any(match.is_behind for match in self._by_shape.values())

    def catch_up(self, waiting: Iterable[Shape], now: float) -> None:
        plainest = []
        for shape in waiting:
            match = self.of(shape, now)
            plainest.append((shape, self.of(shape.on_cpus, now) if shape.on_cpus else match))
        if abs(now - self._tidied_at) >= SWEEP_EVERY_S / 2:
            self._tidy(now)
        self.reconsider_loosened()
        self._judge_within_budget(now)
        self.unsuited = [shape for shape, match in plainest if match.is_ready and not match.suited]

    def _judge_within_budget(self, now: float) -> None:
        """The match that has had the least time goes next, so that a slow expression delays only its own jobs."""
        behind = [
            (match.cost_s, number, match) for number, match in enumerate(self._by_shape.values()) if match.is_behind
        ]
        if not behind:
            return
        heapq.heapify(behind)
        began = last = self._stopwatch()
        while behind and last - began < BUDGET_S:
            _, number, match = heapq.heappop(behind)
            self._advance(match, now)
            previous, last = last, self._stopwatch()
            match.cost_s += last - previous
            if match.is_behind:
                heapq.heappush(behind, (match.cost_s, number, match))
            else:
                match.sweep_at = min(match.sweep_at, now) + max(SWEEP_EVERY_S, _SWEEP_REST * match.cost_s)
                match.cost_s = 0.0

    def _tidy(self, now: float) -> None:
        self._tidied_at = now
        for match in list(self._by_shape.values()):
            if now - match.used_at > _KEPT_UNUSED_S:
                del self._by_shape[match.shape]
                if match.partition:
                    del self._partitions[match.shape.reads, match.shape.marks][1][match]
            elif match.timed and not match.unjudged and now >= match.sweep_at:
                match.sweep_at = now
                match.unjudged.extend(match.timed)
        for sight in [sight for sight, (_, users) in self._partitions.items() if not users][:-_SPARE_PARTITIONS]:
            del self._partitions[sight]


def _leave(slot: Slot, partition: Partition, users: Iterable[Match]) -> None:
    alike = partition.remove(slot)
    for match in () if alike.slots else users:
        match.forget(alike)
