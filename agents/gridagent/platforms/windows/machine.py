"""What the agent measures on Windows."""

import contextlib
import functools
import math
import secrets
import time
import winreg
from collections.abc import Callable
from typing import Any

import psutil
import win32api
import win32con

from gridagent.platforms.cpu_time import busy_s
from gridagent.platforms.windows import accounts
from gridagent.platforms.windows.input import Input as Input

ISOLATION = "Job Object"
_BOOT_KEY = r"Software\gridconsole-boot"
_PROCESSOR_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_LOAD_PERIOD_S = 60.0


@functools.cache
def boot_id() -> str:
    """A volatile key lasts until the next boot. The time of booting would move whenever the clock is set."""
    volatile, access = winreg.REG_OPTION_VOLATILE, winreg.KEY_ALL_ACCESS
    own_hive: Any = win32con.HKEY_CURRENT_USER
    win32api.RegCreateKeyEx(own_hive, _BOOT_KEY, access, Options=volatile)  # `winreg` cannot.
    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _BOOT_KEY, access=access) as key:
        with contextlib.suppress(FileNotFoundError):
            return str(winreg.QueryValueEx(key, "id")[0])
        winreg.SetValueEx(key, "id", 0, winreg.REG_SZ, fresh := secrets.token_hex(16))
        return fresh


def cpu_model() -> str:
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _PROCESSOR_KEY) as key:
        return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    return ""


def job_account() -> str:
    return accounts.chosen().name


class _Load:
    """Windows keeps no load average, so this is the number of busy cores, smoothed in the same way."""

    def __init__(self) -> None:
        self._at, self._busy_s, self._load = time.monotonic(), busy_s(), 0.0

    def __call__(self) -> float:
        if (passed_s := time.monotonic() - self._at) >= 1:
            self._at, before_s, self._busy_s = self._at + passed_s, self._busy_s, busy_s()
            busy = max(0.0, self._busy_s - before_s) / passed_s
            self._load += (1 - math.exp(-passed_s / _LOAD_PERIOD_S)) * (busy - self._load)
        return self._load


load_average: Callable[[], float] = _Load()


def usable_cores() -> list[int]:
    return list(range(psutil.cpu_count() or 1))


def confine(pid: int, cores: set[int]) -> None:
    """Its Job Object does."""


def give_way(pid: int) -> None:
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        process.nice(psutil.IDLE_PRIORITY_CLASS)
        process.ionice(psutil.IOPRIO_VERYLOW)


def memory_bytes(process: psutil.Process, *, divide_shared: bool) -> int:
    """What it has committed, which is also what a Job Object counts. None of that is shared."""
    try:
        return process.memory_info().vms
    except (psutil.Error, OSError):
        return 0
