"""Runs the scheduler on a virtual clock, against tasks whose run times are known beforehand."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from gridconsole.scheduler.core import Scheduler
from gridconsole.scheduler.matches import BUDGET_S
from gridconsole.scheduler.model import Claim, Job, Node, Start
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.predict import GUESS_S
from gridconsole.scheduler.serving import GRACE_S
from gridconsole.scheduler.survey import HasTime, OutOfTime, unhurried

SLOWDOWN_FLOOR_S = 10.0
_VERDICTS_A_PASS = 200


class Run(NamedTuple):
    """A task that ran to its end."""

    job: Job
    started_at: float
    ended_at: float


class Replay:
    """It changes the nodes and jobs that it is given, and raises `OutOfTime` once `has_time` says no."""

    def __init__(
        self,
        nodes: Iterable[Node],
        policy: Policy,
        run_s_of: Callable[[Job], float] = lambda job: job.request.time_limit_s or GUESS_S,
        now: float = 0.0,
        has_time: HasTime = unhurried,
    ) -> None:
        # This stopwatch makes a pass stop after so many verdicts, so that slow expressions can be given up on.
        self.scheduler = Scheduler(float if has_time is unhurried else count(0, BUDGET_S / _VERDICTS_A_PASS).__next__)
        self.now, self.run_s_of, self._has_time = now, run_s_of, has_time
        self.first_starts: dict[Job, float] = {}
        self.scheduler.follow(policy)
        for node in nodes:
            self.scheduler.node_changed(node)
        self._running: dict[Claim, Start] = {}
        self._ends: list[tuple[float, int, Claim]] = []  # Those that end together do so in the order they started.
        self._serials = count()
        edges = (edge for each in policy.bookings for edge in (each.starts, each.ends, each.ends + GRACE_S))
        self._edges = sorted((edge for edge in edges if edge > now), reverse=True)

    def arrive(self, job: Job) -> None:
        job.waiting_since = job.waiting_since or job.submitted_at
        self.scheduler.job_changed(job)

    def is_running(self, start: Start, ends_at: float) -> None:
        """Takes in a task whose claims are booked."""
        self._running[start.claim] = start
        heapq.heappush(self._ends, (ends_at, next(self._serials), start.claim))

    def run(self, arrivals: Iterable[Job] = ()) -> Iterator[Run]:
        """Jobs arrive in the order given, at their `submitted_at`. It stops when nothing more can happen."""
        coming = iter(arrivals)
        arrival = next(coming, None)
        while self.now < math.inf:
            while self._ends and self._ends[0][0] <= self.now:
                if start := self._running.pop(heapq.heappop(self._ends)[2], None):
                    self._release(start.claim)
                    self.scheduler.task_ran(start.claim.job.owner, start.claim.job.id, self.now - start.claim.since)
                    yield Run(start.claim.job, start.claim.since, self.now)
            while arrival and arrival.submitted_at <= self.now:
                self.arrive(arrival)
                arrival = next(coming, None)
            self.settle()
            self.now = self._next_moment(arrival)

    def last_ends(self) -> dict[Job, float]:
        """Of the tasks that are running."""
        return {claim.job: end for end, _, claim in sorted(self._ends) if claim in self._running}

    def settle(self) -> None:
        """Starts all that can start now."""
        while True:
            if not self._has_time():
                raise OutOfTime
            plan = self.scheduler.plan(self.now)
            for start in plan.starts:
                self.is_running(start, self.now + self.run_s_of(start.claim.job))
                self.first_starts.setdefault(start.claim.job, self.now)
            is_behind = self.scheduler.owes_evictions if self._has_time is unhurried else self.scheduler.is_behind
            if not (plan.evictions or is_behind):
                return
            for claim in plan.evictions:
                if evicted := self._running.pop(claim, None):
                    claim.job.tasks.put_back(evicted.task_index, evicted.history)
                    self._release(claim)

    def _release(self, lead: Claim) -> None:
        request, held_s = lead.job.request, self.now - lead.since
        for claim in lead.of_task:
            self.scheduler.release(claim)
            units = self.scheduler.policy.units(request.queue, claim.cpus * held_s, len(claim.gpus) * held_s)
            self.scheduler.charge(lead.job.owner, request.project, units, self.now)

    def _next_moment(self, arrival: Job | None) -> float:
        while self._edges and self._edges[-1] <= self.now:
            self._edges.pop()
        return min(
            arrival.submitted_at if arrival else math.inf,
            self._ends[0][0] if self._ends else math.inf,
            self._edges[-1] if self._edges else math.inf,
        )
