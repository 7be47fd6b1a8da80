"""Decides what starts where, and what is evicted. It is given state and the time, and does no I/O.

A free slot goes to the job that its RANK prefers; among equals, to the user with the fewest cores in use; and of that
user's jobs to the one with the highest priority, then the oldest. Jobs that could only borrow it come last.
"""

import heapq
import math
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

from gridconsole.scheduler.earmark import Earmark
from gridconsole.scheduler.fleet import Fleet
from gridconsole.scheduler.lines import Lines
from gridconsole.scheduler.match import Match, Offer
from gridconsole.scheduler.matches import Stopwatch
from gridconsole.scheduler.model import Claim, Job, Load, Node, Plan, Slot, Start
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.room import Terms, Way, place
from gridconsole.scheduler.shapes import Shape, Shapes

TURN_S = 1.0  # How long a claim is kept against a user with equal usage.
_BEFORE_ANY_TURN = -(2**62)


class Rank(NamedTuple):
    is_loan: bool
    negated_node_rank: float
    cpus_in_use: int
    last_turn: int
    negated_priority: int
    job_id: int


class Scheduler:
    """With a stopwatch, a pass spends only so long on expressions, and `is_behind` says that another is due."""

    def __init__(self, stopwatch: Stopwatch = float) -> None:
        self._fleet = Fleet(stopwatch)
        self._shapes = Shapes(frozenset(), ())
        self._lines = Lines()
        self._standing: dict[int, tuple[int, int]] = {}  # By owner: cores in use, and when they were last served.
        self._turns = count()
        self._earmarks: dict[bool, Earmark] = {}  # One for the jobs that need GPUs, and one for the others.
        self.kept: dict[Node, Job] = {}  # The nodes that the last pass kept jobs off, and for whom.

    @property
    def is_behind(self) -> bool:
        return self._fleet.matches.is_behind

    @property
    def policy(self) -> Policy:
        return self._fleet.policy

    def follow(self, policy: Policy) -> None:
        had_bookings = bool(self._fleet.policy.bookings)
        self._fleet.follow(policy)
        self._earmarks = {}
        if had_bookings or policy.bookings:
            self._reshape()

    def _reshape(self) -> None:
        self._shapes = Shapes(self._fleet.reads, self._fleet.policy.bookings, self._fleet.marks)
        jobs, self._lines = self._lines.jobs(), Lines()
        for job in jobs:
            self.job_changed(job)

    def node_changed(self, node: Node) -> None:
        self._fleet.node_changed(node)

    def node_measured(self, node: Node, load_average: float, disk_free_mb: int) -> None:
        self._fleet.node_measured(node, load_average, disk_free_mb)

    def job_changed(self, job: Job) -> None:
        if job.wants_claim:
            self._enrol(job.owner)
            self._lines.add(job, self._shapes.of(job))

    def charge(self, owner: int, project: str | None, units: float, at: float) -> None:
        """Adds to the usage that fair share goes by."""

    def hold_projects(self, projects: Collection[str]) -> None:
        """Nothing more starts for these, until the next call leaves them out."""

    def task_ran(self, owner: int, job_id: int, run_s: float) -> None:
        """What run times are predicted from."""

    def _enrol(self, owner: int) -> tuple[int, int]:
        return self._standing.setdefault(owner, (0, _BEFORE_ANY_TURN + len(self._standing)))

    def book(self, claim: Claim) -> None:
        claim.node.claims[claim] = None
        claim.node.load.add(claim)
        self._account(claim, +1)
        if claim.gpus and self._has_reservations:
            self._fleet.matches.loosen(claim.node)  # What was kept for those GPUs is no longer.

    def release(self, claim: Claim) -> None:
        del claim.node.claims[claim]
        claim.node.load = Load.of(claim.node.claims)
        self._account(claim, -1)
        self._fleet.matches.loosen(claim.node)
        self.job_changed(claim.job)

    @property
    def _has_reservations(self) -> bool:
        return bool(self._fleet.policy.rules or self._fleet.policy.bookings)

    def _account(self, claim: Claim, sign: int) -> None:
        claim.job.claims += sign
        claim.job.promised += sign * claim.is_promise
        cpus, turn = self._enrol(claim.job.owner)
        self._standing[claim.job.owner] = cpus + sign * claim.cpus, turn

    def plan(self, now: float) -> Plan:
        """Books a claim for every task that can start now."""
        plan, promises, matches = Plan([], []), list[Claim](), self._fleet.matches
        for claim, booking in self._fleet.refresh(now):
            _evict(claim, f"Evicted because booking {booking.id} began.", plan)
        if (self._fleet.reads, self._fleet.marks) != (self._shapes.pool_reads, self._shapes.pool_marks):
            self._reshape()
        matches.reconsider_loosened()
        for shape in self._lines.shapes():
            for form in shape.forms:
                matches.of(form, now)
        matches.catch_up(now)
        self.kept = {}
        self._serve_lines(now, plan, promises)
        while matches.reconsider_loosened() and any(self._may_have_room(each, now) for each in self._lines.shapes()):
            self._serve_lines(now, plan, promises)
        # A promise lasts only the pass. The next makes it again, or starts the task if its room has been cleared.
        for promise in promises:
            self.release(promise)
        return plan

    def _serve_lines(self, now: float, plan: Plan, promises: list[Claim]) -> None:
        # Each shape begins no lower than it could rank, and within a pass only sinks. So it is enough to correct the
        # first until it is current.
        hope = -math.inf if self._fleet.policy.has_ranks else 0.0
        order = [
            (Rank(False, hope, *self._standing[job.owner], -job.priority, job.id), shape)
            for shape in self._lines.shapes()
            if self._fleet.matches.of(shape, now).is_ready and (job := self._first(shape))
        ]
        heapq.heapify(order)
        previous, self._earmarks = self._earmarks, {}
        while order:
            rank, shape = order[0]
            if (job := self._first(shape)) is None:
                heapq.heappop(order)
                continue
            match, offer = self._best_offer(job, shape, now)
            current = self._rank(job, offer.terms, offer.room.way) if offer else self._rank(job)
            if current > rank:
                heapq.heapreplace(order, (current, shape))
            elif offer:
                match.took(offer)
                self._accept(job, offer, now, plan, promises)
            else:
                heapq.heappop(order)
                kind = shape.needs_gpus
                if kind not in self._earmarks and (earmark := self._earmark_for(job, shape, previous.get(kind), now)):
                    self._earmarks[kind] = earmark
                    # The other shapes of its kind that have nowhere to go now need no turn.
                    order = [each for each in order if each[1].needs_gpus != kind or self._may_have_room(each[1], now)]
                    heapq.heapify(order)

    def _may_have_room(self, shape: Shape, now: float) -> bool:
        match = self._fleet.matches.of(shape, now)
        return match.may_have_room or (shape.on_cpus is not None and self._may_have_room(shape.on_cpus, now))

    def _first(self, shape: Shape) -> Job | None:
        return self._lines.first(shape, self._standing.__getitem__)

    def _rank(self, job: Job, terms: Terms | None = None, way: Way = Way.OUTRIGHT, without_cpus: int = 0) -> Rank:
        cpus, turn = self._standing[job.owner]
        node_rank = terms.node_rank if terms else 0.0
        return Rank(way is Way.ON_LOAN, -node_rank, cpus - without_cpus, turn, -job.priority, job.id)

    def _best_offer(self, job: Job, shape: Shape, now: float) -> tuple[Match, Offer | None]:
        def is_allowed(offer: Offer) -> bool:
            for earmark in self._earmarks.values():
                if earmark.binds(job, now) and earmark.is_spoilt_by(offer):
                    self.kept[offer.slot.node] = earmark.job
                    return False
            return True

        match = self._fleet.matches.of(shape, now)
        offer = match.best(is_allowed)
        if offer is None and shape.on_cpus and match.is_ready:
            match = self._fleet.matches.of(shape.on_cpus, now)
            offer = match.best(is_allowed)
        return match, offer

    def _accept(self, job: Job, offer: Offer, now: float, plan: Plan, promises: list[Claim]) -> None:
        slot, terms, room = offer
        claim = Claim(job, slot.node, *terms.amount, now, room.gpus, slot.number, borrowed=room.way is Way.ON_LOAN)
        claim.borrowed_gpus = room.borrows_gpus
        claim.is_promise = room.way in (Way.BY_EVICTING, Way.AFTER_EVICTIONS_UNDER_WAY)
        for victim in room.victims:
            _evict(
                victim, f"Evicted from capacity that is reserved for GPU jobs, because job {job.id} needed it.", plan
            )
        self.book(claim)
        if claim.is_promise:
            promises.append(claim)
            return
        self._standing[job.owner] = self._standing[job.owner][0], next(self._turns)
        job.waiting_since = now
        plan.starts.append(Start(claim, *job.tasks.take()))

    def _earmark_for(self, job: Job, shape: Shape, previous: Earmark | None, now: float) -> Earmark | None:
        matches = (self._fleet.matches.of(form, now) for form in reversed(shape.forms))
        match = next((each for each in matches if each.is_ready and each.suited), None)
        if match is None or not match.could_wait_for_room:
            return None
        return previous if previous and previous.job is job and previous.match is match else Earmark(job, match)

    def should_end(self, claim: Claim, now: float) -> bool:
        """Whether a claim that is being kept for more tasks would, if released, not be given to its job again."""
        slot = next((each for each in claim.node.slots if each.number == claim.slot), None)
        shape = self._shapes.of(claim.job)
        match = self._fleet.matches.of(shape if claim.gpus else shape.forms[-1], now)
        if slot is None or (terms := match.terms_of(slot)) is None:
            return True
        load = Load.of(each for each in claim.node.claims if each is not claim)
        room = place(terms, slot, load)
        if room is None or (room.way is Way.ON_LOAN and not claim.borrowed):
            return True
        own = self._rank(claim.job, terms, room.way, claim.cpus)
        return self._is_outranked(claim, own, slot, load, now) or self._spoils_earmark(
            claim, Offer(slot, terms, room), own, now
        )

    def _is_outranked(self, claim: Claim, own: Rank, slot: Slot, load: Load, now: float) -> bool:
        for shape in self._lines.shapes():
            for form in shape.forms:
                match = self._fleet.matches.of(form, now)
                terms = match.terms_of(slot) if match.is_ready else None
                if terms is None or (room := place(terms, slot, load)) is None:
                    continue
                rivals = filter(None, (self._first(shape), self._lines.head(shape, claim.job.owner)))
                if any(self._comes_before(rival, terms, room.way, claim, own, now) for rival in rivals):
                    return True
        return False

    def _spoils_earmark(self, claim: Claim, offer: Offer, own: Rank, now: float) -> bool:
        spoilt = (each for each in self._earmarks.values() if each.binds(claim.job, now) and each.is_spoilt_by(offer))
        return any(self._comes_before(each.job, None, Way.OUTRIGHT, claim, own, now) for each in spoilt)

    def _comes_before(self, rival: Job, terms: Terms | None, way: Way, claim: Claim, own: Rank, now: float) -> bool:
        same_owner = rival.owner == claim.job.owner
        rank = self._rank(rival, terms, way, claim.cpus if same_owner else 0)
        is_level = not same_owner and rank[:3] == own[:3]
        return rank < own and not (is_level and now - claim.since < TURN_S)


def _evict(claim: Claim, reason: str, plan: Plan) -> None:
    if claim.job.request.rerunnable and not claim.eviction:
        claim.eviction = reason
        plan.evictions.append(claim)
