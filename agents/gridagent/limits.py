"""Holding each running task's whole process tree to its memory and cores.

The agent does this, not the runner, because a job can stop or kill its own runner.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Mapping

import psutil

from gridagent import processes
from gridagent.attempt import Attempt
from gridagent.claim import Claim
from gridagent.journal import GRACE_S
from gridagent.platforms import platform
from gridagent.runner.execution import time_limit_reason
from gridconsole.formats.limits import OUT_OF_MEMORY
from gridconsole.formats.quantities import exact_size_mb
from gridconsole.protocol import Outcome

_INTERVAL_S = 0.1
_LARGEST_SHARE_OF_A_CORE = 0.05
_RUNNER_PATIENCE_S = 2 * GRACE_S + 2
_PACKING_PATIENCE_S = 3600
_MIB = 1024**2


class Watch:
    def __init__(self, claims: Mapping[int, Claim]) -> None:
        self._claims = claims
        self.needed = asyncio.Event()

    async def run(self) -> None:
        pause_s = _INTERVAL_S
        while True:
            await self.needed.wait()
            await asyncio.sleep(pause_s)
            busy = [claim for claim in self._claims.values() if claim.is_at_work]
            if not busy:
                self.needed.clear()
            for claim in busy:
                _check_runner(claim)
            pause_s = max(_INTERVAL_S, await _sample(busy) / _LARGEST_SHARE_OF_A_CORE)


def _check_runner(claim: Claim) -> None:
    limit_s, attempt = None if claim.setup.work.is_for_member else claim.time_limit_s, claim.running
    ran_s = attempt.age_s - claim.suspension.seconds_between(attempt.started_at, time.time()) if attempt else 0.0
    if claim.closed_at is not None and _has_lost_patience(claim, time.monotonic() - claim.closed_at - claim.grace_s):
        claim.kill_runner()
    elif attempt and limit_s:
        # A limit may be cut to far less than the task has had, and its runner can act only from then on.
        overdue_s = min(ran_s - limit_s, time.monotonic() - claim.time_limit_known_at)
        if _has_lost_patience(claim, overdue_s - claim.checkpoint_grace_s):
            claim.kill_runner((Outcome.FAILED, time_limit_reason(limit_s, ran_s)))


def _has_lost_patience(claim: Claim, overdue_s: float) -> bool:
    """A runner that is packing files has longer. Its task has ended by then, so nothing else of the job may be left."""
    if overdue_s <= _RUNNER_PATIENCE_S:
        return False
    if not (claim.runner and claim.is_packing) or overdue_s > _PACKING_PATIENCE_S:
        return True
    with contextlib.suppress(psutil.Error):
        return bool(psutil.Process(claim.runner.pid).children())
    return True


async def _sample(claims: list[Claim]) -> float:
    """Returns the processor time that it took."""
    watched = {
        claim.runner.pid: (claim, claim.running)
        for claim in claims
        if claim.runner and claim.running and claim.running.age_s >= _INTERVAL_S / 2
    }
    if not watched:
        return 0.0

    def measure_all() -> tuple[dict[int, list[psutil.Process]], dict[int, int], float]:
        began = time.thread_time()
        trees = processes.descendants(watched)
        used = {pid: _confine_and_measure(*watched[pid], tree) for pid, tree in trees.items()}
        return trees, used, time.thread_time() - began

    trees, used_mb, cost_s = await asyncio.to_thread(measure_all)
    for pid, (claim, attempt) in watched.items():
        if not claim.alive:
            continue
        claim.catch_up()
        if claim.running is not attempt or not used_mb[pid]:
            continue  # What was measured may already be the next task.
        peak_mb = attempt.peak_memory_mb = max(used_mb[pid], attempt.peak_memory_mb or 0)
        if used_mb[pid] > (limit_mb := claim.setup.work.memory_mb):
            claim.end(attempt, f"{OUT_OF_MEMORY} of {exact_size_mb(limit_mb)}; its peak was {peak_mb} MiB.")
            processes.kill_all(trees[pid])
    return cost_s


def _confine_and_measure(claim: Claim, attempt: Attempt, tree: list[psutil.Process]) -> int:
    """The tree's memory in MiB, exact whenever it could be a new peak."""
    for process in tree:
        platform.confine(process.pid, set(claim.setup.cores))
    bound_mb = _memory_mb(tree, divide_shared=False)
    if len(tree) == 1 or bound_mb <= min(attempt.peak_memory_mb or 0, claim.setup.work.memory_mb):
        return bound_mb
    # A reading taken while a process forks, or between its vfork and exec, can count pages twice.
    return min(_memory_mb(tree, divide_shared=True) for _ in range(2))


def _memory_mb(tree: list[psutil.Process], *, divide_shared: bool) -> int:
    return math.ceil(sum(platform.memory_bytes(process, divide_shared=divide_shared) for process in tree) / _MIB)
