"""Everything that the scheduler keeps count of, kept in step as jobs and claims come and go."""

from gridconsole.scheduler.fleet import Fleet
from gridconsole.scheduler.limits import Limits
from gridconsole.scheduler.lines import Line, Lines
from gridconsole.scheduler.locality import Locality
from gridconsole.scheduler.matches import Stopwatch
from gridconsole.scheduler.model import Claim, Job, Load
from gridconsole.scheduler.order import Order
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.shapes import Shape, Shapes


class Books:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self.fleet = Fleet(stopwatch)
        self.shapes = Shapes(frozenset(), self.fleet.policy)
        self.lines = Lines()
        self.locality = Locality()
        self.order = Order(self.fleet.policy)
        self.limits = Limits(self.fleet.policy)
        self.leaders: dict[Shape, tuple[Line, float]] = {}  # Each shape's first line, and when that was worked out.
        self._leads: dict[Claim, None] = {}

    def follow(self, policy: Policy, now: float) -> None:
        self.fleet.follow(policy)
        self.order.follow(policy, now)
        self.limits = Limits(policy, self.limits.held_projects, self.limits.power)
        for lead in self._leads:
            self.limits.book(lead)
        if not self.shapes.would_serve(policy):
            self.reshape()

    def reshape(self) -> None:
        self.shapes = Shapes(self.fleet.reads, self.fleet.policy, self.fleet.marks)
        jobs, self.lines, self.leaders = list(self.lines.jobs()), Lines(), {}
        for job in jobs:
            self.job_changed(job)

    def job_changed(self, job: Job) -> None:
        if job.wants_claim:
            self.lines.put(job, self.shapes.of(job))
        else:
            self.lines.remove(job)

    def book(self, claim: Claim) -> None:
        claim.asked, claim.predicted_s = claim.job.request, self.order.run_times.guess(claim.job)
        claim.node.claims[claim] = None
        claim.node.load.add(claim)
        if claim.job.cache_keys and not claim.is_promise:
            self.locality.will_hold(claim.node, claim.job.cache_keys)
        self.limits.power.count(claim.node)
        self._count(claim, +1)
        if claim.leads:
            self._leads[claim] = None
            self.limits.book(claim)
        if claim.gpus and (self.fleet.policy.rules or self.fleet.policy.bookings):
            self.fleet.matches.loosen(claim.node)  # What was kept for those GPUs is no longer.

    def release(self, claim: Claim) -> None:
        del claim.node.claims[claim]
        claim.node.load = Load.of(claim.node.claims)
        self.limits.power.count(claim.node)
        self._count(claim, -1)
        if claim.leads:
            del self._leads[claim]
            self.limits.release(claim)
        self.fleet.matches.loosen(claim.node)
        self.job_changed(claim.job)

    def _count(self, claim: Claim, sign: int) -> None:
        self.order.count(claim, sign)
        if claim.leads:
            claim.job.claims += sign
            claim.job.promised += sign * claim.is_promise
