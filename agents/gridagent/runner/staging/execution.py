"""A running task that is warned of its time limit, given time to checkpoint, or started again after one."""

import time
from collections.abc import Callable

from gridagent.journal import GRACE_S, Setup
from gridagent.runner.capture import Capture
from gridagent.runner.execution import Execution, time_limit_reason
from gridagent.runner.native import tasks
from gridconsole.protocol import Outcome, Staging, Task


class StagedExecution(Execution):
    def __init__(
        self,
        task: Task,
        pid: int | None,
        captures: list[Capture],
        on_exit: Callable[[int, int], None] | None,
        setup: Setup,
        staging: Staging,
    ) -> None:
        super().__init__(task, pid, captures, on_exit, setup)
        self._staging = staging
        self._warned_of_s: int | None = None
        self._has_any_exited = False
        self._is_ended_from_outside = False
        self.is_checkpointing = False
        self.started_at = self._began  # Of the command's latest run.

    @property
    def asks_for_restart(self) -> bool:
        wanted = self._staging.checkpoint and self._staging.checkpoint.exit_code
        return bool(wanted) and self._code == wanted and not self._is_ended_from_outside

    @property
    def why_not_to_save(self) -> str:
        """Once it has ended after its checkpoint signal.

        A shell dies of the signal, and what it started goes on to write the files, so any process's exit will do.
        """
        if self._kill_at is None:
            return "the task had not exited by the end of its grace period"
        # HTCondor takes what a job leaves when its kill signal ends it, and such jobs are written for that.
        if (self._has_any_exited and not self.tree.was_signal_fatal) or self._staging.dialect == "htcondor":
            return ""
        return "the signal killed the task, which has to catch it and exit"

    def overrun(self, time_limit_s: int | None) -> str:
        """Why it may not start again, if its time is up."""
        ran_s = self.ran_s
        return time_limit_reason(time_limit_s, ran_s) if time_limit_s is not None and ran_s >= time_limit_s else ""

    def restart(self, pid: int) -> None:
        self._pid, self._code, self._verdict, self._kill_at = pid, None, None, None
        self.started_at, self._has_ended_by_itself = time.monotonic(), False
        self.tree.adopt(pid)

    def end(self, outcome: Outcome, reason: str, checkpoint_within_s: float = 0.0) -> None:
        self.pause(False)
        checkpoint, now = self._staging.checkpoint, time.monotonic()
        if self._verdict is None and checkpoint and checkpoint_within_s:
            self._verdict, self._kill_at = (outcome, reason), now + min(checkpoint.grace_s, checkpoint_within_s)
            self.is_checkpointing = self._is_ended_from_outside = True
            self._has_any_exited = False
            if self._pid is None:
                self._code = 0  # What runs on a member is for the first node's command to signal, as mpirun does.
            else:
                self.tree.signal(checkpoint.signal)
        elif self._verdict is None:
            self._is_ended_from_outside = True
            super().end(outcome, reason)
        elif self.is_checkpointing and self._kill_at is not None:
            self._kill_at = min(self._kill_at, now + (checkpoint_within_s or GRACE_S))

    def deadline(self, time_limit_s: int | None) -> float | None:
        return self._warn_at(time_limit_s) or super().deadline(time_limit_s)

    def enforce(self, time_limit_s: int | None) -> None:
        warning, warn_at = self._staging.time_warning, self._warn_at(time_limit_s)
        if warning and self._pid and warn_at and time.monotonic() >= warn_at:
            self._warned_of_s = time_limit_s
            self.tree.warn(warning.signal, only_command=warning.to == "command")
        elif not warn_at:
            super().enforce(time_limit_s)

    def _warn_at(self, limit_s: int | None) -> float | None:
        warning = self._staging.time_warning
        if not (warning and limit_s and self._pid) or self._verdict or self._paused_at or limit_s == self._warned_of_s:
            return None
        # At the very start it would find no handler yet.
        return self._began + (limit_s - warning.before_s if limit_s > warning.before_s else limit_s / 2)

    def _child_ended(self, pid: int, code: int) -> None:
        self._has_any_exited |= not tasks.was_killed(code)
        super()._child_ended(pid, code)
