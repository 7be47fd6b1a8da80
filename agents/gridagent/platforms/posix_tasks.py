"""A task's processes as its runner sees them on Linux and macOS: its own descendants, since it adopts orphans."""

import contextlib
import os
import resource
import select
import signal
from collections.abc import Callable

import psutil

from gridagent.journal import Setup
from gridagent.platforms import platform
from gridagent.runner import containers

READABLE = select.POLLIN
_LOOK_AGAIN_S = 0.1
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
_SHELL_CODES = {126: "could not be run", 127: "was not found"}


class Tree:
    """Codes are negative for a process that a signal ended."""

    is_out_of_memory = False  # The agent measures that, and the claim's cgroup.

    def __init__(self, setup: Setup) -> None:
        self._is_in_container = setup.container is not None
        self._command: int | None = None
        self._held: psutil.Process | None = None
        self.was_signal_fatal = False  # To all in a container, which its runtime's exit does not show.
        self.cpu_s = 0.0
        self.peak_kb = 0

    def adopt(self, command: int) -> None:
        self._command = command

    def _own_processes(self) -> list[psutil.Process]:
        """Not those of a container's runtime, which would pass each signal on again, or take the image away."""
        tree = psutil.Process().children(recursive=True)
        return [each for each in tree if containers.is_inside(each)] if self._is_in_container else tree

    @property
    def is_only_runtime(self) -> bool:
        return self._is_in_container and not self._own_processes()

    def names(self) -> list[str]:
        names = []
        for process in self._own_processes():
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    names.append(process.name())
        return names

    def signal(self, name: str, but: int | None = None) -> None:
        number, own = signal.Signals[f"SIG{name}"], self._own_processes()
        if self._is_in_container and own and but is None:
            self.was_signal_fatal = all(containers.would_die_of(number, each) for each in own)
            if containers.would_die_of(number, own[0]):
                self._held = own[0]
                _send(signal.SIGSTOP, own[:1])
        _send(number, [each for each in own or psutil.Process().children() if each.pid != but and each != self._held])

    def attend(self) -> bool:
        """Returns whether to look again soon.

        A container ends with its first process, which under Podman ignores a signal that it does not catch. So one that
        a signal should end is stopped instead, lest a script go on to its next step, and killed once the rest are gone.
        """
        if self._held and all(each == self._held for each in self._own_processes()):
            _send(signal.SIGKILL, [self._held])
            self._held = None
        return self._held is not None

    def warn(self, name: str, *, only_command: bool) -> None:
        # In a container, `_command` is the runtime, and the command is the first process that is inside.
        command = next((each.pid for each in self._own_processes() if self._is_in_container), self._command)
        if command and only_command:
            os.kill(command, signal.Signals[f"SIG{name}"])
        else:
            self.signal(name, but=command)

    def pause(self, is_on: bool) -> None:
        """The agent stops and continues the processes, since a job can stop its own runner."""

    def kill(self) -> None:
        _send(signal.SIGKILL, psutil.Process().children(recursive=True))

    def kill_group(self) -> None:
        if self._command is not None:
            with contextlib.suppress(OSError):
                os.killpg(self._command, signal.SIGKILL)

    def reap(self, on_exit: Callable[[int, int], None]) -> bool:
        """Collects every child that has exited. Returns whether any is left."""
        usage: resource.struct_rusage  # wait4 would import this module late, when it may be out of reach.
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self.cpu_s += usage.ru_utime + usage.ru_stime
            self.peak_kb = max(self.peak_kb, usage.ru_maxrss // platform.MAXRSS_UNITS_PER_KB)
            on_exit(pid, os.waitstatus_to_exitcode(status))


def _send(number: int, processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def was_killed(code: int) -> bool:
    return code < 0


def exit_code(code: int) -> int:
    return code if code >= 0 else 128 - code


def describe(code: int) -> str:
    if code < 0:
        return f"Ended by signal {_SIGNAL_NAMES.get(-code, -code)}."
    if code in _SHELL_CODES:
        return f"Exited with code {code}, which from a shell means that a command {_SHELL_CODES[code]}."
    return f"Exited with code {code}." if code else ""


def _poll(awaited: dict[int, int], timeout_s: float) -> dict[int, int]:
    """Not `select`, which a wide job's descriptors would outnumber."""
    poller = select.poll()
    for descriptor, events in awaited.items():
        poller.register(descriptor, events)
    return dict(poller.poll(timeout_s * 1000))


def is_readable(control: int, within_s: float) -> bool:
    return bool(_poll({control: READABLE}, within_s))


class Waiter:
    def __init__(self) -> None:
        self._exits, exit_writer = os.pipe()
        os.set_blocking(exit_writer, False)
        signal.set_wakeup_fd(exit_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def wait(
        self, control: int, has_unsent: bool, pipes: dict[int, int], tree: Tree | None, timeout_s: float
    ) -> tuple[bool, dict[int, int], bool]:
        """Whether `control` can be read, the pipes that are ready, and whether a process may have exited."""
        own = {control: READABLE | select.POLLOUT if has_unsent else READABLE, self._exits: READABLE}
        ready = _poll(own | pipes, min(timeout_s, _LOOK_AGAIN_S) if tree and tree.attend() else timeout_s)
        if self._exits in ready:
            os.read(self._exits, 4096)
        return bool(ready.get(control, 0) & ~select.POLLOUT), ready, self._exits in ready
