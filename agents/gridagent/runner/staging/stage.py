"""One task's files, from before it starts until after it has ended."""

import os

from gridagent.bundle import Bundle
from gridagent.runner.identity import CannotStart
from gridagent.runner.launch import Launcher
from gridagent.runner.staging import checkpoints, inputs, outputs
from gridagent.runner.staging.gathering import Gatherer
from gridagent.runner.staging.plan import Plan
from gridagent.runner.staging.stdio import StreamFile, open_stdin
from gridagent.runner.staging.transfers import TROUBLES, Transfers, cause_of
from gridconsole.formats.archives import Entry
from gridconsole.formats.confined import shown, slashed
from gridconsole.formats.text import valid_unicode
from gridconsole.protocol import MAX_TEXT_LENGTH, STREAMS, StreamName, Task

RESUMED_VARIABLE = "GRID_RESUMED"
_MOST_NOTES = 8
_KEPT_STDOUT = ".grid-stdout"


class Stage:
    def __init__(self, task: Task, plan: Plan, launcher: Launcher, transfers: Transfers) -> None:
        self.staging = plan.staging
        self.launcher = launcher
        self._task, self._plan, self._transfers = task, plan, transfers
        self.folder, note = launcher.enter(task)
        self._is_folder_shared = self.folder != plan.scratch
        self._notes = [note]
        self._marks: outputs.Marks = {}
        self._checkpoint: Bundle | None = None
        self.has_advanced = False  # Whether the latest checkpoint differs from the one before.
        self.files: dict[StreamName, StreamFile] = {}
        self._kept_streams: list[Entry] = []
        self._gatherer = Gatherer(self.folder, plan.setup.packages, self._left_out)

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.append(text)

    def take_notes(self) -> str:
        notes, self._notes = self._notes, []
        return storable(" ".join(notes).strip())

    def _left_out(self, what: str) -> None:
        self.note(f"{what}, so it was left out.")

    def set_out(self) -> None:
        inputs.put_in_place(self._plan, self._transfers, self.note)
        if self._plan.setup.work.is_for_member:
            return
        if self.staging.keep_changed or self.staging.checkpoint:
            self._marks = outputs.mark_files(self._plan.scratch)
        if self._plan.resume_from:
            self._resume(self._plan.resume_from.digest)

    def _resume(self, digest: str) -> None:
        patterns = self.staging.checkpoint.files if self.staging.checkpoint else []
        aside = f"unsaved-{self._plan.setup.work.job_id}.{self._task.index}.{self._task.number}"
        try:
            with checkpoints.unpacked(digest, self.folder, self._transfers) as draft:
                if self._is_folder_shared and checkpoints.set_aside(
                    draft, self.folder, patterns, aside, self._transfers
                ):
                    self.note(f"Checkpoint files that had changed since they were saved are now in {aside}.")
                checkpoints.put_in_place(draft, self.folder)
        except TROUBLES as error:
            raise CannotStart(f"Cannot put its checkpoint in {self.folder}: {cause_of(error)}.") from None
        self.note("Resumed from its latest checkpoint.")
        self.launcher.add_variables({RESUMED_VARIABLE: "1"})

    def open_streams(self) -> tuple[StreamName, ...]:
        """Returns the streams that there are to capture: one, if both go to the same file."""
        base, append = self.staging.results_to or self.folder, self.staging.append or self._task.number > 1
        paths = dict(zip(STREAMS, (self.staging.stdout, self.staging.stderr), strict=True))
        places = {os.path.normpath(os.path.join(base, path)) if path else os.devnull for path in paths.values()}
        streams = STREAMS[:1] if len(places) == 1 and os.devnull not in places else STREAMS
        for name in streams:
            if paths[name]:
                self.files[name] = StreamFile(name, paths[name], base, append=append, note=self.note)
        if self.staging.keep_stdout and "stdout" in self.files:
            self._keep_stdout(os.path.normpath(os.path.join(base, paths["stdout"])), base)
        return streams

    def _keep_stdout(self, whole: str, base: str) -> None:
        """Unless it is being written where it will outlast the task."""
        scratch, name = os.path.realpath(self._plan.scratch), _relative(whole, base)
        path, is_outside = os.path.join(scratch, name), name.partition("/")[0] == ".."
        if not self.files["stdout"].is_open:
            path = os.path.join(scratch, _KEPT_STDOUT)
            self.files["stdout"] = StreamFile("stdout", path, scratch, append=False, note=self.note)
        elif is_outside or base != self._plan.scratch:
            return
        self._kept_streams = [Entry(os.path.basename(whole), path, whole) if is_outside else Entry(name, path)]

    def close_streams(self) -> None:
        for file in self.files.values():
            file.close()

    def spawn(self, stdout: int, stderr: int) -> int:
        stdin = open_stdin(self.staging.stdin, self.folder) if self.staging.stdin else None
        try:
            return self.launcher.spawn(self._task, self.folder, stdout, stderr, stdin)
        finally:
            if stdin is not None:
                os.close(stdin)

    def save_checkpoint(self) -> str:
        """Returns why it could not."""
        assert self.staging.checkpoint
        try:
            unchanged = set() if self._is_folder_shared else outputs.unchanged_names(self.folder, self._marks)
            entries = checkpoints.whole_checkpoint(self.staging.checkpoint.files, self._gatherer, unchanged)
            saved = self._transfers.send(self._task.attempt, "checkpoint", entries, self._left_out)
        except TROUBLES as error:
            return cause_of(error)
        self.withdraw_checkpoint()
        self.has_advanced = not self._checkpoint or self._checkpoint.digest != saved.digest
        self._checkpoint = saved
        self.launcher.add_variables({RESUMED_VARIABLE: "1"})
        return ""

    def withdraw_checkpoint(self) -> None:
        if self._checkpoint:
            self._transfers.withdraw(self._checkpoint)

    def keep_outputs(self) -> str:
        """Returns what would make a task that succeeded fail."""
        try:
            entries, missing = outputs.declared_files(self.staging.outputs, self._gatherer)
            entries += self._kept_streams
            # A task that ran where its results go has used scratch only for temporary files.
            if self.staging.keep_changed and self.folder != self.staging.results_to:
                declared = {each.path for each in entries}
                changed = outputs.changed_files(os.path.realpath(self._plan.scratch), self._marks)
                entries += [each for each in changed if each.path not in declared]
            if entries := self._without_namesakes(entries):
                self._copy_out(entries)
                self._transfers.send(self._task.attempt, "outputs", entries, self._left_out)
        except TROUBLES as error:
            where = f" ({shown(str(error.filename))})" if isinstance(error, OSError) and error.filename else ""
            return f"Its outputs could not be kept: {cause_of(error)}{where}."
        return f"It did not make the output {', '.join(map(shown, missing))}." if missing else ""

    def _without_namesakes(self, entries: list[Entry]) -> list[Entry]:
        first: dict[str, Entry] = {}
        for entry in entries:
            if first.setdefault(entry.name, entry).path != entry.path and not os.path.isdir(entry.path):
                self._left_out(f"A second output would be named {shown(entry.name)}")
        return list(first.values())

    def _copy_out(self, entries: list[Entry]) -> None:
        if not (folder := self.staging.results_to):
            return
        if not os.path.isdir(folder):
            self.note(f"Its outputs are only in the console, since it cannot reach {shown(folder)} on this node.")
            return
        failures = []
        for entry in entries:
            try:
                outputs.copy_out(entry, folder, self._transfers)
            except TROUBLES as error:
                failures.append((entry.name, cause_of(error)))
        if failures:
            (name, cause), others = failures[0], f" and {len(failures) - 1:,} more" if failures[1:] else ""
            self.note(f"Cannot copy {shown(name)}{others} to {shown(folder)} ({cause}).")


def _relative(path: str, base: str) -> str:
    try:
        return slashed(os.path.relpath(path, base))
    except ValueError:  # It is on another drive.
        return ".."


def storable(text: str) -> str:
    return valid_unicode(text)[:MAX_TEXT_LENGTH]
