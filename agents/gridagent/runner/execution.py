"""One running task: its process tree, its deadline, and how it ended."""

import math
import time
from collections.abc import Callable

from gridagent.journal import GRACE_S, Ended, Setup
from gridagent.runner.capture import Capture
from gridagent.runner.native import tasks
from gridconsole.formats.limits import OUT_OF_TIME
from gridconsole.formats.quantities import exact_duration_s, format_duration_s
from gridconsole.formats.text import counted, valid_unicode
from gridconsole.protocol import Outcome, Task

_LINGER_S = 2.0  # For what the first process leaves behind, such as a `tee` that has yet to write its last lines.
_MOST_NAMED = 5
_LONGEST_NAME = 40


def time_limit_reason(limit_s: int, ran_s: float) -> str:
    return f"{OUT_OF_TIME} of {exact_duration_s(limit_s)}, after running for {format_duration_s(ran_s)}."


class Execution:
    """With no first process, as on a gang's member, it has no time limit, and lasts until it is told to end."""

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
        self._code: int | None = None
        self._paused_at: float | None = None
        self._has_ended_by_itself = False
        self._left_behind = ""
        self.tree = tasks.Tree(setup)
        if pid is not None:
            self.tree.adopt(pid)

    @property
    def has_command(self) -> bool:
        return self._pid is not None

    @property
    def is_ending(self) -> bool:
        return self._verdict is not None

    @property
    def is_paused(self) -> bool:
        return self._paused_at is not None

    @property
    def ran_s(self) -> float:
        return time.monotonic() - self._began

    def pause(self, is_on: bool) -> None:
        self.tree.pause(is_on)
        if is_on:
            self._paused_at = self._paused_at or time.monotonic()
        elif self._paused_at is not None:
            paused_s, self._paused_at = time.monotonic() - self._paused_at, None
            self._began += paused_s
            self._kill_at = self._kill_at and self._kill_at + paused_s

    def end(self, outcome: Outcome, reason: str, checkpoint_within_s: float = 0.0) -> None:
        self.pause(False)
        if self._verdict is None:
            self._verdict = outcome, reason
            self._kill_at = time.monotonic() + GRACE_S
            self.tree.signal("TERM")
            if self._pid is None:
                self._code = 0

    def deadline(self, time_limit_s: int | None) -> float | None:
        """When `enforce` next has something to do."""
        if self._paused_at:
            return None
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
            if self._has_ended_by_itself:
                self._left_behind = _describe_leftovers(self.tree.names())
            self.tree.kill()

    def poll(self) -> Ended | None:
        """Once the task's first process has exited, ends whatever it left behind and says how it went."""
        any_left = self.tree.reap(self._child_ended)
        if (code := self._code) is None:
            return None
        if self._verdict is None:
            self._verdict = Outcome.FAILED if code else Outcome.COMPLETED, tasks.describe(code)
            self._kill_at, self._has_ended_by_itself = time.monotonic() + _LINGER_S, True
        if any_left and self._kill_at is not None and not self.tree.is_only_runtime:
            return None  # A shell dies at once of SIGTERM, but what it started is still owed its grace.
        give_up_at = time.monotonic() + GRACE_S
        self.tree.kill_group()
        while any_left and time.monotonic() < give_up_at:
            self.tree.kill()
            time.sleep(0.001)
            any_left = self.tree.reap(self._child_ended)
        outcome, reason = self._verdict
        use = self.tree.cpu_s, self._left_behind, math.ceil(self.tree.peak_kb / 1024) or None
        return Ended(self.task.attempt, time.time(), outcome, tasks.exit_code(code), reason, *use)

    def _child_ended(self, pid: int, code: int) -> None:
        if pid == self._pid:
            self._code = code
        elif self._on_exit:
            self._on_exit(pid, tasks.exit_code(code))


def _describe_leftovers(left: list[str]) -> str:
    names = [valid_unicode(name)[:_LONGEST_NAME] for name in left]
    if not names:
        return ""
    listed = ", ".join(list(dict.fromkeys(names))[:_MOST_NAMED])
    return (
        f"Its command exited and left {counted(len(names), 'process', 'processes')} running ({listed}). "
        "Nothing outlives its task, so that was ended. Have the command wait for what it starts."
    )
