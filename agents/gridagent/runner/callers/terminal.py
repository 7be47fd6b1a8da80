"""The task of `grid shell`: its command starts when its caller comes, and is ended once it has been idle."""

import time
from collections.abc import Callable

import psutil
from msgspec.structs import replace

from gridagent import processes
from gridagent.journal import Ended
from gridagent.runner.callers.lobby import Lobby, Visit
from gridagent.runner.callers.shells import Shells
from gridagent.runner.identity import CannotStart
from gridagent.runner.staging.execution import StagedExecution
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.protocol import Outcome, Stream, Terminal
from gridconsole.stream_protocol import OpenShell

_BUSY_SHARE_OF_A_CORE = 0.1
_LOOKS_PER_PERIOD = 10
_LONGEST_LOOK_S = 10.0
_LONGEST_WARNING_S = 60


class TerminalLobby(Lobby):
    def __init__(
        self, settings: Terminal, execution: StagedExecution, shells: Shells, transmit: Callable[[Stream], None]
    ) -> None:
        super().__init__(execution.task.attempt, shells, transmit)
        self._idle_s, self._execution = settings.idle_s, execution
        self._look_every_s = min(_LONGEST_LOOK_S, settings.idle_s / _LOOKS_PER_PERIOD)
        self._looked_at, self._cpu_s = time.monotonic(), 0.0
        self._owner: Visit | None = None
        self._warned_since: float | None = None

    @property
    def deadline(self) -> float:
        return min(self._looked_at + self._look_every_s, super().deadline or float("inf"))

    def _open_shell(self, visit: Visit, wanted: OpenShell) -> None:
        if wanted.command or self._execution.has_command or self._execution.is_ending:
            super()._open_shell(visit, wanted)
        elif isinstance(pid := self._shells.open(visit.line, visit.ends, wanted), CannotStart):
            self._execution.end(Outcome.FAILED, str(pid))
        else:
            self._execution.restart(pid)
            self._owner, self._active_at = visit, time.monotonic()

    def _forget(self, visit: Visit) -> None:
        if visit is self._owner:
            self._execution.end(Outcome.COMPLETED, "Its terminal was closed.")
        super()._forget(visit)

    def conclude(self, ended: Ended) -> Ended:
        return super().conclude(ended if self._execution.has_command else replace(ended, exit_code=None))

    def serve(self, ready: dict[int, int]) -> None:
        super().serve(ready)
        now = time.monotonic()
        if now < self._looked_at + self._look_every_s:
            return
        cpu_s = self._execution.tree.cpu_s + processes.cpu_s(psutil.Process().children(recursive=True))
        if cpu_s - self._cpu_s > _BUSY_SHARE_OF_A_CORE * (now - self._looked_at):
            self._active_at = now
        self._looked_at, self._cpu_s = now, cpu_s
        left_s, warning_s = self._active_at + self._idle_s - now, min(_LONGEST_WARNING_S, self._idle_s // 3)
        if left_s <= 0:
            self._execution.end(Outcome.COMPLETED, f"Ended after being idle for {exact_duration_s(self._idle_s)}.")
        elif left_s <= warning_s and self._warned_since != self._active_at:
            self._warned_since = self._active_at
            self._tell_all(f"This shell is idle, and ends in {left_s:.0f} s unless you press a key.")
