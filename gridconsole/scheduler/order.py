"""Which waiting job goes first. The least key wins; `docs/policy.md` gives the order in words."""

from collections import Counter, defaultdict
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from gridconsole.scheduler.fairshare import FairShare, Standing
from gridconsole.scheduler.lines import Lines
from gridconsole.scheduler.model import Claim, Job
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.predict import RunTimes
from gridconsole.scheduler.shapes import Shape

ALWAYS_A_FLOOD = 1000  # Waiting tasks. In a small pool, a flood is more of them than it has cores.


class Urgency(IntEnum):
    OVERDUE_AND_WIDE = 0
    ALONE_IN_A_FLOOD = 1
    OVERDUE = 2
    USUAL = 3


class Key(NamedTuple):
    urgency: int
    overdue_since: float
    negated_queue_priority: int
    is_backfill: bool
    party_load: float  # These three count only in a flood.
    own_load: float
    last_turn: int
    below_own_top_priority: int
    cost: float  # This counts only outside one.
    job_id: int

    @property
    def is_overdue(self) -> bool:
        return self.urgency in (Urgency.OVERDUE_AND_WIDE, Urgency.OVERDUE)


class Order:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.fair_share = FairShare(policy)
        self.run_times = RunTimes()
        self._running = defaultdict[int, Counter[Job]](Counter)  # By owner.
        self._last_turns: dict[int, int] = {}
        self._turns = count(1)
        self.look_at(Lines(), 0, 0.0)

    def follow(self, policy: Policy, now: float) -> None:
        self._policy = policy
        self.fair_share.follow(policy, now)

    def look_at(self, lines: Lines, pool_cpus: int, now: float) -> None:
        """Until the next look, keys only grow as tasks start."""
        self._lines, self._pool_cpus, self._now = lines, pool_cpus, now
        self._most_waiting = min(pool_cpus, ALWAYS_A_FLOOD)
        self.is_flooded = max(lines.tasks_by_owner.values(), default=0) > self._most_waiting
        self._users: dict[tuple[int, str | None], tuple[Standing, int, int]] = {}

    def count(self, claim: Claim, sign: int) -> None:
        job = claim.job
        self.fair_share.count_cpus(job.owner, claim.asked.project, sign * claim.cpus)
        running = self._running[job.owner]
        running[job] += sign
        if not running[job]:
            running.pop(job)

    def served(self, job: Job) -> None:
        self._last_turns[job.owner] = next(self._turns)

    def key(self, job: Job, shape: Shape, is_backfill: bool = False, without_cpus: int = 0) -> Key:
        """`is_backfill` is for a job behind one for which room is being held."""
        owner, project = job.owner, job.request.project
        if (user := self._users.get((owner, project))) is None:
            standing = self.fair_share.standing(owner, project, self._now, self._pool_cpus)
            user = standing, self._lines.top_priority(owner), self._lines.tasks_by_owner.get(owner, 0)
            self._users[owner, project] = user
        standing, top_priority, waiting = user
        queue, below_top = -shape.queue.priority if shape.queue else 0, top_priority - job.priority
        if self._policy.order != "fair":
            return Key(Urgency.USUAL, 0, queue, False, 0, 0, 0, below_top, 0, job.id)

        width, urgency, since = shape.cpus * shape.nodes, Urgency.USUAL, 0.0
        if not is_backfill and self._is_overdue(job, width, waiting):
            urgency, since = Urgency.OVERDUE_AND_WIDE if width > 1 else Urgency.OVERDUE, job.waiting_since
        party_cpus = self.fair_share.party_cpus[project or owner] - without_cpus
        if not self.is_flooded:
            cost = self.run_times.guess(job) * standing.weight * (1 if is_backfill else party_cpus + width)
            return Key(urgency, since, queue, is_backfill, 0, 0, 0, below_top, cost, job.id)

        own_cpus = self.fair_share.user_cpus[project or owner, owner] - without_cpus
        # The second test keeps anyone from taking the whole pool one job at a time.
        if waiting == 1 and 2 * own_cpus <= self._pool_cpus and urgency > Urgency.ALONE_IN_A_FLOOD:
            urgency, since = Urgency.ALONE_IN_A_FLOOD, 0.0
        loads = (party_cpus + 1) * standing.party_factor / standing.share, (own_cpus + 1) * standing.own_factor
        return Key(urgency, since, queue, is_backfill, *loads, self._last_turns.get(owner, 0), below_top, 0, job.id)

    def _is_overdue(self, job: Job, width: int, waiting: int) -> bool:
        if self._now - job.waiting_since < self._policy.patience_s:
            return False
        # A flood's jobs grow old behind each other. While it is being served, that is no reason to put them first.
        return waiting <= self._most_waiting or not any(
            each.id <= job.id and each.request.cpus * each.request.nodes >= width for each in self._running[job.owner]
        )
