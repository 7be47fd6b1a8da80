"""Job Objects. Whatever a member starts is a member too, and none may break away."""

import contextlib
import ctypes
from typing import Any, Self

import psutil
import pywintypes
import win32api
import win32con
import win32file
import win32job
import winerror

from gridagent.platforms.windows.errors import as_os_errors

KILLED = 0xC000013A  # What Windows gives a process that Ctrl-C ends.
_LIMITS = win32job.JobObjectExtendedLimitInformation
# Without the second, a crash would wait for someone to answer a dialog.
_ALWAYS = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
_TICKS_PER_S = 10**7
_MEMORY_MESSAGE = 10
_CORES_IN_A_GROUP = 64
_NONE: Any = None
_UNTYPED: Any = win32job  # Its stubs say that making and opening a job return nothing.


def _name_for(runner: int) -> str:
    return f"Global\\gridagent-runner-{runner}"


class Job:
    """Its processes end when the last handle to it closes, however its holder ends."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._news: Any = None

    @classmethod
    def create(cls, runner: int | None = None) -> Self:
        """The agent can find one that is made for a runner."""
        with as_os_errors():
            job = cls(_UNTYPED.CreateJobObject(_NONE, _name_for(runner) if runner else ""))
            if runner and win32api.GetLastError() == winerror.ERROR_ALREADY_EXISTS:
                raise FileExistsError(f"Someone else has made {_name_for(runner)}")
            job._set(_ALWAYS)
        return job

    @classmethod
    def of(cls, runner: int) -> Self | None:
        rights = win32job.JOB_OBJECT_QUERY | win32job.JOB_OBJECT_TERMINATE
        try:
            return cls(_UNTYPED.OpenJobObject(rights, False, _name_for(runner)))
        except pywintypes.error:
            return None

    def _query(self, what: int) -> Any:
        return win32job.QueryInformationJobObject(self._handle, what)

    def _set(self, flags: int, memory_bytes: int = 0, **basic: int) -> None:
        limits = self._query(_LIMITS)
        limits["BasicLimitInformation"] |= {"LimitFlags": flags, **basic}
        limits["JobMemoryLimit"] = memory_bytes
        win32job.SetInformationJobObject(self._handle, _LIMITS, limits)

    def limit(self, memory_mb: int, cores: list[int], *, gives_way: bool) -> None:
        flags, basic = _ALWAYS | win32job.JOB_OBJECT_LIMIT_JOB_MEMORY, {}
        mask, allowed = sum(1 << core for core in cores), sum(1 << core for core in psutil.Process().cpu_affinity())
        if (psutil.cpu_count() or 1) <= _CORES_IN_A_GROUP and mask and not mask & ~allowed:  # A mask has one group.
            flags, basic["Affinity"] = flags | win32job.JOB_OBJECT_LIMIT_AFFINITY, mask
        if gives_way:
            flags |= win32job.JOB_OBJECT_LIMIT_PRIORITY_CLASS
            basic["PriorityClass"] = win32con.IDLE_PRIORITY_CLASS
        with as_os_errors():
            self._set(flags, memory_mb * 1024**2, **basic)
            self._news = win32file.CreateIoCompletionPort(win32file.INVALID_HANDLE_VALUE, _NONE, 0, 1)
        port = (ctypes.c_void_p * 2)(1, int(self._news))  # pywin32 cannot make this call.
        kind, handle = win32job.JobObjectAssociateCompletionPortInformation, ctypes.c_void_p(int(self._handle))
        if not ctypes.windll.kernel32.SetInformationJobObject(handle, kind, port, ctypes.sizeof(port)):
            raise ctypes.WinError()

    def was_refused_memory(self) -> bool:
        """Since it was last asked."""
        return _MEMORY_MESSAGE in list(iter(lambda: _next_message(self._news), None))

    def add(self, pid: int) -> None:
        with as_os_errors():
            process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(self._handle, process)

    def processes(self) -> list[psutil.Process]:
        found = []
        for pid in self._query(win32job.JobObjectBasicProcessIdList):
            with contextlib.suppress(psutil.Error, OSError):
                found.append(psutil.Process(pid))
        return found

    @property
    def is_empty(self) -> bool:
        return not self._query(win32job.JobObjectBasicAccountingInformation)["ActiveProcesses"]

    @property
    def cpu_s(self) -> float:
        used = self._query(win32job.JobObjectBasicAccountingInformation)
        return float(used["TotalUserTime"] + used["TotalKernelTime"]) / _TICKS_PER_S

    @property
    def peak_bytes(self) -> int:
        return int(self._query(_LIMITS)["PeakJobMemoryUsed"])

    def kill(self) -> None:
        win32job.TerminateJobObject(self._handle, KILLED - 2**32)


def _next_message(port: Any) -> int | None:
    """Not through pywin32, which would take the pid that comes with it for a pointer."""
    message, key, pid = ctypes.c_ulong(), ctypes.c_void_p(), ctypes.c_void_p()
    answers = ctypes.byref(message), ctypes.byref(key), ctypes.byref(pid)
    has_one = ctypes.windll.kernel32.GetQueuedCompletionStatus(ctypes.c_void_p(int(port)), *answers, 0)
    return message.value if has_one else None
