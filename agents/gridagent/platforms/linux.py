import contextlib
import ctypes
import os

import psutil

from gridagent.platforms.linux_input import Input as Input

FIRST_PERSONAL_UID = 1000
MAXRSS_UNITS_PER_KB = 1
ISOLATION = "process tree"
_PR_SET_CHILD_SUBREAPER = 36
_NICEST = 19
_FIRST_TO_BE_KILLED = 1000
_libc = ctypes.CDLL(None)


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as source:
        return source.read().strip()


def cpu_model() -> str:
    """Empty where the kernel names none, as on most Arm machines."""
    with open("/proc/cpuinfo", errors="replace") as source:
        return next((line.partition(":")[2].strip() for line in source if line.startswith("model name")), "")


def load_average() -> float:
    return os.getloadavg()[0]


def adopt_orphans() -> None:
    """Keeps every descendant in this process's tree, however it forks."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def confine(pid: int, cores: set[int]) -> None:
    """Holds each thread of the process to these cores, or to the part of them that it chose."""
    with contextlib.suppress(OSError):
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):
            if not os.sched_getaffinity(thread) <= cores:
                os.sched_setaffinity(thread, cores)


def give_way(pid: int) -> None:
    """Lets everything else on the machine go first for cores, disks and memory. What it starts inherits this."""
    with contextlib.suppress(OSError):
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):
            os.setpriority(os.PRIO_PROCESS, thread, _NICEST)
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
            with contextlib.suppress(psutil.Error):
                psutil.Process(thread).ionice(psutil.IOPRIO_CLASS_IDLE)
    # Desktop kernels share the cores among sessions first, and only then by niceness.
    for name, value in (("autogroup", _NICEST), ("oom_score_adj", _FIRST_TO_BE_KILLED)):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "w") as setting:
            setting.write(str(value))


def memory_bytes(process: psutil.Process, *, divide_shared: bool) -> int:
    """Memory that the kernel cannot simply drop, so mapped files do not count.

    Dividing shared pages among their users takes time in proportion to their number; without it this is a quick upper
    bound.
    """
    if divide_shared:
        # A process may forbid this view of itself, and old kernels lack it.
        with contextlib.suppress(OSError, KeyError):
            return _sum_fields(f"/proc/{process.pid}/smaps_rollup", b"Pss_Anon", b"Pss_Shmem", b"SwapPss")
    try:
        return _sum_fields(f"/proc/{process.pid}/status", b"RssAnon", b"RssShmem", b"VmSwap")
    except (OSError, KeyError):
        return 0


def _sum_fields(path: str, *names: bytes) -> int:
    with open(path, "rb") as source:
        fields = dict(line.split(b":", 1) for line in source if b":" in line)
    return sum(int(fields[name].split()[0]) for name in names) * 1024
