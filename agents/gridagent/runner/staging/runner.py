"""The runner of a job that has files, packages, checkpoints or a dialect."""

import os
import socket
import time
from collections.abc import Callable

from msgspec.structs import replace

from gridagent import journal
from gridagent.journal import End, Ended, Pause, Setup
from gridagent.runner.capture import Capture
from gridagent.runner.dialects import dialect_for
from gridagent.runner.identity import CannotStart, Identity
from gridagent.runner.launch import Launcher, clean_up
from gridagent.runner.loop import Runner
from gridagent.runner.native import tasks
from gridagent.runner.staging.execution import StagedExecution
from gridagent.runner.staging.plan import plan_for
from gridagent.runner.staging.stage import Stage, storable
from gridagent.runner.staging.transfers import Transfers
from gridconsole.protocol import Assign, Outcome, Task, Variant

_SHORTEST_RUN_S = 0.25  # A command that checkpoints sooner than this waits out the rest before it starts again.
_MOST_SHORT_RUNS = 10


class _GivenBack(Exception):
    """The task was recalled while its files were being put in place."""


class StagedRunner(Runner):
    @classmethod
    def prepare(
        cls, setup: Setup, identity: Identity, log: int, listener: socket.socket
    ) -> Callable[[Launcher], Runner]:
        """Does what needs privileges. What it returns does the rest."""
        transfers = Transfers(setup, identity)
        return lambda launcher: cls(setup, launcher, log, listener, identity, transfers)

    def __init__(
        self,
        setup: Setup,
        launcher: Launcher,
        log: int,
        listener: socket.socket,
        identity: Identity,
        transfers: Transfers,
    ) -> None:
        super().__init__(setup, launcher, log, listener)
        self._identity, self._transfers = identity, transfers
        self._make_launcher = type(launcher)
        self._dialect = dialect_for(setup)
        self._variants: dict[int, Variant] = {}
        self._stage: Stage | None = None
        self._execution: StagedExecution | None = None  # Unlike `_current`, it lasts through a restart and the end.
        self._preparing: Task | None = None
        self._ending: End | None = None
        self._short_runs = 0
        transfers.serve_agent = self._serve_agent

    def _serve_agent(self, for_s: float = 0.0) -> None:
        self._ring()
        self._send_unsent()
        self._hear_agent(for_s)
        while self._is_paused:  # Packing files would be in the owner's way too.
            self._hear_agent(1.0)

    def _hear_agent(self, for_s: float) -> None:
        if tasks.is_readable((self._agent or self._listener).fileno(), for_s):
            self._receive() if self._agent else self._accept()
        if self._preparing and self._preparing not in self._queue:
            raise _GivenBack

    def _obey(self, instruction: journal.Instruction) -> None:
        match instruction:
            case Assign(variants=variants):
                self._variants |= {attempt: each for attempt, each in variants.items() if attempt not in self._seen}
            case Pause(is_on=is_on) if self._execution:  # It may be between two runs of its command.
                self._execution.pause(is_on)
            case End(attempt=attempt) if self._execution and attempt in (None, self._execution.task.attempt):
                self._ending = self._ending or instruction
        super()._obey(instruction)

    def _launch(self, task: Task, launcher: Launcher, captures: list[Capture]) -> None:
        try:
            stage = self._set_stage(task)
        except _GivenBack:
            self._stage = None
            clean_up(self._setup.scratch, task)
            return
        self._start(task, stage, captures)

    def _start(self, task: Task, stage: Stage, captures: list[Capture]) -> None:
        for name in () if self._setup.work.is_for_member else stage.open_streams():
            file = stage.files.get(name)
            captures.append(Capture(name, self._stream_limit, self._record, file.write if file else None))
        on_exit = self._announce(task, stage.launcher, stage.folder, stage.take_notes())
        pid = stage.spawn(captures[0].writer, captures[-1].writer) if captures else None
        self._current = self._execution = StagedExecution(task, pid, captures, on_exit, self._setup, stage.staging)

    def _set_stage(self, task: Task) -> Stage:
        """The task stays at the head of the queue meanwhile, where it can be given back like any other."""
        plan = plan_for(self._setup, task, self._variants.pop(task.attempt, Variant()), self._identity.name)
        self._queue.appendleft(task)
        self._preparing = task
        try:
            launcher = self._make_launcher(plan.setup, self._identity, self._dialect, plan.staging.arguments)
            self._stage = Stage(task, plan, launcher, self._transfers)
            self._stage.set_out()
        except OSError as error:
            raise CannotStart(f"Cannot prepare {plan.scratch}: {error.strerror}.") from None
        finally:
            self._preparing = None
            if task in self._queue:
                self._queue.popleft()
        return self._stage

    def _finish(self, task: Task, captures: list[Capture], ended: Ended) -> None:
        self._current = None
        if self._stage and self._execution and self._execution.asks_for_restart:
            if not (last := self._restart(self._stage, self._execution, ended)):
                return
            ended = last
        for each in captures:
            os.close(each.writer)
        super()._finish(task, captures, ended)

    def _restart(self, stage: Stage, execution: StagedExecution, ended: Ended) -> Ended | None:
        """Saves the checkpoint and runs the command again. Otherwise returns how the attempt ends."""
        due_at = execution.started_at + _SHORTEST_RUN_S
        if cause := stage.save_checkpoint():
            return replace(ended, reason=f"It exited to checkpoint, but none was saved: {cause}.")
        self._has_news = True
        self._short_runs = self._short_runs + 1 if time.monotonic() < due_at and not stage.has_advanced else 0
        if self._short_runs >= _MOST_SHORT_RUNS:
            return replace(
                ended, reason=f"It exited to checkpoint {_MOST_SHORT_RUNS} times in a row, at once and with no change."
            )
        self._serve_agent()
        while not self._ending and (left_s := due_at - time.monotonic()) > 0:
            self._serve_agent(left_s)
        if self._ending:
            return replace(ended, outcome=self._ending.outcome, reason=self._ending.reason)
        if reason := execution.overrun(self._time_limit_s):
            return replace(ended, reason=reason)
        try:
            execution.restart(stage.spawn(execution.captures[0].writer, execution.captures[-1].writer))
        except CannotStart as refusal:
            return replace(ended, reason=str(refusal))
        self._current = execution
        if self._lobby:
            self._lobby.reopen()
        return None

    def _conclude(self, ended: Ended) -> None:
        if stage := self._stage:
            stage.close_streams()
            if self._execution and not self._setup.work.is_for_member:
                ended = _keep_files(stage, self._execution, ended)
            stage.note(ended.note)
            ended = replace(ended, note=stage.take_notes())
        self._stage, self._execution, self._ending, self._short_runs = None, None, None, 0
        self._record(replace(ended, reason=storable(ended.reason)))


def _keep_files(stage: Stage, execution: StagedExecution, ended: Ended) -> Ended:
    if execution.is_checkpointing:
        cause = execution.why_not_to_save or stage.save_checkpoint()
        stage.note(f"No checkpoint was saved: {cause}." if cause else "It made a checkpoint as it ended.")
    if ended.outcome in (Outcome.COMPLETED, Outcome.FAILED) and (fault := stage.keep_outputs()):
        if ended.outcome is Outcome.COMPLETED:
            return replace(ended, outcome=Outcome.FAILED, reason=fault)
        stage.note(fault)
    if ended.outcome is Outcome.COMPLETED:
        stage.withdraw_checkpoint()
    return ended
