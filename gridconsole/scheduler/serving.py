"""One pass over the waiting jobs, in order, that starts what it can and holds room for the first that it cannot."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial

from gridconsole.scheduler.backfill import Hold
from gridconsole.scheduler.books import Books
from gridconsole.scheduler.limits import Stop, Use
from gridconsole.scheduler.lines import Line
from gridconsole.scheduler.match import Match, Offer
from gridconsole.scheduler.model import Claim, Job, Node, Plan, Start, join
from gridconsole.scheduler.order import Key, is_overdue
from gridconsole.scheduler.room import Terms, Way
from gridconsole.scheduler.shapes import Shape

GRACE_S = 60.0  # Under `fair`, how long any job may overtake one that does not fit yet.
MOST_HOLDS = 16
_LEADER_KEPT_S = 1.0
_LINES_RECOMPARED = 500  # In one pass, to find anew the first line of shapes that have no room.
_NOTHING = Use()
_EVICTING = (Way.BY_EVICTING, Way.AFTER_EVICTIONS_UNDER_WAY)


Rank = tuple[bool, float, Key]  # Whether it would be a loan, the slot's RANK negated, and the job's own key.


class Serving:
    def __init__(self, books: Books, now: float, earlier_holds: dict[Hashable, Hold]) -> None:
        self._books, self._now, self._earlier_holds = books, now, earlier_holds
        self._matches, self._order, self._limits = books.fleet.matches, books.order, books.limits
        self._policy = books.fleet.policy
        self.holds: dict[Hashable, Hold] = {}  # One for each kind of job.
        self.kept: dict[Node, Job] = {}
        self.promises: list[Claim] = []
        # Jobs that are counted against their limits as if they ran, or later ones would take each as it came free.
        self.counted_ahead: dict[Hashable, tuple[Job, Use]] = {}
        self._shut_out: dict[Shape, tuple[float, float]] = {}  # Run times that holds leave it no room for.
        self._recompared = 0
        self._changes = 0  # Starts and holds, after each of which a key may have grown.

    def look(self) -> None:
        lines = self._books.lines
        waiting = lines.tasks_by_owner.copy()
        for shape in self._matches.unsuited:
            for line in lines.by_shape.get(shape, {}).values():
                waiting[line.owner] -= line.tasks
        self._order.look_at(waiting, self._books.fleet.cpus, self._now, self._top_priorities())

    def serve(self, plan: Plan) -> None:
        books = self._books
        self.look()
        # Each line begins no lower than it could rank, and within a pass only sinks. So it is enough to correct the
        # first until it is current.
        hope = -math.inf if self._policy.has_ranks else 0.0
        key, matches = self._order.key, self._matches
        heap = [(False, hope, key(line.head, line.shape), 0, line) for line in self._lines_that_matter()]
        heapq.heapify(heap)
        while heap:
            is_loan, node_rank, its_key, seen, line = heap[0]
            shape, changes = line.shape, self._changes
            is_backfill = bool(self.holds) and matches.of(shape, self._now).kind in self.holds
            if not line.jobs or (is_backfill and not matches.may_have_room(shape, self._now)):
                heapq.heappop(heap)
            elif not (job := line.head).wants_claim:
                books.lines.remove(job)
                self._changes += 1
            elif seen != changes and (fresh := key(job, shape, is_backfill)) != its_key:
                heapq.heapreplace(heap, (is_loan, node_rank, fresh, changes, line))
            elif current := self._take_turn(job, shape, (is_loan, node_rank, its_key), plan):
                heapq.heapreplace(heap, (*current, changes, line))
            else:
                heapq.heappop(heap)
        for job, use in self.counted_ahead.values():
            self._limits.count_ahead(job.request, use, -1)

    def _top_priorities(self) -> dict[int, int]:
        """By owner, where they use several. A job that could not start even in an empty pool holds none back."""
        lines, tops = self._books.lines, dict[int, int]()
        for line in (line for each in lines.by_shape.values() for line in each.values()) if lines.mixed_owners else ():
            is_higher = line.owner in lines.mixed_owners and line.priority > tops.get(line.owner, -math.inf)
            if is_higher and self._match_to_wait_in(line.head, line.shape) and not self._stop_of(line.head, line.shape):
                tops[line.owner] = line.priority
        return tops

    def _lines_that_matter(self) -> Iterable[Line]:
        """Of a shape that has no room only the first does, since room may be held for it."""
        books = self._books
        for shape in books.lines.changed:
            books.leaders.pop(shape, None)
        books.lines.changed.clear()
        if len(books.leaders) > 2 * len(books.lines.by_shape):
            books.leaders = {shape: each for shape, each in books.leaders.items() if shape in books.lines.by_shape}
        hopeless = {shape for shape in self._matches.unsuited if not shape.on_cpus}
        for shape, lines in books.lines.by_shape.items():
            if shape in hopeless:
                continue
            if len(lines) <= 2 or self._limits.has_caps or self._matches.may_have_room(shape, self._now):
                yield from lines.values()
            else:
                yield self._leader(shape, lines)

    def _leader(self, shape: Shape, lines: dict[Hashable, Line]) -> Line:
        line, found_at = self._books.leaders.get(shape, (None, 0.0))
        is_stale = abs(self._now - found_at) >= _LEADER_KEPT_S and self._recompared < _LINES_RECOMPARED
        if line is None or not line.jobs or is_stale:
            self._recompared += len(lines)
            line = min(lines.values(), key=lambda each: self._key_if_allowed(each.head, shape))
            self._books.leaders[shape] = line, self._now
        return line

    def _key_if_allowed(self, job: Job, shape: Shape) -> tuple[bool, Key]:
        return self._limits.stop(job.request, _NOTHING) is not None, self._order.key(job, shape)

    def _take_turn(self, job: Job, shape: Shape, rank: Rank, plan: Plan) -> Rank | None:
        """Returns where its line stands now, or None if that has had its turn."""
        key, stop = rank[2], self._stop_of(job, shape)
        if stop and not stop.may_exceed:
            if stop.kind not in ("running", "power") and not stop.is_lasting and self._is_due(key):
                self._count_ahead(stop.subject, job, shape)
            return None
        match, offers = self._offers_for(job, shape)
        if offers:
            is_loan = any(each.room.way is Way.ON_LOAN for each in offers) or bool(self._stop_on(job, offers))
            current = is_loan, -min([each.terms.node_rank for each in offers]), key
        else:
            current = False, 0.0, key
        if current > rank:
            return current
        if offers:
            self._accept(job, match, offers, plan)
            return current
        if stop is None:
            self._hold_room(job, shape, key)
        return None

    def _stop_of(self, job: Job, shape: Shape) -> Stop | None:
        if not self._limits.has_caps:
            return self._limits.stop(job.request, _NOTHING)
        return self._limits.mildest_stop(job.request, self._matches.of(shape.forms[-1], self._now).uses)

    def _stop_on(self, job: Job, offers: list[Offer]) -> Stop | None:
        if not self._limits.has_caps:
            return None
        times = job.request.nodes // len(offers)
        totals = map(sum, zip(*((*each.terms.amount, len(each.room.gpus)) for each in offers), strict=True))
        return self._limits.stop(job.request, Use(*(times * each for each in totals)))

    def _is_within_limits(self, job: Job, offers: list[Offer]) -> bool:
        """Nor may one that ranks as a loan evict: its victim would be ahead of it for the same room."""
        stop, ways = self._stop_on(job, offers), {each.room.way for each in offers}
        is_loan = stop is not None or Way.ON_LOAN in ways
        return (stop is None or stop.may_exceed) and not (is_loan and not ways.isdisjoint(_EVICTING))

    def _is_due(self, key: Key) -> bool:
        return is_overdue(key) or self._policy.order != "fair"

    def _count_ahead(self, subject: Hashable, job: Job, shape: Shape) -> None:
        if (
            self._limits.counts_anything
            and subject not in self.counted_ahead
            and (match := self._match_to_wait_in(job, shape))
        ):
            self.counted_ahead[subject] = job, (use := min(match.uses))
            self._limits.count_ahead(job.request, use, +1)

    def _offers_for(self, job: Job, shape: Shape) -> tuple[Match, list[Offer]]:
        match = self._matches.of(shape, self._now)
        if not self._matches.may_have_room(shape, self._now):
            return match, []
        if not (self.holds or self._limits.has_caps or shape.on_cpus or shape.nodes > 1):
            return match, self._best(job, match, bool)
        holds, lengths = self._holds_binding(job), self._lengths(job)
        is_bound_by_all = len(holds) == len(self.holds) and not self._limits.has_caps
        if is_bound_by_all and (known := self._shut_out.get(shape)) and min(map(float.__ge__, lengths, known)):
            return match, []

        def is_allowed(offer: Offer) -> bool:
            if self._limits.has_caps and not self._is_within_limits(job, [offer]):
                return False
            for hold in holds:
                if not self._admits(hold, offer, lengths):
                    self.kept[offer.slot.node] = hold.job
                    return False
            return True

        offers = self._best(job, match, is_allowed)
        if not offers and shape.on_cpus and match.is_ready:
            match = self._matches.of(shape.on_cpus, self._now)
            offers = self._best(job, match, is_allowed)
        if not offers and is_bound_by_all:
            self._shut_out[shape] = lengths
        if len(offers) > 1 and not self._is_within_limits(job, offers):
            offers = match.best(lambda offer: offer.room.way not in _EVICTING and is_allowed(offer))
            return match, offers if offers and self._is_within_limits(job, offers) else []
        return match, offers

    def _best(self, job: Job, match: Match, is_allowed: Callable[[Offer], bool]) -> list[Offer]:
        offers = match.best(is_allowed)
        if job.cache_keys and len(offers) == 1:
            return [match.as_good_on(self._books.locality.best_for(job.cache_keys), offers[0], is_allowed)]
        return offers

    def _lengths(self, job: Job) -> tuple[float, float]:
        """As a hold that is not firm sees it, and as a firm one does."""
        return float(self._order.run_times.of(job)), float(job.request.time_limit_s or math.inf)

    def _admits(self, hold: Hold, offer: Offer, lengths: tuple[float, float], instead_of: Claim | None = None) -> bool:
        if self._policy.order == "fcfs":
            return hold.terms_against(offer) is None
        return hold.admits(offer, lengths[hold.is_firm], instead_of)

    def _holds_binding(self, job: Job) -> list[Hold]:
        return [
            hold
            for hold in self.holds.values()
            if hold.job is not job
            if hold.is_firm
            or self._now - hold.job.waiting_since >= GRACE_S
            or (hold.job.priority > job.priority if hold.job.owner == job.owner else self._order.floods(job.owner))
        ]

    def holds_against(self, job: Job, offer: Offer, instead_of: Claim) -> list[Hold]:
        """For a task that would take the place of a claim."""
        lengths = self._lengths(job)
        return [hold for hold in self._holds_binding(job) if not self._admits(hold, offer, lengths, instead_of)]

    def _accept(self, job: Job, match: Match, offers: list[Offer], plan: Plan) -> None:
        claims = [self._claim(job, offer) for offer in offers]
        is_promise = any(each.room.way in _EVICTING for each in offers)
        join(claims)
        for claim in claims:
            claim.is_promise = is_promise
        for offer, claim in zip(offers, claims, strict=True):
            match.took(offer)
            for victim in offer.room.victims:
                evict(victim, _reason_to_evict(victim, job, offer.terms), plan)
            self._books.book(claim)
            for hold in self.holds.values():
                hold.let_in(offer.slot, claim, self._lengths(job)[hold.is_firm])
        if is_promise:
            self.promises += claims
        else:
            self._order.served(job)
            job.waiting_since = self._now
            plan.starts.append(Start(claims[0], *job.tasks.take()))
        self._books.job_changed(job)
        self._changes += 1

    def _claim(self, job: Job, offer: Offer) -> Claim:
        slot, terms, room = offer
        loans = room.way is Way.ON_LOAN, room.borrows_gpus
        return Claim(job, slot.node, *terms.amount, self._now, room.gpus, slot.number, *loans)

    def _match_to_wait_in(self, job: Job, shape: Shape) -> Match | None:
        matches = (self._matches.of(form, self._now) for form in reversed(shape.forms))
        match = next((each for each in matches if each.is_ready and each.suited), None)
        return match if match and match.could_wait_for_room(partial(self._limits.forbids, job.request)) else None

    def _hold_room(self, job: Job, shape: Shape, key: Key) -> None:
        kind = self._matches.of(shape, self._now).kind
        if kind in self.holds or len(self.holds) >= MOST_HOLDS or not (match := self._match_to_wait_in(job, shape)):
            return
        hold = self._earlier_holds.get(kind)
        if hold is None or hold.job is not job or hold.match is not match:
            hold = Hold(job, match, self._limits)
        hold.renew(self._now, is_firm=self._is_due(key))
        self.holds[kind] = hold
        self._changes += 1
        if hold.is_firm:
            self._count_ahead(job, job, shape)


def _reason_to_evict(victim: Claim, job: Job, terms: Terms) -> str:
    if terms.host and (victim.job.request.project or "").lower() != terms.host:
        return f"Evicted from a node that project {job.request.project} owns, because job {job.id} needed it."
    if victim.beyond_cap:
        return f"Evicted because it ran beyond a cap, and job {job.id} needed its room."
    return f"Evicted from capacity that is reserved for GPU jobs, because job {job.id} needed it."


def evict(claim: Claim, reason: str, plan: Plan) -> None:
    reason += f" That was on node {claim.node.name}." if claim.gang else ""
    for each in claim.of_task if claim.job.request.rerunnable else ():
        if not each.eviction and each in each.node.claims:
            each.eviction = reason
            plan.evictions.append(each)
