"""The task of a warm worker: when it leaves, and what its end means."""

import contextlib
import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from gridagent.journal import GRACE_S, Ended
from gridagent.runner.callers.desk import Desk
from gridagent.runner.callers.lobby import Lobby, Visit
from gridagent.runner.callers.shared import SharedFiles
from gridagent.runner.callers.shells import Shells
from gridagent.runner.callers.worker_pipes import WorkerPipes
from gridagent.runner.execution import Execution
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import counted
from gridconsole.protocol import Outcome, Stream, Workers
from gridconsole.stream_protocol import NEVER_READY, Calls, Dismiss, Message

READY_WITHIN_S = 1800
_LOOK_EVERY_S = 0.5
_TIME_TO_LEAVE_S = 2.0
_BY_SIGNAL = (128 + 9, 128 + 15)  # From outside, unlike a crash.


class WorkerLobby(Lobby):
    def __init__(
        self,
        settings: Workers,
        execution: Execution,
        time_limit_s: Callable[[], int | None],
        pipes: WorkerPipes,
        shared: SharedFiles,
        shells: Shells,
        transmit: Callable[[Stream], None],
    ) -> None:
        super().__init__(execution.task.attempt, shells, transmit)
        self._idle_s, self._execution, self._time_limit_s = settings.idle_s, execution, time_limit_s
        self._pipes, self.shared = pipes, shared
        self._desk = Desk(pipes, shared)
        self._leaving = ""  # Why it was asked to.
        self._end_at: float | None = None
        self._start_failure = ""
        self._wanted_at = time.monotonic()

    def awaited(self) -> dict[int, int]:
        return super().awaited() | self._pipes.awaited()

    @property
    def deadline(self) -> float:
        return min(*self._desk.deadlines(), time.monotonic() + _LOOK_EVERY_S, super().deadline or float("inf"))

    def _hear(self, visit: Visit, message: Message) -> None:
        if isinstance(message, Calls):
            self._desk.take(visit.line, message)
        elif isinstance(message, Dismiss):
            self._leave("Left, since it was no longer needed.")
            if message.at_once and (self._desk.is_in_call or not self._desk.is_ready):
                self._execution.end(Outcome.COMPLETED, self._leaving)
        else:
            super()._hear(visit, message)

    def _forget(self, visit: Visit) -> None:
        super()._forget(visit)
        self._desk.forget(visit.line)

    def serve(self, ready: dict[int, int]) -> None:
        super().serve(ready)
        if fault := self._listen():
            self._execution.end(Outcome.FAILED, fault)

    def _listen(self) -> str:
        """Returns what the worker did wrong, if anything."""
        try:
            self._desk.serve()
        except ValueError as error:
            self._pipes.end_output()
            if self._desk.is_ready:
                return f"The worker was ended, because {error}."
            self._start_failure = re.sub(r"^it(s?) ", r"It\1 ", str(error))
            return self._start_failure
        return ""

    def _review(self, now: float) -> None:
        desk, limit_s = self._desk, self._time_limit_s()
        idle = exact_duration_s(self._idle_s)
        if not desk.is_ready and self._execution.ran_s > READY_WITHIN_S:
            self._execution.end(Outcome.FAILED, f"It did not say 'ready' in {exact_duration_s(READY_WITHIN_S)}.")
        if not desk.is_in_call_for_nobody:
            self._wanted_at = now
        elif now - self._wanted_at >= self._idle_s:
            self._execution.end(Outcome.FAILED, f"Ended in a call that nobody had awaited for {idle}.")
        if desk.is_in_call or self.shared.ask_at or not self.is_settled:
            self._active_at = now
        if desk.is_ready and now - max(desk.changed_at, self._active_at) >= self._idle_s:
            self._leave(f"Left after {idle} without a call.")
        margin_s = 2 * desk.longest_s + _TIME_TO_LEAVE_S
        has_had_its_chance = desk.begun or (desk.is_ready and now - desk.changed_at >= _LOOK_EVERY_S)
        if has_had_its_chance and limit_s and self._execution.ran_s >= max(limit_s / 2, limit_s - margin_s):
            self._leave("Left, since its time limit was near.")
        if self._end_at is None and (self._pipes.is_at_end or (self._leaving and self._active_at < now)):
            self._pipes.end_input()
            self._end_at = now + GRACE_S
        elif self._end_at is not None and now >= self._end_at:
            outcome = Outcome.COMPLETED if self._leaving else Outcome.FAILED
            self._execution.end(outcome, self._leaving or "The worker closed its standard output.")

    def _leave(self, why: str) -> None:
        self._leaving, self._desk.is_closed = self._leaving or why, True

    def flush(self) -> None:
        self._desk.is_paused = self._execution.is_paused
        self._desk.flush()
        if not self._desk.is_paused:
            self._review(time.monotonic())
        super().flush()

    def hang_up(self) -> None:
        self._desk.is_closed = True
        super().hang_up()

    def conclude(self, ended: Ended) -> Ended:
        desk = self._desk
        desk.is_closed = True
        self._listen()
        ended = self._judge(ended)
        is_blameless = ended.outcome in (Outcome.CANCELLED, Outcome.LOST)
        desk.conclude("evicted" if is_blameless else "lost", ended.reason)
        note = f"Answered {counted(desk.answered, 'call')}. {ended.note}".strip() if desk.is_ready else ended.note
        return super().conclude(replace(ended, note=note))

    def _judge(self, ended: Ended) -> Ended:
        if ended.outcome in (Outcome.CANCELLED, Outcome.LOST):
            return ended
        if self._leaving and ended.outcome is Outcome.COMPLETED and (ended.reason or not self._desk.is_in_call):
            return replace(ended, reason=self._leaving)
        was_killed_while_ready = self._desk.is_ready and (ended.exit_code or 0) in _BY_SIGNAL
        if not (self._desk.begun or self._leaving or was_killed_while_ready):
            reason = self._start_failure or ended.reason or "It exited before its first call."
            return replace(ended, outcome=Outcome.FAILED, reason=f"{NEVER_READY} {reason}")
        if self._desk.is_in_call and ended.outcome is Outcome.COMPLETED:
            return replace(ended, outcome=Outcome.FAILED, reason="Exited with code 0, in the middle of a call.")
        return ended

    def close(self) -> None:
        super().close()
        with contextlib.suppress(OSError):
            self._pipes.end_input()
            self._pipes.end_output()
