"""A period's jobs, put through admission and the real scheduler under some policy and hardware."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridconsole.accounting.arithmetic import Overlaps
from gridconsole.ledger.table import Labels, Numbers, Table
from gridconsole.policy.document import PolicyDocument
from gridconsole.scheduler.model import Job, Request, Start
from gridconsole.scheduler.ranges import Range, WaitingTasks
from gridconsole.scheduler.replay import Replay
from gridconsole.whatif.admission import NEVER_STARTS, Admission, Refused, Wish, follows_clock
from gridconsole.whatif.machine import Hardware, Size
from gridconsole.whatif.workload import Workload

OnProgress = Callable[[float], None]  # From 0 to 1. It is called very often, and may raise to stop the replay.

_UNSERVED = Refused(NEVER_STARTS, "it would be accepted, but a cap or a rule on the nodes would keep it waiting")
_UNDECIDED = Request()
_TICK_S = 900  # Where the policy reads the clock, since its opening hours are no job's arrival or end.
_TICKING_S = 8 * 86400  # After the last of those. By then every hour of the week has come round.


class Busy(NamedTuple):
    """When cores were in use, by the jobs that were there when the period began too."""

    started: Numbers
    run_s: Numbers
    cores: Numbers
    capacity: int

    def shares(self, edges: Numbers) -> Numbers:
        """Of the capacity, between each edge and the next."""
        ran = ~np.isnan(self.started)
        used_s = Overlaps(self.started[ran], (self.started + self.run_s)[ran], edges).integral(self.cores[ran])
        return np.asarray(used_s / np.diff(edges) / self.capacity)


@dataclass(frozen=True, eq=False)
class Simulation:
    """Each column has a place for every row of `workload.jobs`."""

    wait_s: Numbers  # NaN for a job that was refused, as `run_s` is.
    run_s: Numbers
    cut_short: Numbers  # By a default time that is less than it needed.
    queue: Labels  # The one that it landed in.
    refusals: dict[int, Refused]  # By row.
    utilisation: float  # Of cores, from 0 to 1, between the period's start and its last arrival.
    gpu_utilisation: float | None
    busy: Busy
    earlier_run_s: Numbers  # For each row of `workload.earlier`, with what it had run by then. NaN if it was refused.

    def earlier_dropped(self, current: "Simulation") -> int:
        """Of the jobs from before the period, how many run under `current`, and here less or not at all."""
        return int((~np.isnan(current.earlier_run_s) & ~(self.earlier_run_s >= current.earlier_run_s)).sum())


def simulate(
    workload: Workload,
    hardware: Hardware,
    policy: PolicyDocument,
    progress: OnProgress = lambda done: None,
    *,
    reroute: bool = False,
) -> Simulation:
    """A job goes to its own queue if the policy has it. With `reroute`, every job is placed as if it named none."""
    replay = _Replay(workload, hardware, hardware.applicable(policy), progress, reroute)
    replay.play()
    jobs, first = replay.table, len(workload.earlier)
    started, run_s = np.array(replay.started_at), np.array(replay.run_s)
    run_s[np.isnan(started)] = np.nan
    refusals = {at - first: replay.refusals.get(at, _UNSERVED) for at in np.flatnonzero(np.isnan(started)).tolist()}
    gpus = np.ceil(np.nan_to_num(jobs.gpus))
    return Simulation(
        (started - jobs.submitted)[first:],
        run_s[first:],
        (run_s < jobs.run_s)[first:],
        Labels.of(replay.queues[first:]),
        {row: refused for row, refused in refusals.items() if row >= 0},
        utilisation(workload, started, run_s, jobs.asked_cpus, hardware.cpus),
        utilisation(workload, started, run_s, gpus, hardware.gpus) if hardware.gpus else None,
        Busy(started, run_s, jobs.asked_cpus, hardware.cpus),
        run_s[:first] + np.fmax(workload.since - workload.earlier.started, 0),
    )


def utilisation(workload: Workload, started: Numbers, run_s: Numbers, amounts: Numbers, capacity: int) -> float:
    """Of what jobs asked for, so that the rest of a node that is given whole counts as idle."""
    ended, since = started + run_s, workload.since
    until = workload.until if workload.until > since else float(np.nanmax(ended, initial=since))
    busy_s = np.clip(ended, since, until) - np.clip(started, since, until)
    return float(np.nansum(busy_s * amounts) / (capacity * (until - since))) if until > since else 0.0


class _Replay(Replay):
    """A job's id is its row in `table`."""

    def __init__(
        self, workload: Workload, hardware: Hardware, policy: PolicyDocument, progress: OnProgress, reroute: bool
    ) -> None:
        super().__init__(hardware.idle_nodes(), policy.compiled(), lambda job: self.run_s[job.id], workload.since)
        self.table = table = Table.joined([workload.earlier, workload.jobs])
        self._admission = Admission(hardware, policy, workload.since, reroute=reroute)
        self._wishes = _wishes(table, workload.usual_limits, hardware.knows_memory)
        self._progress, self._done = progress, 0
        # How long each of those that were running when the period began had been at it.
        ran_s = (workload.since - workload.earlier.started).tolist()
        self._ran_s = {at: seconds for at, seconds in enumerate(ran_s) if seconds >= 0}
        self.run_s: list[float] = table.run_s.tolist()
        self.started_at, self.queues = [math.nan] * len(table), [""] * len(table)
        self.refusals: dict[int, Refused] = {}
        self._follows_clock, self._stirred_at = follows_clock(policy), workload.since
        # A pass costs as much as there are jobs in line, so those that could not overtake are kept out of it.
        self._is_single_file = hardware.is_bag and _lets_none_overtake(policy)
        self._behind: deque[Job] = deque()
        self._at_head: Job | None = None

    def play(self) -> None:
        for job in self._jobs(list(self._ran_s)):
            self.arrive(job)
        self.settle()
        # One that was running and now has to wait is in line already, perhaps ahead of its turn.
        self._is_single_file &= len(self.first_starts) + len(self.refusals) == len(self._ran_s)
        for run in self.run(self._jobs([at for at in range(len(self.table)) if at not in self._ran_s])):
            self.started_at[run.job.id] = run.started_at
            self._step()

    def _jobs(self, rows: list[int]) -> Iterator[Job]:
        users, times = self.table.user.codes[rows].tolist(), self.table.submitted[rows].tolist()
        for at, user, submitted in zip(rows, users, times, strict=True):
            yield Job(at, user, _UNDECIDED, WaitingTasks([Range(0, 1)]), submitted_at=submitted)

    def _step(self) -> None:
        self._done, self._stirred_at = self._done + 1, self.now
        self._progress(self._done / (2 * len(self.run_s)))

    def _next_moment(self, arrival: Job | None) -> float:
        ticks = self._follows_clock and self.now < self._stirred_at + _TICKING_S
        return min(super()._next_moment(arrival), (self.now // _TICK_S + 1) * _TICK_S if ticks else math.inf)

    def arrive(self, job: Job) -> None:
        self._step()
        if refused := self._admission.enter(job, self._wishes[job.id]):
            self.refusals[job.id] = refused
            self._step()
            return
        limit_s, ran_s = job.request.time_limit_s, self._ran_s.get(job.id, 0.0)
        self.queues[job.id] = job.request.queue
        self.run_s[job.id] = max(0.0, min(self.run_s[job.id], limit_s or math.inf) - ran_s)
        if job.id in self._ran_s:
            self._admission.started(job)
            job.request = job.request._replace(time_limit_s=limit_s and max(1, math.ceil(limit_s - ran_s)))
        if self._is_single_file and job.id not in self._ran_s:
            self._behind.append(job)
        else:
            super().arrive(job)

    def settle(self) -> None:
        super().settle()
        while self._behind and not (self._at_head and self._at_head.wants_claim):
            self._at_head = self._behind.popleft()
            super().arrive(self._at_head)
            super().settle()

    def is_running(self, start: Start, ends_at: float) -> None:
        self._admission.started(start.claim.job)
        super().is_running(start, ends_at)


def _lets_none_overtake(policy: PolicyDocument) -> bool:
    """On one node. Any rule at all may hold one job back and not the next."""
    queues = {(each.priority, each.max_running_per_user) for each in policy.queues}
    is_level = len(queues) <= 1 and not any(limit for _, limit in queues)
    return is_level and policy.model_copy(update={"queues": []}) == PolicyDocument(order="fcfs")


def _wishes(jobs: Table, usual_limits: dict[str, int], with_memory: bool) -> list[Wish]:
    def whole(amounts: Numbers) -> list[int]:
        return np.ceil(np.nan_to_num(amounts.astype(float)).clip(0, 2**53)).astype(np.int64).tolist()

    each_node = np.fmax(jobs.cpus, jobs.asked_cpus) / np.where(jobs.nodes > 0, jobs.nodes, np.inf)
    usual = np.array([usual_limits.get(name.lower(), 0) for name in jobs.queue.names], float)[jobs.queue.codes]
    sizes = map(Size, whole(jobs.asked_cpus), whole(jobs.memory_mb * with_memory), whole(jobs.gpus))
    wishes = map(
        Wish,
        jobs.user.texts(),
        jobs.project.texts(),
        jobs.queue.texts(),
        sizes,
        whole(jobs.cpus),
        whole(jobs.nodes),
        (each_node == each_node.max(initial=0)).tolist(),
        [limit or None for limit in whole(jobs.time_limit_s * (jobs.took_default != 1))],
        (np.isnan(jobs.took_default) & (np.ceil(jobs.time_limit_s) == usual) & (usual > 0)).tolist(),
    )
    shared: dict[Wish, Wish] = {}
    return [shared.setdefault(wish, wish) for wish in wishes]
