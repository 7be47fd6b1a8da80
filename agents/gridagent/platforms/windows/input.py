"""When someone last typed or moved the mouse. Windows tells a program that only of its own login.

So a small reporter runs in each login, and sets the times of two files.
"""

import contextlib
import os
import time
from collections.abc import Iterable

import psutil
import pywintypes
import win32api
import win32ts

from gridagent.platforms.windows import places

_TICKS = 2**32
_SERVICES_SESSION = 0
_LOOK_S = 0.25
_ALIVE_EVERY_S = 5.0
_SILENCE_S = 4 * _ALIVE_EVERY_S


def _own_session() -> int:
    return int(win32ts.ProcessIdToSessionId(os.getpid()))


def _own_input_at() -> float:
    """Ticks wrap after 49 days, and an event may be stamped slightly ahead of them."""
    last = win32api.GetLastInputInfo()
    idle_ms = (win32api.GetTickCount() - last) % _TICKS
    return time.time() - (0 if idle_ms > _TICKS - 60_000 else idle_ms / 1000)


def _logins() -> list[int]:
    """Those that someone is connected to, at the machine or remotely."""
    server = win32ts.WTS_CURRENT_SERVER_HANDLE
    active = [int(each["SessionId"]) for each in win32ts.WTSEnumerateSessions() if each["State"] == win32ts.WTSActive]
    return [each for each in active if win32ts.WTSQuerySessionInformation(server, each, win32ts.WTSUserName)]


def reported_at(session: int) -> float | None:
    """Nothing in the folder is opened, since whoever is logged in can write there."""
    with contextlib.suppress(OSError):
        if abs(time.time() - (places.INPUT / f"{session}.alive").lstat().st_mtime) < _SILENCE_S:
            return (places.INPUT / f"{session}.input").lstat().st_mtime
    return None


class Input:
    def __init__(self) -> None:
        self._latest_at = psutil.boot_time()
        self.blind_spot = ""

    def latest_at(self, tasks: Iterable[psutil.Process]) -> float:
        own = _own_session()
        try:
            times = [reported_at(each) for each in _logins() if each != own]
            times += [_own_input_at()] if own != _SERVICES_SESSION else []
            self.blind_spot = "someone is logged in whose input is not being reported" * (None in times)
        except pywintypes.error:
            times, self.blind_spot = [None], "Windows does not say who is logged in"
        now = time.time()
        self._latest_at = min(now, max([self._latest_at, *(now if each is None else each for each in times)]))
        return self._latest_at


def report() -> None:
    """Until the login ends, or the service is removed."""
    session, told_input_at, told_at = _own_session(), 0.0, 0.0
    while places.INPUT.is_dir():
        input_at, now = _own_input_at(), time.time()
        if abs(input_at - told_input_at) > _LOOK_S or abs(now - told_at) > _ALIVE_EVERY_S:
            with contextlib.suppress(OSError):
                for ending, at in (("input", input_at), ("alive", now)):
                    if not (path := places.INPUT / f"{session}.{ending}").exists():
                        path.touch()
                    os.utime(path, (at, at))
                told_input_at, told_at = input_at, now
        time.sleep(_LOOK_S)
