"""Which waiting job goes first. The least key wins; `docs/order.md` gives the order in words."""

from collections import Counter, defaultdict

from gridconsole.scheduler.fairshare import FairShare
from gridconsole.scheduler.model import Claim, Job
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.predict import RunTimes
from gridconsole.scheduler.shapes import Shape

ALWAYS_A_FLOOD = 1000  # Waiting tasks. In a small pool, a flood is more of them than it has cores.

_OVERDUE_FIRST, _ALONE_IN_A_FLOOD, _OVERDUE, _USUAL = range(4)

# Its urgency; since when it has waited, if overdue; its queue's priority, negated; whether it could only backfill;
# in a flood, its project's load, its user's, and their last turn; how far it is below its user's top priority;
# outside a flood, its cost; its id. A pass makes very many, so it is a plain tuple.
Key = tuple[int, float, int, bool, float, float, int, int, float, int]


def is_overdue(key: Key) -> bool:
    return key[0] in (_OVERDUE_FIRST, _OVERDUE)


def is_close(ahead: Key, behind: Key) -> bool:
    """Whether only a small difference in load puts one ahead of the other."""
    return ahead[:3] == behind[:3] and behind[4] < 1.5 * ahead[4]


class Order:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.fair_share = FairShare(policy)
        self.run_times = RunTimes()
        self._running = defaultdict[int, Counter[Job]](Counter)  # By owner.
        self._last_turns: dict[int, int] = {}
        self._turn = 0
        self.look_at({}, 0, 0.0, {})

    def follow(self, policy: Policy, now: float) -> None:
        self._policy = policy
        self.fair_share.follow(policy, now)

    def look_at(self, waiting: dict[int, int], pool_cpus: int, now: float, top_priorities: dict[int, int]) -> None:
        """Given each owner's waiting tasks. Until the next look, keys only grow as tasks start."""
        self._waiting, self._pool_cpus, self._now = waiting, pool_cpus, now
        self._top_priorities = top_priorities
        self._measure = self.fair_share.measure(now, pool_cpus)
        self._most_waiting = min(pool_cpus, ALWAYS_A_FLOOD)
        self.is_flooded = max(waiting.values(), default=0) > self._most_waiting
        self._users: dict[tuple[int, str | None], tuple[float, float, int | None, int]] = {}

    def floods(self, owner: int) -> bool:
        return self._waiting.get(owner, 0) > self._most_waiting

    def count(self, claim: Claim, sign: int) -> None:
        job = claim.job
        self.fair_share.count_cpus(job.owner, claim.asked.project, sign * claim.cpus)
        running = self._running[job.owner]
        running[job] += sign
        if not running[job]:
            running.pop(job)

    def served(self, job: Job) -> None:
        self._turn = self._last_turns[job.owner] = self._turn + 1

    def key(self, job: Job, shape: Shape, is_backfill: bool = False, without_cpus: int = 0) -> Key:
        """`is_backfill` is for a job behind one for which room is being held."""
        owner, project = job.owner, job.request.project
        if (user := self._users.get((owner, project))) is None:
            share, party_factor, own_factor = self.fair_share.factors(owner, project, self._measure)
            waiting = self._waiting.get(owner, 0)
            user = party_factor / share, own_factor, self._top_priorities.get(owner), waiting
            self._users[owner, project] = user
        party_weight, own_factor, top_priority, waiting = user
        queue = -shape.queue.priority if shape.queue else 0
        below_top = 0 if top_priority is None else max(0, top_priority - job.priority)
        if self._policy.order != "fair":
            return _USUAL, 0, queue, False, 0, 0, 0, below_top, 0, job.id

        width, urgency, since = shape.cpus * shape.nodes, _USUAL, 0.0
        is_old = not is_backfill and self._now - job.waiting_since >= self._policy.patience_s
        if is_old and not self._is_being_served(job, width, waiting):
            # On one core it needs no room held, so it can take turns with those who have a single task waiting.
            takes_turns = width == 1 and self.is_flooded and self._last_turns.get(owner) == self._turn
            urgency, since = _OVERDUE if takes_turns else _OVERDUE_FIRST, job.waiting_since
        party_cpus = self.fair_share.party_cpus.get(project or owner, 0) - without_cpus
        if not self.is_flooded:
            cost = self.run_times.guess(job) * party_weight * own_factor * (1 if is_backfill else party_cpus + width)
            return urgency, since, queue, is_backfill, 0, 0, 0, below_top, cost, job.id

        own_cpus = self.fair_share.user_cpus[project or owner, owner] - without_cpus
        # The second test keeps anyone from taking the whole pool one job at a time.
        if waiting == 1 and 2 * own_cpus <= self._pool_cpus and urgency > _ALONE_IN_A_FLOOD:
            urgency = _OVERDUE_FIRST if urgency == _OVERDUE else _ALONE_IN_A_FLOOD
        loads = (party_cpus + 1) * party_weight, (own_cpus + 1) * own_factor
        return urgency, since, queue, is_backfill, *loads, self._last_turns.get(owner, 0), below_top, 0, job.id

    def _is_being_served(self, job: Job, width: int, waiting: int) -> bool:
        """A flood's jobs grow old behind each other, which is no reason to put them first."""
        return waiting > self._most_waiting and any(
            each.id <= job.id and each.request.cpus * each.request.nodes >= width for each in self._running[job.owner]
        )
