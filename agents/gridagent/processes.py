"""Finding and ending a claim's processes from outside its runner."""

import contextlib
import sys
from pathlib import Path

import psutil

from gridagent.runner.launch import GPUS_VARIABLE, SCRATCH_VARIABLE

if sys.platform == "win32":
    from gridagent.platforms.windows import processes as _native
else:
    from gridagent.platforms import posix_processes as _native

descendants = _native.descendants
suspend_descendants = _native.suspend_descendants
resume_descendants = _native.resume_descendants
are_at_rest = _native.are_at_rest
cpu_s = _native.cpu_s
kill_all = _native.kill_all
kill_tree = _native.kill_tree
kill_orphans = _native.kill_orphans


def gpus_of_other_agents_tasks(own_scratch: Path) -> set[str]:
    """As far as this account may look into other processes."""
    uuids: set[str] = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError, KeyError):
            environment = psutil.Process(pid).environ()
            if own_scratch.name not in Path(environment[SCRATCH_VARIABLE]).parts:
                uuids.update(environment[GPUS_VARIABLE].split(","))
    return uuids
