"""Room that is held for a job which does not fit yet, and what may run there meanwhile."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain, islice

from gridconsole.scheduler.limits import Limits
from gridconsole.scheduler.match import Match, Offer
from gridconsole.scheduler.model import Claim, Job, Load, Node, Slot
from gridconsole.scheduler.predict import expected_end
from gridconsole.scheduler.room import Terms, place

_CHOOSE_EVERY_S = 1.0
_WORTH_MOVING = 0.8  # Of the wait. Moving gives up what has been drained so far.
_SAMPLED = 64  # Slots, for a job on one node. With the one on offer, which has just had a task end, they are enough.
_SPARE_CANDIDATES = 8


class Hold:
    """A firm one goes by time limits, and so cannot be pushed back. Any other goes by predictions."""

    def __init__(self, job: Job, match: Match, limits: Limits) -> None:
        self.job, self.match, self._limits = job, match, limits
        self._slots: dict[Slot, None] = {}
        self._chosen_at = -math.inf
        self._let_in: set[Claim] = set()  # Beside the job, with nothing to say when they will end.
        self.renew(0.0, is_firm=False)

    def renew(self, now: float, *, is_firm: bool) -> None:
        self._now, self.is_firm = now, is_firm
        self._starts_at: float | None = None  # Worked out only when it matters.
        self._loads: dict[Slot, Load] = {}  # As they will be then.

    def _terms_on(self, slot: Slot) -> Terms | None:
        terms = self.match.terms_of(slot)
        return terms if terms and terms.fits_when_idle and not self._limits.forbids(self.job.request, terms) else None

    def terms_against(self, offer: Offer) -> Terms | None:
        """None where the job has no use for the room, or could only borrow it from the one that is offered it."""
        slot, terms = offer.slot, self._terms_on(offer.slot)
        if terms is None or (terms.is_guest and offer.terms.host):
            return None
        if offer.room.is_own_reserve:
            is_entitled = (each for each in terms.gpus if each.is_usable and any(each.own) and terms.gpu_count)
            return terms if any(slot.gpus[each.position].uuid in offer.room.gpus for each in is_entitled) else None
        return terms

    def admits(self, offer: Offer, run_s: float, instead_of: Claim | None = None) -> bool:
        """Whether a task would end before the job can start, or leave it enough."""
        slot = offer.slot
        if (terms := self.terms_against(offer)) is None:
            return True
        if self._starts_at is None:
            self._starts_at = self._plan(slot)
        if slot not in self._slots or self._now + run_s <= self._starts_at:
            return True
        if instead_of or (load := self._loads.get(slot)) is None:
            others = (each for each in slot.node.claims if each is not instead_of)
            staying = (each for each in others if each.is_streaming or self._end(each) > self._starts_at)
            load = Load.of(staying)
            if not instead_of:
                self._loads[slot] = load
        cpus, memory_mb = offer.terms.amount
        both = Load(load.cpus + cpus, load.memory_mb + memory_mb, load.gpus.union(offer.room.gpus))
        both.slots, both.disk_mb = load.slots | {slot.number}, load.disk_mb + offer.terms.disk_mb
        return place(terms, slot, both) is not None

    def let_in(self, slot: Slot, claim: Claim, run_s: float) -> None:
        if slot in self._slots:
            self._loads.pop(slot, None)
            if run_s == math.inf and not claim.is_promise:
                self._let_in = {claim, *(each for each in self._let_in if each in each.node.claims)}

    def _end(self, claim: Claim) -> float:
        if claim.is_streaming:  # It gives way when asked, and only then.
            return self._now
        return math.inf if claim in self._let_in else expected_end(claim, self._now, by_limit=self.is_firm)

    def _plan(self, offered: Slot) -> float:
        starts_at = max(map(self._has_room_at, self._slots), default=math.inf)
        if starts_at == math.inf:
            self._let_in.clear()
        elif abs(self._now - self._chosen_at) < _CHOOSE_EVERY_S or self.match.slot_count == len(self._slots):
            return starts_at
        self._chosen_at = self._now
        sooner, slots = self._soonest(offered)
        if starts_at == math.inf or sooner - self._now < _WORTH_MOVING * (starts_at - self._now):
            starts_at, self._slots = sooner, dict.fromkeys(slots)
        return starts_at

    def _has_room_at(self, slot: Slot) -> float:
        if (terms := self._terms_on(slot)) is None:
            return math.inf
        ending = sorted([(self._end(claim), at, claim) for at, claim in enumerate(slot.node.claims)], reverse=True)
        # Adding claims from the last to end finds the same moment as removing them from the first.
        load = Load()
        for end, _, claim in ending:
            load.add(claim)
            if place(terms, slot, load) is None:
                return end
        return self._now

    def _soonest(self, offered: Slot) -> tuple[float, list[Slot]]:
        wanted, suited = self.match.shape.nodes, self.match.slots_worth_emptying()
        domains = defaultdict[Hashable, list[tuple[float, int, Slot]]](list)
        for at, slot in enumerate(suited if wanted > 1 else chain((offered,), islice(suited, _SAMPLED))):
            if terms := self._terms_on(slot):
                domains[terms.domain].append((self._rough_wait(terms, slot), at, slot))
        shortlists = [_one_a_node(sorted(each), wanted + _SPARE_CANDIDATES) for each in domains.values()]
        likeliest = heapq.nsmallest(2, (each for each in shortlists if len(each) >= wanted), lambda a: a[wanted - 1])
        timed = [sorted((self._has_room_at(slot), at, slot) for _, at, slot in each)[:wanted] for each in likeliest]
        best = min(timed, key=lambda each: each[-1], default=[])
        return (best[-1][0], [slot for _, _, slot in best]) if best else (math.inf, [])

    def _rough_wait(self, terms: Terms, slot: Slot) -> float:
        """The time until the node is empty, by how much of what runs there has to end."""
        node, load = slot.node, slot.node.load
        to_end = max(
            (load.cpus + terms.amount.cpus - node.cpus) / max(load.cpus, 1),
            (load.memory_mb + terms.amount.memory_mb - node.memory_mb) / max(load.memory_mb, 1),
            (len(load.gpus) + terms.gpu_count - len(node.gpus)) / max(len(load.gpus), 1),
            slot.number > 0 and slot.number in load.slots,
        )
        return to_end * max(load.ends_by - self._now, 1.0)


def _one_a_node(ranked: Iterable[tuple[float, int, Slot]], most: int) -> list[tuple[float, int, Slot]]:
    firsts: dict[Node, tuple[float, int, Slot]] = {}
    for each in ranked:
        firsts.setdefault(each[2].node, each)
        if len(firsts) == most:
            break
    return list(firsts.values())
