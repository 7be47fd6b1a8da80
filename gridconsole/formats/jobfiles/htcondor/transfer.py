"""Where a task runs, the files that go to it, and those that come back."""

import posixpath
from typing import Any

from gridconsole.formats.jobfiles.batch import short_path
from gridconsole.formats.jobfiles.htcondor import late
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.makers import Makers
from gridconsole.formats.jobfiles.htcondor.program import read_arguments
from gridconsole.formats.jobfiles.htcondor.quoting import file_path, split_list
from gridconsole.formats.jobfiles.htcondor.relay import check_without_folder, relayed
from gridconsole.formats.jobfiles.htcondor.results import read_checkpoint, read_outputs

MAX_INPUTS = 1000
_ON_EVERY_NODE = ("/bin/", "/sbin/", "/usr/", "/opt/", "/cvmfs/")
_NEED_SCRATCH = (
    "transfer_input_files",
    "transfer_output_files",
    "transfer_output_remaps",
    "transfer_checkpoint_files",
    "checkpoint_exit_code",
)


def read_files(task: Description, *, makers: Makers | None) -> dict[str, Any]:
    """`makers` is given for a node of a DAG."""
    return _Transfer(task, makers).fields()


class _Transfer:
    """HTCondor settles IF_NEEDED, its default, by the machine. Here a file that lists transfers always gets them."""

    def __init__(self, task: Description, makers: Makers | None) -> None:
        self._task, self._makers, self._base = task, makers, task.surroundings.folder
        has_parents = makers is not None and makers.has_parents
        self._mode = task.choice("should_transfer_files", "yes", "no", "if_needed", "true", "false") or "if_needed"
        self._mode = {"true": "yes", "false": "no"}.get(self._mode, self._mode)
        self._initialdir = task.get("initialdir", short_path) or ""
        folder = posixpath.join(self._base, self._initialdir)
        self._folder = posixpath.normpath(folder) if folder.startswith("/") else ""
        if self._initialdir and "\0" not in folder and not has_parents and not task.surroundings.files.kind_of(folder):
            task.warn("initialdir", "no such folder was found. If a node finds none either, use `grid fetch`")
        listed = [command for command in _NEED_SCRATCH if task.text(command)]
        if self._mode == "no" and (conflict := next((each for each in listed if "checkpoint" not in each), None)):
            raise task.refusal(conflict, "files cannot be transferred with should_transfer_files = NO")
        if self._mode == "no" and not self._folder:
            raise task.refusal("should_transfer_files", "NO needs a folder to run in, and it is not submitted from one")
        self._in_scratch = self._mode == "yes" or (self._mode != "no" and (bool(listed) or not self._folder))
        self._inputs: dict[str, dict[str, Any]] = {}

    def fields(self) -> dict[str, Any]:
        task, command = self._task, self._command()
        job: dict[str, Any] = {
            "stdin": self._stdin(),
            "stdout": self._stream("output"),
            "stderr": self._stream("error"),
        }
        task.get("transfer_input_files", self._add_listed)
        if not self._in_scratch:
            job |= {"cwd": self._folder, "cwd_fallback": self._mode != "no"}
        if self._mode != "no":
            job |= {"results_to": self._folder, **read_outputs(task)}
        job["checkpoint"] = read_checkpoint(task, in_scratch=self._in_scratch)
        job |= {"inputs": list(self._inputs.values()), "command": command}
        if self._makers:
            job |= self._in_dag(job, self._makers)
        job["inputs"] = [each | {"path": late.with_placeholders(each["path"])} for each in job["inputs"]]
        job["command"] = list(map(late.with_placeholders, job["command"]))
        for name in job.keys() & {"cwd", "results_to", "stdin", "stdout", "stderr"}:
            job[name] = late.with_placeholders(job[name])
        return {name: value for name, value in job.items() if value}

    def _in_dag(self, job: dict[str, Any], makers: Makers) -> dict[str, Any]:
        stdout, stderr = (late.with_placeholders(job[name]) for name in ("stdout", "stderr"))
        folder = late.with_placeholders(posixpath.join(self._base, self._initialdir))
        for path in (stdout, stderr, *(each.get("to", each["path"]) for each in job.get("outputs", ()))):
            if path not in ("", "."):
                makers.declare(posixpath.normpath(posixpath.join(folder, path)), is_stdout=path == stdout)
        if makers.has_parents and (self._folder or posixpath.normpath(folder) == "."):
            return relayed(self._task, job, makers)
        if makers.has_parents:
            check_without_folder(self._task, job, makers)
        return {}

    def _command(self) -> list[str]:
        task = self._task
        if shell := task.text("shell"):
            for command in filter(task.text, ("executable", "arguments")):
                task.ignore(command, "shell gives the whole command")
            command_line = ["/bin/sh", "-c", shell]
        elif program := task.get("executable", self._program):
            command_line = [program, *read_arguments(task)]
        else:
            raise task.queue.line.refusal("no executable is given before this queue statement")
        return ["true"] if task.flag("noop_job") else command_line

    def _program(self, path: str) -> str:
        """Unlike other paths, it starts from the submit folder and not from initialdir."""
        whole = posixpath.normpath(posixpath.join(self._base, short_path(path)))
        if not self._task.flag("transfer_executable", default=True):
            return f"./{path}" if "/" not in path and self._will_be_there(path) else path
        is_own = not path.startswith("/") or _is_inside(whole, self._base)
        if self._mode == "no" or not (is_own or (self._mode == "yes" and not whole.startswith(_ON_EVERY_NODE))):
            return whole
        # Under the same name in scratch as in its folder, the one command serves whichever it runs in.
        runs_in_place = not self._in_scratch and _is_inside(whole, self._folder)
        name = posixpath.relpath(whole, self._folder) if runs_in_place else posixpath.basename(whole)
        self._add(whole, name, executable=True)
        return f"./{name}" if runs_in_place or self._in_scratch else f"{late.SCRATCH}/{name}"

    def _will_be_there(self, name: str) -> bool:
        """In the working folder. Any other bare name is looked for on the PATH."""
        if not self._in_scratch:
            return self._task.surroundings.files.kind_of(late.without_marks(self._whole(name))) == "file"
        return name in map(posixpath.basename, split_list(self._task.text("transfer_input_files")))

    def _stdin(self) -> str:
        def placed(path: str) -> str:
            if path == "/dev/null":
                return ""
            whole = self._whole(short_path(path))
            if self._mode == "no" or not self._task.flag("transfer_input", default=True):
                return whole
            if self._in_scratch:
                return self._add(whole, posixpath.basename(whole))
            return (
                self._add(whole, posixpath.relpath(whole, self._folder)) if _is_inside(whole, self._folder) else whole
            )

        return self._task.get("input", placed) or ""

    def _stream(self, command: str) -> str:
        task = self._task
        task.flag(f"stream_{command}")  # They always are.
        if not task.flag(f"transfer_{command}", default=True):
            task.ignore(f"transfer_{command}", "the file is written in initialdir, if the node can reach that")
        path = task.get(command, file_path) or ""
        return "" if path == "/dev/null" else path

    def _whole(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._base, self._initialdir, path))

    def _add_listed(self, text: str) -> None:
        keeps_folders = self._task.flag("preserve_relative_paths")
        for path in split_list(text):
            path = file_path(path.removeprefix("file://"))
            plain = posixpath.normpath(path)
            if keeps_folders and not plain.startswith(("/", "../")) and plain != "..":
                self._add(self._whole(path), plain)
            else:
                is_contents = path.endswith("/") or posixpath.basename(plain) in (".", "..")
                self._add(self._whole(path), "." if is_contents else posixpath.basename(plain))

    def _add(self, source: str, path: str, **flags: bool) -> str:
        """As in HTCondor, the later of two files with one name replaces the earlier."""
        key = late.known_now(source) + "/" if path == "." else path
        earlier = self._inputs.get(key, {})
        self._inputs[key] = earlier | {"source": late.known_now(source), "path": path, **flags}
        self._task.macros.budget.spend(2, len(source))
        if len(self._inputs) > MAX_INPUTS:
            raise ValueError(f"a task may have at most {MAX_INPUTS:,} inputs. Name their folder instead")
        return path


def _is_inside(path: str, folder: str) -> bool:
    return bool(folder) and folder != "/" and path.startswith(f"{folder}/")
