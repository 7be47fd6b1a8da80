"""When someone last typed at this machine or moved its mouse."""

import contextlib
import glob
import os
import struct
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

_TERMINALS = ("/dev/pts/[0-9]*", "/dev/tty[0-9]*")
_DEVICES = "/dev/input/event*"
_DISPLAYS = ("/tmp/.X11-unix/X*", "/run/user/*/wayland-*")
_EVENT = struct.Struct("llHHi")  # The kernel's input_event. Only its type is looked at, never which key.
_BY_A_PERSON = (1, 2)  # Keys, buttons and touches, and a mouse moving. Sensors and switches have other types.
_MULTIPLEXER = (5, 2)  # /dev/ptmx.
_LIST_EVERY_S = 2.0


class Input:
    """Terminals show logins over SSH, and the devices show any desktop, whether it is X11 or Wayland."""

    def __init__(self, devices: str = _DEVICES, displays: tuple[str, ...] = _DISPLAYS) -> None:
        self._pattern, self._displays = devices, displays
        self._devices: dict[str, int] = {}
        self._read_at: dict[str, float] = {}
        self._latest_at = psutil.boot_time()
        self._listed_at: float | None = None
        self.blind_spot = ""

    def latest_at(self, tasks: Iterable[psutil.Process]) -> float:
        """Terminals that the grid's own tasks have opened do not count."""
        self._look_at_terminals(tasks)
        if self._listed_at is None or time.monotonic() - self._listed_at >= _LIST_EVERY_S:
            self._open_devices()
        if [path for path in list(self._devices) if self._was_used(path)] or self.blind_spot:
            self._latest_at = time.time()
        self._latest_at = min(self._latest_at, time.time())
        return self._latest_at

    def _look_at_terminals(self, tasks: Iterable[psutil.Process]) -> None:
        """The kernel moves a terminal's access time as input is read, at most every 8 s."""
        found = {}
        for path in (path for pattern in _TERMINALS for path in glob.glob(pattern)):
            with contextlib.suppress(OSError):
                found[path] = os.stat(path)
        # One that has just appeared waits a look, since the task that opened it may be too new to be among these.
        is_first_look, known = self._listed_at is None, self._read_at
        self._read_at = {path: each.st_atime if is_first_look or path in known else 0 for path, each in found.items()}
        if fresh := [each for path, each in found.items() if self._read_at[path] not in (0, known.get(path))]:
            ours = {number for task in tasks for number in _terminals_of(task)}
            self._latest_at = max([self._latest_at, *(each.st_atime for each in fresh if each.st_rdev not in ours)])

    def _open_devices(self) -> None:
        paths = glob.glob(self._pattern)
        for path in set(paths).difference(self._devices):
            with contextlib.suppress(OSError):
                self._devices[path] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        has_desktop = bool(paths) and any(map(glob.glob, self._displays))
        if has_desktop and self._listed_at is None:  # What happened there before now is unknown.
            self._latest_at = time.time()
        is_blind = has_desktop and not self._devices
        self.blind_spot = "its agent cannot see the keyboard, being neither root nor in group input" * is_blind
        self._listed_at = time.monotonic()

    def _was_used(self, path: str) -> bool:
        was_used = False
        try:
            while data := os.read(self._devices[path], _EVENT.size * 1024):
                was_used |= any(event[2] in _BY_A_PERSON for event in _EVENT.iter_unpack(data))
        except BlockingIOError:
            pass
        except OSError:  # It was unplugged.
            os.close(self._devices.pop(path))
        return was_used


def _terminals_of(task: psutil.Process) -> set[int]:
    """The device numbers of those that it has open, at either end."""
    numbers = set()
    for path in glob.glob(f"/proc/{task.pid}/fd/*"):
        with contextlib.suppress(OSError, IndexError):
            if not os.readlink(path).startswith("/dev/"):  # Anything else could be on a mount that hangs.
                continue
            numbers.add(device := os.stat(path).st_rdev)
            if device == os.makedev(*_MULTIPLEXER):
                index = Path(path.replace("/fd/", "/fdinfo/")).read_text().partition("tty-index:")[2].split()[0]
                numbers.add(os.stat(f"/dev/pts/{index}").st_rdev)
    return numbers
