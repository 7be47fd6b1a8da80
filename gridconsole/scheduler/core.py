"""Decides what starts where, and what is evicted. It is given state and the time, and does no I/O."""

from collections.abc import Collection, Hashable

from gridconsole.scheduler.backfill import Hold
from gridconsole.scheduler.books import Books
from gridconsole.scheduler.limits import Use
from gridconsole.scheduler.match import Offer
from gridconsole.scheduler.matches import Stopwatch
from gridconsole.scheduler.model import Claim, Job, Load, Node, Plan, Slot
from gridconsole.scheduler.order import is_close
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.power import PowerBudget
from gridconsole.scheduler.room import Way, place
from gridconsole.scheduler.serving import Rank, Serving, evict

TURN_S = 1.0  # How long a claim is kept against another user who is only a little ahead.


class Scheduler:
    """With a stopwatch, a pass spends only so long on expressions, and `is_behind` says that another is due."""

    def __init__(self, stopwatch: Stopwatch = float) -> None:
        self._books = Books(stopwatch)
        self._now = 0.0
        self._holds: dict[Hashable, Hold] = {}
        self._serving: Serving | None = None  # The latest pass, unless there was no room for it to give out.
        self.owes_evictions = False
        self.kept: dict[Node, Job] = {}  # The nodes that the last pass kept jobs off, and for whom.

    @property
    def is_behind(self) -> bool:
        return self.owes_evictions or self._books.fleet.matches.is_behind

    @property
    def policy(self) -> Policy:
        return self._books.fleet.policy

    def follow(self, policy: Policy) -> None:
        self._books.follow(policy, self._now)
        self._holds, self._serving = {}, None

    def node_changed(self, node: Node) -> None:
        self._books.fleet.node_changed(node)
        self._books.limits.power.count(node)

    def node_left(self, node: Node) -> None:
        """It holds no claim."""
        self._books.fleet.node_left(node)
        self._books.limits.power.forget(node)
        self.node_caches(node, frozenset())
        self._holds, self._serving = {}, None

    def power_measured(self, node: Node) -> None:
        self._books.limits.power.count(node)

    def limit_power(self, budget_w: int | None) -> None:
        """Nothing starts while the pool draws this much."""
        power = self._books.limits.power = PowerBudget(budget_w)
        for node in self._books.fleet.nodes():
            power.count(node)

    def owner_measured(self, node: Node, keyboard_idle_s: int | None, owner_load: float | None) -> None:
        if (node.keyboard_idle_s, node.owner_load) != (keyboard_idle_s, owner_load):
            node.keyboard_idle_s, node.owner_load = keyboard_idle_s, owner_load
            self._books.fleet.node_changed(node)

    def node_measured(self, node: Node, load_average: float, disk_free_mb: int) -> None:
        self._books.fleet.node_measured(node, load_average, disk_free_mb)

    def node_caches(self, node: Node, keys: frozenset[str]) -> None:
        self._books.locality.node_holds(node, keys)

    def job_changed(self, job: Job) -> None:
        self._books.job_changed(job)

    def is_unsuited(self, job: Job) -> bool:
        """Whether it waits and no slot would take it, as of the last pass."""
        return self._books.shapes.of(job) in self._books.fleet.matches.unsuited

    def charge(self, owner: int, project: str | None, units: float, at: float) -> None:
        """Adds to the usage that fair share goes by."""
        self._now = max(self._now, at)
        self._books.order.fair_share.charge(owner, project, units, at)

    def hold_projects(self, projects: Collection[str]) -> None:
        """Nothing more starts for these, until the next call leaves them out."""
        self._books.limits.held_projects = frozenset(projects)

    def task_ran(self, owner: int, job_id: int, run_s: float) -> None:
        """What run times are predicted from."""
        self._books.order.run_times.record(owner, job_id, run_s)

    def predicted_s(self, job: Job) -> float:
        """Infinite where nothing is known."""
        return self._books.order.run_times.of(job)

    def book(self, claim: Claim) -> None:
        self._books.book(claim)

    def release(self, claim: Claim) -> None:
        self._books.release(claim)

    def plan(self, now: float) -> Plan:
        """Books a claim for every task that can start now."""
        books, plan = self._books, Plan([], [])
        fleet, matches = books.fleet, books.fleet.matches
        self._now, self._serving, self.kept = now, None, {}
        for claim, booking in fleet.refresh(now):
            what = "maintenance" if booking.is_maintenance else f"booking {booking.id}"
            evict(claim, f"Evicted because {what} began.", plan)
        if fleet.reads != books.shapes.pool_reads or fleet.marks != books.shapes.pool_marks:
            books.reshape()
        matches.catch_up(books.lines.by_shape, now)
        promises: list[Claim] = []
        while any(matches.may_have_room(shape, now) for shape in books.lines.by_shape):
            promises += self._serve(now, plan).promises
            if not matches.reconsider_loosened():
                break
        # A promise lasts only the pass. The next makes it again, or starts the task if its room has been cleared.
        for promise in promises:
            books.release(promise)
        self.owes_evictions = bool(plan.evictions) and _spare_those_just_started(plan)
        return plan

    def _serve(self, now: float, plan: Plan) -> Serving:
        serving = self._serving = Serving(self._books, now, self._holds)
        serving.serve(plan)
        self._holds, self.kept = serving.holds, serving.kept
        return serving

    def in_line(self, now: float) -> list[Job]:
        """The waiting jobs, first to last as things stand, without those that need more than a turn."""
        books = self._books
        Serving(books, now, {}).look()
        unsuited, held = set(books.fleet.matches.unsuited), books.limits.held_projects
        jobs = [
            job
            for job in books.lines.jobs()
            if books.shapes.of(job) not in unsuited and job.request.project not in held
        ]
        return sorted(jobs, key=lambda job: books.order.key(job, books.shapes.of(job)))

    def should_end(self, claim: Claim, now: float) -> bool:
        """Whether a claim that is being kept for more tasks would, if released, not be given to its job again.

        Ask just after `plan`.
        """
        books, job = self._books, claim.job
        claim.is_streaming = True
        slot = next((each for each in claim.node.slots if each.number == claim.slot), None)
        shape = books.shapes.of(job)
        match = books.fleet.matches.of(shape if claim.gpus else shape.forms[-1], now)
        if slot is None or (terms := match.terms_of(slot)) is None or books.limits.is_exceeded_by(claim):
            return True
        if not claim.node.withheld_gpus.isdisjoint(claim.gpus):
            return True
        load = Load.of(each for each in claim.node.claims if each is not claim)
        room = place(terms, slot, load)
        if room is None or (room.way is Way.ON_LOAN and not claim.borrowed):
            return True
        serving = self._serving or self._serve(now, Plan([], []))  # With no room, that only finds the holds.
        is_loan = room.way is Way.ON_LOAN or claim.beyond_cap
        own = is_loan, -terms.node_rank, books.order.key(job, shape, without_cpus=claim.cpus)
        held_for = [hold.job for hold in serving.holds_against(job, Offer(slot, terms, room), claim)]
        held_for += [rival for rival, use in serving.counted_ahead.values() if self._crowds_out(claim, rival, use)]
        return self._is_outranked(claim, own, slot, load, serving) or any(
            self._comes_before(rival, False, 0.0, claim, own) for rival in held_for
        )

    def _crowds_out(self, claim: Claim, rival: Job, use: Use) -> bool:
        limits = self._books.limits
        limits.count_ahead(rival.request, use, +1)
        is_too_much = rival is not claim.job and limits.is_exceeded_by(claim)
        limits.count_ahead(rival.request, use, -1)
        return is_too_much

    def _is_outranked(self, claim: Claim, own: Rank, slot: Slot, load: Load, serving: Serving) -> bool:
        books = self._books
        for shape, lines in books.lines.by_shape.items():
            for form in shape.forms:
                match = books.fleet.matches.of(form, self._now)
                # One slot is no use to a job on several nodes. Room is held for that instead.
                terms = match.terms_of(slot) if match.is_ready and shape.nodes == 1 else None
                if terms is None or (room := place(terms, slot, load)) is None:
                    continue
                offer, rivals = Offer(slot, terms, room), (line.head for line in lines.values())
                if any(self._would_take(rival, offer, claim, own, serving) for rival in rivals):
                    return True
        return False

    def _would_take(self, rival: Job, offer: Offer, claim: Claim, own: Rank, serving: Serving) -> bool:
        if rival is claim.job or not rival.wants_claim:
            return False
        stop = self._books.limits.stop(rival.request, Use(*offer.terms.amount, len(offer.room.gpus)), instead_of=claim)
        if stop and not stop.may_exceed:
            return False
        is_loan = offer.room.way is Way.ON_LOAN or stop is not None
        is_ahead = self._comes_before(rival, is_loan, offer.terms.node_rank, claim, own)
        return is_ahead and not serving.holds_against(rival, offer, claim)

    def _comes_before(self, rival: Job, is_loan: bool, node_rank: float, claim: Claim, own: Rank) -> bool:
        same_owner = rival.owner == claim.job.owner
        key = self._books.order.key(rival, self._books.shapes.of(rival), without_cpus=claim.cpus if same_owner else 0)
        rank = is_loan, -node_rank, key
        is_level = not same_owner and rank[:2] == own[:2] and is_close(key, own[2])
        return rank < own and not (is_level and self._now - claim.since < TURN_S)


def _spare_those_just_started(plan: Plan) -> bool:
    """A plan never both starts and evicts a claim. The next pass evicts it, and this says whether there was any."""
    started = {claim for start in plan.starts for claim in start.claim.of_task}
    spared = [claim for claim in plan.evictions if claim in started]
    for claim in spared:
        claim.eviction = ""
        plan.evictions.remove(claim)
    return bool(spared)
