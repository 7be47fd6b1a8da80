"""The runner of a job whose tasks exist for their callers: warm workers, or a terminal."""

import functools
import os

from msgspec.structs import replace

from gridagent import journal
from gridagent.journal import Ended, Fetched
from gridagent.runner.callers import shared
from gridagent.runner.callers.shared import SharedFiles
from gridagent.runner.callers.shells import Shells
from gridagent.runner.callers.terminal import TerminalLobby
from gridagent.runner.callers.worker import WorkerLobby
from gridagent.runner.callers.worker_pipes import WorkerPipes
from gridagent.runner.capture import Capture
from gridagent.runner.identity import CannotStart
from gridagent.runner.launch import scratch_of
from gridagent.runner.staging.execution import StagedExecution
from gridagent.runner.staging.runner import StagedRunner
from gridagent.runner.staging.stage import Stage
from gridconsole.protocol import Outcome, Task, Workers
from gridconsole.stream_protocol import NEVER_READY


class ServingRunner(StagedRunner):
    def _start(self, task: Task, stage: Stage, captures: list[Capture]) -> None:
        shells = Shells(functools.partial(stage.launcher.spawn_attached, task, stage.folder))
        on_exit = self._announce(task, stage.launcher, stage.folder, stage.take_notes())
        execution = StagedExecution(task, None, captures, on_exit, self._setup, stage.staging)
        if stage.staging.workers:
            self._lobby = self._start_worker(stage.staging.workers, stage, execution, shells)
        elif stage.staging.terminal:
            self._lobby = TerminalLobby(stage.staging.terminal, execution, shells, self._remark)
        self._current = self._execution = execution

    def _start_worker(self, settings: Workers, stage: Stage, execution: StagedExecution, shells: Shells) -> WorkerLobby:
        task = execution.task
        try:
            files = SharedFiles(scratch_of(self._setup.scratch, task), self._transfers, self._remark)
        except OSError as error:
            raise CannotStart(f"Cannot make the folder {error.filename}: {error.strerror}.") from None
        stage.launcher.add_variables({shared.VARIABLE: files.folder})
        stage.open_streams()
        errors, pipes = stage.files.get("stderr"), WorkerPipes()
        execution.captures.append(Capture("stderr", self._stream_limit, self._record, errors.write if errors else None))
        lobby = WorkerLobby(settings, execution, lambda: self._time_limit_s, pipes, files, shells, self._remark)
        try:
            stderr = execution.captures[0].writer
            execution.restart(stage.launcher.spawn(task, stage.folder, pipes.its_stdout, stderr, pipes.its_stdin))
        except CannotStart:
            lobby.close()
            raise
        finally:
            os.close(pipes.its_stdin)
            os.close(pipes.its_stdout)
        return lobby

    def _obey(self, instruction: journal.Instruction) -> None:
        if isinstance(instruction, Fetched) and isinstance(self._lobby, WorkerLobby):
            self._lobby.shared.take(instruction)
        super()._obey(instruction)

    def _finish(self, task: Task, captures: list[Capture], ended: Ended) -> None:
        is_worker = self._setup.work.staging and self._setup.work.staging.workers
        if is_worker and self._lobby is None and ended.outcome is Outcome.FAILED:
            ended = replace(ended, reason=f"{NEVER_READY} {ended.reason}")
        super()._finish(task, captures, ended)
