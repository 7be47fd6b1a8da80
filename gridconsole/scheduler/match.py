"""Which slots suit one shape, and which of them may have room for it."""

import bisect
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gridconsole.scheduler.alike import Alike, Partition
from gridconsole.scheduler.limits import Use, uses_on
from gridconsole.scheduler.model import Node, Slot
from gridconsole.scheduler.room import Room, Terms, Way, find_room, spare_of
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.terms import changes_with_time, judge

_SLOTS_COMPARED = 8

Tier = tuple[Way, tuple[float, ...], int]


class Offer(NamedTuple):
    slot: Slot
    terms: Terms
    room: Room


class Match:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.partition: Partition | None = None
        self.suited: dict[Alike, Terms] = {}
        self.unjudged = deque[Alike]()
        self.timed: dict[Alike, None] = {}
        self.is_ready = False  # Until it has seen every slot, it cannot know the best.
        self.kind: tuple[Hashable, float] = shape.kind, math.inf  # With the cores of the smallest slot that suits.
        self.cost_s = 0.0
        self.sweep_at = self.used_at = 0.0
        # Every slot that has room is here, in its own tier or a better one. Those without are dropped as they are met.
        self._tiers: dict[Tier, dict[Slot, None]] = {}
        self._order: list[Tier] = []

    @property
    def is_behind(self) -> bool:
        return self.partition is None or bool(self.unjudged)

    def begin(self, partition: Partition) -> None:
        self.partition = partition
        self.unjudged.extend(partition.classes.values())
        self.is_ready = not self.unjudged

    def judge_next(self, now: float) -> None:
        alike = self.unjudged.popleft()
        if alike.slots:
            terms = judge(self.shape, alike.sample, now)
            if terms is None:
                self.suited.pop(alike, None)
            elif terms != self.suited.get(alike):
                self.suited[alike] = terms
                self.kind = self.shape.kind, min(self.kind[1], alike.sample.cpus)
                self._file_likely(terms, alike.slots)
            if changes_with_time(self.shape, alike.sample):
                self.timed[alike] = None
        self.is_ready = self.is_ready or not self.unjudged

    def forget(self, alike: Alike) -> None:
        self.suited.pop(alike, None)
        self.timed.pop(alike, None)

    def terms_of(self, slot: Slot) -> Terms | None:
        alike = self.partition and self.partition.class_of.get(slot)
        return self.suited.get(alike) if alike else None

    @property
    def may_have_room(self) -> bool:
        return self.is_ready and bool(self._order)

    def could_wait_for_room(self, is_forbidden: Callable[[Terms], bool]) -> bool:
        if self.shape.nodes == 1:
            return any(terms.fits_when_idle and not is_forbidden(terms) for terms in self.suited.values())
        sizes = Counter[Hashable]()
        for alike, terms in self.suited.items():
            nodes = {slot.node for slot in alike.slots} if alike.sample.number else alike.slots
            sizes[terms.domain] += len(nodes) * (terms.fits_when_idle and not is_forbidden(terms))
        return max(sizes.values(), default=0) >= self.shape.nodes

    @property
    def slot_count(self) -> int:
        return sum([len(alike.slots) for alike in self.suited])

    @property
    def uses(self) -> set[Use]:
        return uses_on(self.shape.nodes, self.suited.values())

    def slots_worth_emptying(self) -> Iterator[Slot]:
        return (slot for alike, terms in self.suited.items() if terms.fits_when_idle for slot in alike.slots)

    def reconsider(self, slots: Iterable[Slot]) -> None:
        for slot in slots if self.suited else ():
            if terms := self.terms_of(slot):
                self._file_likely(terms, (slot,))

    def _file_likely(self, terms: Terms, slots: Collection[Slot]) -> None:
        cpus, memory_mb = terms.amount
        if not (terms.gpu_count or terms.host):
            slots = [slot for slot in slots if slot.spare.cpus >= cpus and slot.spare.memory_mb >= memory_mb]
        if standing := [slot for slot in slots if not slot.node.is_elastic]:
            self._file(_tier(Way.OUTRIGHT, terms, standing[0]), standing)
        for slot in slots:
            if slot.node.is_elastic:
                self._file(_tier(Way.OUTRIGHT, terms, slot), (slot,))

    def _file(self, tier: Tier, slots: Iterable[Slot]) -> None:
        if tier not in self._tiers:
            self._tiers[tier] = {}
            bisect.insort(self._order, tier)
        self._tiers[tier].update(dict.fromkeys(slots))

    def best(self, is_allowed: Callable[[Offer], bool]) -> list[Offer]:
        """One for each of a task's nodes, or none."""
        if self.shape.nodes == 1:
            return self._search(lambda offers: _least_crowded(filter(is_allowed, offers)))
        if sum(map(len, self._tiers.values())) < self.shape.nodes:
            return []
        gathered = defaultdict[Hashable, dict[Node, Offer]](dict)

        def gather(offers: Iterator[Offer]) -> list[Offer]:
            for offer in filter(is_allowed, offers):
                together = gathered[offer.terms.domain]
                together.setdefault(offer.slot.node, offer)
                if len(together) == self.shape.nodes:
                    return list(together.values())
            return []

        return self._search(gather)

    def as_good_on(self, nodes: Iterable[Node], best: Offer, is_allowed: Callable[[Offer], bool]) -> Offer:
        """On the first of these nodes that has one which ranks no lower. Otherwise `best` itself."""
        for slot in (slot for node in nodes for slot in node.slots):
            if (terms := self.terms_of(slot)) and (room := find_room(terms, slot)):
                offer = Offer(slot, terms, room)
                is_no_worse = _tier(room.way, terms, slot) <= _tier(best.room.way, best.terms, best.slot)
                if is_no_worse and _crowding(offer)[:2] <= _crowding(best)[:2] and is_allowed(offer):
                    return offer
        return best

    def _search(self, pick: Callable[[Iterator[Offer]], list[Offer]]) -> list[Offer]:
        """Offers it each tier in turn, until it picks some."""
        position = 0
        while self.is_ready and position < len(self._order):
            tier, misplaced = self._order[position], list[Slot]()
            offers = pick(self._offers_in(tier, misplaced))
            for slot in misplaced:
                del self._tiers[tier][slot]
            if offers:
                return offers
            position = self._order.index(tier, position)  # Slots may have moved to new tiers around it.
            if self._tiers[tier]:
                position += 1
            else:
                del self._tiers[tier], self._order[position]
        return []

    def _offers_in(self, tier: Tier, misplaced: list[Slot]) -> Iterator[Offer]:
        for slot in self._tiers[tier]:
            terms = self.terms_of(slot)
            room = terms and find_room(terms, slot)
            if terms and room and _tier(room.way, terms, slot) <= tier:
                yield Offer(slot, terms, room)
                continue
            misplaced.append(slot)
            slot.spare = spare_of(slot)
            if terms and room:
                self._file(_tier(room.way, terms, slot), (slot,))

    def took(self, offer: Offer) -> None:
        """Sends the slot to the back, so that successive starts go round the nodes."""
        slots = self._tiers.get(_tier(offer.room.way, offer.terms, offer.slot), {})
        if offer.slot in slots:
            slots[offer.slot] = slots.pop(offer.slot)


def _tier(way: Way, terms: Terms, slot: Slot) -> Tier:
    """Elastic nodes are filled last, and always in the same order, so that the rest of them fall idle and stop."""
    return way, terms.preference, slot.node.id if slot.node.is_elastic and way is Way.OUTRIGHT else 0


def _least_crowded(offers: Iterator[Offer]) -> list[Offer]:
    first = list(islice(offers, _SLOTS_COMPARED))
    return [min(first, key=_crowding)] if len(first) > 1 else first


def _crowding(offer: Offer) -> tuple[int, int, float]:
    """A fixed slot is taken whole, so the smallest that will do is best."""
    node = offer.slot.node
    return len(offer.room.victims), offer.terms.amount.cpus, node.load.cpus / node.cpus
