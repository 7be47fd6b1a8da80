"""A claim's processes as the agent sees them: the members of its runner's Job Object, whoever their parents were."""

import contextlib
from collections.abc import Iterable

import psutil

from gridagent.journal import Ready
from gridagent.platforms.windows.jobs import Job


def descendants(roots: Iterable[int]) -> dict[int, list[psutil.Process]]:
    return {root: job.processes() if (job := Job.of(root)) else [] for root in roots}


def kill_all(doomed: Iterable[psutil.Process]) -> None:
    for process in doomed:
        with contextlib.suppress(psutil.Error, OSError):
            process.kill()


def suspend_descendants(root: int) -> None:
    """The runner does so when it is told to pause. Windows counts suspensions, and the runner outlives the agent."""


def resume_descendants(root: int) -> None:
    """Likewise."""


def are_at_rest(tree: Iterable[psutil.Process]) -> bool:
    """There is never anything left for the agent to suspend."""
    return True


def cpu_s(tree: Iterable[psutil.Process]) -> float:
    """With that of the processes which have ended, if their runner is among these."""
    processes, total = set(tree), 0.0
    for process in processes:
        total += _own_cpu_s(process)
        if job := Job.of(process.pid):
            total += max(0.0, job.cpu_s - sum(map(_own_cpu_s, processes.intersection(job.processes()))))
    return total


def _own_cpu_s(process: psutil.Process) -> float:
    try:
        times = process.cpu_times()
    except (psutil.Error, OSError):
        return 0.0
    return times.user + times.system


def kill_tree(pid: int) -> None:
    if job := Job.of(pid):
        with contextlib.suppress(psutil.Error):
            kill_all([psutil.Process(pid)])
        job.kill()


def kill_orphans(runner: Ready, scratch: str) -> None:
    """There are none: a runner's Job Object ends with it."""
