"""What a console's own processes use: `up`, web, control, worker and Redis."""

import contextlib
from collections.abc import Iterator

import psutil

from tests.rig import Console

_WORKERS_NICE = 10


def _processes(console: Console) -> Iterator[psutil.Process]:
    yield psutil.Process(console.up.process.pid)
    yield from console.up.descendants()


def memory_mb(*processes: psutil.Process) -> float:
    """With shared pages divided among those that share them (PSS)."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def servers_memory_mb(console: Console) -> float:
    return memory_mb(*_processes(console))


def lower_the_workers_priority(console: Console) -> None:
    """As its unit in `deploy` does."""
    worker = psutil.Process(console.child(" worker").pid)
    for process in (worker, *worker.children()):
        process.nice(_WORKERS_NICE)


def servers_cpu_s(console: Console) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _processes(console))
