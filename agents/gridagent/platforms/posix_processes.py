"""Finding and ending a claim's processes from outside its runner, on Linux and macOS."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

import psutil

from gridagent.journal import Ready
from gridagent.runner.launch import SCRATCH_VARIABLE

_SWEEPS = 20
_SUSPENDING_SWEEPS = 4
_AT_REST = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


def descendants(roots: Iterable[int]) -> dict[int, list[psutil.Process]]:
    """Each root's descendants, from one look at the process table."""
    children = defaultdict(list)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            children[process.ppid()].append(process)
    trees = {root: children.pop(root, []) for root in roots}
    for tree in trees.values():
        for process in tree:
            tree.extend(children.pop(process.pid, []))
    return trees


def kill_all(doomed: Iterable[psutil.Process]) -> None:
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            process.kill()


def suspend_descendants(root: int) -> None:
    """A process that has yet to stop may fork, so it looks until it finds none."""
    for _ in range(_SUSPENDING_SWEEPS):
        if not (awake := [each for each in descendants([root])[root] if _status(each) not in _AT_REST]):
            return
        for process in awake:
            with contextlib.suppress(psutil.Error):
                process.suspend()


def resume_descendants(root: int) -> None:
    """Children first, so that a shell with job control does not wake to find its command stopped."""
    for process in reversed(descendants([root])[root]):
        with contextlib.suppress(psutil.Error):
            process.resume()


def are_at_rest(tree: Iterable[psutil.Process]) -> bool:
    return all(_status(each) in _AT_REST for each in tree)


def _status(process: psutil.Process) -> str:
    try:
        return process.status()
    except psutil.Error:
        return psutil.STATUS_ZOMBIE


def cpu_s(tree: Iterable[psutil.Process]) -> float:
    """With that of the children which they have waited for."""
    total = 0.0
    for process in tree:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def kill_tree(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()
        kill_all([*root.children(recursive=True), root])


def kill_orphans(runner: Ready, scratch: str) -> None:
    """Ends what a dead runner left: processes of its account that are in its session or carry its environment."""
    for _ in range(_SWEEPS):
        session = None if _is_live(runner.pid) else runner.pid  # A live one is a stranger that reused the pid.
        orphans = [each for each in psutil.process_iter() if _is_orphan(each, runner.uid, session, scratch)]
        if not orphans:
            return
        kill_all(orphans)


def _is_live(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE and bool(psutil.Process(pid).cmdline())
    except psutil.Error:
        return False


def _is_orphan(process: psutil.Process, uid: int, session: int | None, scratch: str) -> bool:
    try:
        if process.uids().real != uid or process.status() == psutil.STATUS_ZOMBIE:
            return False
        return os.getsid(process.pid) == session or os.path.dirname(process.environ()[SCRATCH_VARIABLE]) == scratch
    except (psutil.Error, OSError, KeyError):
        return False
