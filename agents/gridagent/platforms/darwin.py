"""macOS has no subreapers and no core affinity, so a daemonising task escapes and cores are only counted."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterable

import psutil

FIRST_PERSONAL_UID = 501
MAXRSS_UNITS_PER_KB = 1024
ISOLATION = "process tree"


def boot_id() -> str:
    return str(round(psutil.boot_time()))


def cpu_model() -> str:
    return ""


def load_average() -> float:
    return os.getloadavg()[0]


def adopt_orphans() -> None:
    pass


def usable_cores() -> list[int]:
    return list(range(os.cpu_count() or 1))


def confine(pid: int, cores: set[int]) -> None:
    pass


def give_way(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)


class Input:
    blind_spot = ""

    def latest_at(self, tasks: Iterable[psutil.Process]) -> float:
        report = subprocess.run(["/usr/sbin/ioreg", "-r", "-d1", "-c", "IOHIDSystem"], capture_output=True).stdout
        found = re.search(rb'"HIDIdleTime" = (\d+)', report)
        self.blind_spot = "" if found else "macOS does not say when it was last used"
        return time.time() - (int(found[1]) / 1e9 if found else 0)


def memory_bytes(process: psutil.Process, *, divide_shared: bool) -> int:
    """With `divide_shared`, only the pages that are this process's alone, where the system lets us see that."""
    try:
        return process.memory_full_info().uss if divide_shared else process.memory_info().rss
    except psutil.AccessDenied:
        return memory_bytes(process, divide_shared=False) if divide_shared else 0
    except psutil.Error:
        return 0
