"""Looking up the processes that the driver lists. It runs in the sampler, since some of the lookups can block."""

import contextlib
import os
import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import msgspec
import psutil

from gridagent.gpus.samples import Occupant
from gridagent.runner.launch import SCRATCH_VARIABLE
from gridconsole.formats.text import valid_unicode

_PATIENCE_S = 0.5
_WORD_LENGTH = 100
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # The kernel fixes this number.
_CONTAINER_CGROUP = re.compile(r"docker|containerd|libpod|kubepods")


class Occupants:
    """Those of one device. Whatever cannot change is looked up once."""

    def __init__(self) -> None:
        self._lookups = ThreadPoolExecutor(4)
        self._known: dict[psutil.Process, Future[Occupant | None]] = {}

    def describe(self, memory_mb: dict[int, int | None]) -> list[Occupant]:
        processes = {pid: process for pid in memory_mb if (process := _find(pid))}
        fresh = {each: self._lookups.submit(_look_up, each) for each in processes.values() if each not in self._known}
        self._known = {each: fresh.get(each) or self._known[each] for each in processes.values()}
        wait(fresh.values(), _PATIENCE_S)
        return [self._describe(pid, processes.get(pid), memory_mb[pid]) for pid in memory_mb]

    def _describe(self, pid: int, process: psutil.Process | None, memory_mb: int | None) -> Occupant:
        if process and self._known[process].done() and (known := self._known[process].result()):
            with contextlib.suppress(psutil.Error):
                lineage = [pid, *(parent.pid for parent in process.parents())]
                return msgspec.structs.replace(known, memory_mb=memory_mb, lineage=lineage)
        return Occupant(pid, memory_mb)


def _find(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def _look_up(process: psutil.Process) -> Occupant | None:
    try:
        if _is_namesake(process.pid):
            return None
        user, program = _word(process.username()), _word(process.name())
        return Occupant(process.pid, None, [], user, program, _scratch(process), _is_in_container(process.pid))
    except (psutil.Error, OSError):
        return None


def _word(text: str) -> str:
    return valid_unicode(text)[:_WORD_LENGTH]


def _read(pid: int | str, name: str) -> str:
    return Path(f"/proc/{pid}/{name}").read_text(errors="replace")


def _is_namesake(pid: int) -> bool:
    """Inside a container the driver may give the host's pid, which here can be that of a process without CUDA."""
    try:
        return os.readlink("/proc/self/ns/pid") != _HOST_PID_NAMESPACE and "libcuda" not in _read(pid, "maps")
    except OSError:
        return False


def _scratch(process: psutil.Process) -> str:
    try:
        return valid_unicode(os.path.dirname(process.environ()[SCRATCH_VARIABLE]))[:4096]
    except (psutil.Error, KeyError):
        return ""


def _is_in_container(pid: int) -> bool:
    """One other than the agent's own."""
    if not psutil.LINUX:
        return False
    if re.search(r"^NSpid:\s+\d+[ \t]+\d", _read(pid, "status"), re.MULTILINE):
        return True
    groups = _read(pid, "cgroup")
    return groups != _read("self", "cgroup") and bool(_CONTAINER_CGROUP.search(groups))
