"""One running task: its process tree, its deadline, and how it ended."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Callable

import psutil

from gridagent.journal import GRACE_S, Ended
from gridagent.runner.capture import Capture
from gridconsole.formats.limits import OUT_OF_TIME
from gridconsole.formats.quantities import exact_duration_s, format_duration_s
from gridconsole.protocol import Outcome, Task

_LINGER_S = 2.0  # For what the first process leaves behind, such as a `tee` that has yet to write its last lines.
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
_SHELL_CODES = {126: "could not be run", 127: "was not found"}


def time_limit_reason(limit_s: int, ran_s: float) -> str:
    return f"{OUT_OF_TIME} of {exact_duration_s(limit_s)}, after running for {format_duration_s(ran_s)}."


class Execution:
    """On a gang's member it has no first process and no time limit, and lasts until it is told to end."""

    def __init__(
        self, task: Task, pid: int | None, captures: list[Capture], on_exit: Callable[[int, int], None] | None = None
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

    def end(self, outcome: Outcome, reason: str, checkpoint_within_s: float = 0.0) -> None:
        if self._verdict is None:
            self._verdict = outcome, reason
            self._kill_at = time.monotonic() + GRACE_S
            signal_descendants(signal.SIGTERM)
            if self._pid is None:
                self._status = 0

    def deadline(self, time_limit_s: int | None) -> float | None:
        """When `enforce` next has something to do."""
        if self._verdict is not None or time_limit_s is None or self._pid is None:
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
            signal_descendants(signal.SIGKILL)

    def poll(self) -> Ended | None:
        """Once the task's first process has exited, ends whatever it left behind and says how it went."""
        any_left = self._reap()
        if self._status is None:
            return None
        code = os.waitstatus_to_exitcode(self._status)
        if self._verdict is None:
            self._verdict = Outcome.FAILED if code else Outcome.COMPLETED, _describe(code)
            self._kill_at = time.monotonic() + _LINGER_S
        if any_left and self._kill_at is not None:
            return None  # A shell dies at once of SIGTERM, but what it started is still owed its grace.
        give_up_at = time.monotonic() + GRACE_S
        if self._pid is not None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        while any_left and time.monotonic() < give_up_at:
            signal_descendants(signal.SIGKILL)
            time.sleep(0.001)
            any_left = self._reap()
        outcome, reason = self._verdict
        return Ended(self.task.attempt, time.time(), outcome, _exit_code(self._status), reason, self._cpu_s)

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


def signal_descendants(number: int, but: int | None = None) -> None:
    for process in psutil.Process().children(recursive=True):
        if process.pid != but:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
