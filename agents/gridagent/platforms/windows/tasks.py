"""A task's processes as its runner sees them on Windows: a Job Object for the attempt, within the claim's."""

import contextlib
import ntpath
import select
from collections.abc import Callable
from typing import Any

import psutil
import pywintypes
import win32api
import win32con
import win32console
import win32event
import win32process

from gridagent.journal import Setup
from gridagent.platforms.windows import accounts, host
from gridagent.platforms.windows.jobs import KILLED, Job

READABLE = 1
_TICKS_PER_S = 10**7
_SUSPENDING_SWEEPS = 8
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.002, 0.05
_WATCHING = win32con.SYNCHRONIZE | win32con.PROCESS_QUERY_INFORMATION | win32con.PROCESS_VM_READ
_TOO_LARGE_A_CODE = 255
_MEANINGS = {
    9009: "a command was not found",
    0xC0000005: "an access violation",
    0xC0000017: "it ran out of memory",
    0xC000001D: "an illegal instruction",
    0xC000007B: "a program or DLL is for another kind of processor",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function that it needs",
    KILLED: "Ctrl-C or Ctrl-Break ended it",
    0xC0000142: "a DLL could not be initialised",
    0xC0000374: "its heap was corrupted",
    0xC0000409: "it aborted",
    0xE0434352: "an unhandled .NET exception",
}


class Tree:
    is_only_runtime = was_signal_fatal = False

    def __init__(self, setup: Setup) -> None:
        self._account = accounts.chosen()
        with self._account.set_aside():
            self._job = Job.create()
            self._job.limit(setup.work.memory_mb, setup.cores, gives_way=setup.is_scavenged)
        self._command = 0
        self._watched: dict[int, Any] = {}  # An exit code lasts only while its process has a handle.
        self._suspended: set[psutil.Process] = set()
        self._watched_cpu_s = 0.0
        self._largest_bytes = 0

    def adopt(self, command: int) -> None:
        """It was started suspended, so that it could do nothing outside the Job Object."""
        with self._account.set_aside():
            self._job.add(command)
            self._command, self._watched[command] = command, win32api.OpenProcess(_WATCHING, False, command)
            psutil.Process(command).resume()

    @property
    def cpu_s(self) -> float:
        return max(self._job.cpu_s, self._watched_cpu_s)

    @property
    def peak_kb(self) -> int:
        return max(self._job.peak_bytes, self._largest_bytes) // 1024

    @property
    def is_out_of_memory(self) -> bool:
        return self._job.was_refused_memory()

    @property
    def has_command_ended(self) -> bool:
        return self._command not in self._watched or _has_ended(self._watched[self._command])

    def _watch_all(self) -> None:
        with self._account.set_aside():
            for pid in {each.pid for each in self._job.processes()} - self._watched.keys():
                with contextlib.suppress(pywintypes.error):
                    self._watched[pid] = win32api.OpenProcess(_WATCHING, False, pid)

    def names(self) -> list[str]:
        self._watch_all()
        names = []
        for handle in self._watched.values():
            with contextlib.suppress(pywintypes.error):
                names.append(ntpath.basename(win32process.GetModuleFileNameEx(handle, 0)))
        return names

    def signal(self, name: str) -> None:
        """To every process on the runner's console, which only this task shares."""
        self._watch_all()
        event: Any = win32con.CTRL_C_EVENT if name == "INT" else win32con.CTRL_BREAK_EVENT
        with self._account.set_aside(), contextlib.suppress(pywintypes.error):
            win32console.GenerateConsoleCtrlEvent(event, 0)

    def warn(self, name: str, *, only_command: bool) -> None:
        self.signal(name)

    def pause(self, is_on: bool) -> None:
        """Each is suspended once, since it takes as many resumptions. One that is still awake may start another."""
        with self._account.set_aside():
            for _ in range(_SUSPENDING_SWEEPS if is_on else 0):
                if not (awake := set(self._job.processes()) - self._suspended):
                    break
                for process in awake:
                    with contextlib.suppress(psutil.Error, OSError):
                        process.suspend()
                        self._suspended.add(process)
            while self._suspended and not is_on:
                with contextlib.suppress(psutil.Error, OSError):
                    self._suspended.pop().resume()

    def kill(self) -> None:
        self._job.kill()

    kill_group = kill

    def reap(self, on_exit: Callable[[int, int], None]) -> bool:
        for pid in [pid for pid, handle in self._watched.items() if _has_ended(handle)]:
            handle = self._watched.pop(pid)
            with contextlib.suppress(pywintypes.error):
                times = win32process.GetProcessTimes(handle)
                self._watched_cpu_s += (times["UserTime"] + times["KernelTime"]) / _TICKS_PER_S
                peak = win32process.GetProcessMemoryInfo(handle)["PeakPagefileUsage"]
                self._largest_bytes = max(self._largest_bytes, peak)
            on_exit(pid, win32process.GetExitCodeProcess(handle) % 2**32)
        return not self._job.is_empty


def _has_ended(process: Any) -> bool:
    return win32event.WaitForSingleObject(process, 0) == win32event.WAIT_OBJECT_0


def was_killed(code: int) -> bool:
    return code == KILLED


def exit_code(code: int) -> int:
    return code if code < 2**31 else _TOO_LARGE_A_CODE


def describe(code: int) -> str:
    if not code:
        return ""
    shown = code if code < 2**31 else code - 2**32 if code >= 0xFFFF0000 else f"0x{code:08X}"
    return f"Exited with code {shown}" + (f", which on Windows means {_MEANINGS[code]}." if code in _MEANINGS else ".")


def is_readable(control: int, within_s: float) -> bool:
    return bool(select.select([control], [], [], within_s)[0])


class Waiter:
    """No one call waits for sockets, pipes and processes, so while a task runs it looks, less often when calm."""

    def __init__(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S

    def wait(
        self, control: int, has_unsent: bool, pipes: dict[int, int], tree: Tree | None, timeout_s: float
    ) -> tuple[bool, dict[int, int], bool]:
        has_exits = tree is not None and tree.has_command_ended  # First, or an instruction could lose a race with it.
        ready = {pipe: READABLE for pipe in pipes if not host.would_wait(pipe)}
        self._pause_s = _SHORTEST_PAUSE_S if ready or not tree else min(2 * self._pause_s, _LONGEST_PAUSE_S)
        timeout_s = 0.0 if ready else min(timeout_s, self._pause_s) if tree or has_unsent else timeout_s
        return is_readable(control, timeout_s), ready, has_exits
