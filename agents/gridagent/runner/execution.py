"""One running task: its process tree, its deadline, and how it ended."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Callable

import psutil

from gridagent.journal import GRACE_S, Ended, Setup
from gridagent.platforms import platform
from gridagent.runner import containers
from gridagent.runner.capture import Capture
from gridconsole.formats.limits import OUT_OF_TIME
from gridconsole.formats.quantities import exact_duration_s, format_duration_s
from gridconsole.formats.text import counted
from gridconsole.protocol import Outcome, Task

_LINGER_S = 2.0  # For what the first process leaves behind, such as a `tee` that has yet to write its last lines.
_MOST_NAMED = 5
_LONGEST_NAME = 40
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
_SHELL_CODES = {126: "could not be run", 127: "was not found"}


def time_limit_reason(limit_s: int, ran_s: float) -> str:
    return f"{OUT_OF_TIME} of {exact_duration_s(limit_s)}, after running for {format_duration_s(ran_s)}."


class Execution:
    """On a gang's member it has no first process and no time limit, and lasts until it is told to end."""

    def __init__(
        self,
        task: Task,
        pid: int | None,
        captures: list[Capture],
        on_exit: Callable[[int, int], None] | None,
        setup: Setup,
    ) -> None:
        self._on_exit = on_exit  # Told the pid and exit code of every other child.
        self.task = task
        self.captures = captures
        self._pid = pid
        self._began = time.monotonic()
        self._verdict: tuple[Outcome, str] | None = None
        self._kill_at: float | None = None
        self._status: int | None = None
        self._cpu_s = 0.0
        self._largest_kb = 0
        self._is_in_container = setup.container is not None
        self._paused_at: float | None = None
        self._has_ended_by_itself = False
        self._left_behind = ""

    def pause(self, is_on: bool) -> None:
        if is_on:
            self._paused_at = self._paused_at or time.monotonic()
        elif self._paused_at is not None:
            self._began += time.monotonic() - self._paused_at
            self._paused_at = None

    def _own_processes(self) -> list[psutil.Process]:
        """Not those of a container's runtime, which would pass each signal on again, or take the image away."""
        tree = psutil.Process().children(recursive=True)
        return [each for each in tree if containers.is_inside(each)] if self._is_in_container else tree

    def _signal(self, number: int, but: int | None = None) -> None:
        _send(number, [each for each in self._own_processes() or psutil.Process().children() if each.pid != but])

    def end(self, outcome: Outcome, reason: str, checkpoint_within_s: float = 0.0) -> None:
        if self._verdict is None:
            self._verdict = outcome, reason
            self._kill_at = time.monotonic() + GRACE_S
            self._signal(signal.SIGTERM)
            if self._pid is None:
                self._status = 0

    def deadline(self, time_limit_s: int | None) -> float | None:
        """When `enforce` next has something to do."""
        if self._verdict is not None or time_limit_s is None or self._pid is None or self._paused_at:
            return self._kill_at
        return self._began + time_limit_s

    def enforce(self, time_limit_s: int | None) -> None:
        deadline, now = self.deadline(time_limit_s), time.monotonic()
        if deadline is None or now < deadline:
            return
        if self._verdict is None and time_limit_s is not None:
            self.end(Outcome.FAILED, time_limit_reason(time_limit_s, now - self._began), math.inf)
        else:
            self._kill_at = None
            if self._has_ended_by_itself:
                self._left_behind = _describe_leftovers(self._own_processes())
            _kill_descendants()

    def poll(self) -> Ended | None:
        """Once the task's first process has exited, ends whatever it left behind and says how it went."""
        any_left = self._reap()
        if self._status is None:
            return None
        code = os.waitstatus_to_exitcode(self._status)
        if self._verdict is None:
            self._verdict = Outcome.FAILED if code else Outcome.COMPLETED, _describe(code)
            self._kill_at, self._has_ended_by_itself = time.monotonic() + _LINGER_S, True
        if any_left and self._kill_at is not None and (not self._is_in_container or self._own_processes()):
            return None  # A shell dies at once of SIGTERM, but what it started is still owed its grace.
        give_up_at = time.monotonic() + GRACE_S
        if self._pid is not None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        while any_left and time.monotonic() < give_up_at:
            _kill_descendants()
            time.sleep(0.001)
            any_left = self._reap()
        outcome, reason = self._verdict
        use = self._cpu_s, self._left_behind, math.ceil(self._largest_kb / 1024) or None
        return Ended(self.task.attempt, time.time(), outcome, _exit_code(self._status), reason, *use)

    def _reap(self) -> bool:
        """Collects every child that has exited. Returns whether any is left."""
        usage: resource.struct_rusage  # wait4 would import this module late, when it may be out of reach.
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self._cpu_s += usage.ru_utime + usage.ru_stime
            self._largest_kb = max(self._largest_kb, usage.ru_maxrss // platform.MAXRSS_UNITS_PER_KB)
            self._child_ended(pid, status)

    def _child_ended(self, pid: int, status: int) -> None:
        if pid == self._pid:
            self._status = status
        elif self._on_exit:
            self._on_exit(pid, _exit_code(status))


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _describe(code: int) -> str:
    if code < 0:
        return f"Ended by signal {_SIGNAL_NAMES.get(-code, -code)}."
    if code in _SHELL_CODES:
        return f"Exited with code {code}, which from a shell means that a command {_SHELL_CODES[code]}."
    return f"Exited with code {code}." if code else ""


def _describe_leftovers(left: list[psutil.Process]) -> str:
    names = []
    for process in left:
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                names.append(process.name().encode(errors="replace").decode()[:_LONGEST_NAME])
    if not names:
        return ""
    listed = ", ".join(list(dict.fromkeys(names))[:_MOST_NAMED])
    return (
        f"Its command exited and left {counted(len(names), 'process', 'processes')} running ({listed}). "
        "Nothing outlives its task, so that was ended. Have the command wait for what it starts."
    )


def _kill_descendants() -> None:
    _send(signal.SIGKILL, psutil.Process().children(recursive=True))


def _send(number: int, processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)
