"""The files that come back from a task: its outputs and its checkpoints."""

import posixpath
import re
from typing import Any

from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.quoting import file_path, split_list, unquoted
from gridconsole.formats.jobfiles.slurm.waiting import SIGNALS

MAX_GRACE_S = 3600
_REMAP = re.compile(r"(?:\\.|[^;])+")
_SIGNAL_NUMBERS = {str(number): name for number, name in SIGNALS.items()}


def read_outputs(task: Description) -> dict[str, Any]:
    """Without a list, HTCondor takes whatever is new or changed at the top of scratch."""
    listed = task.get("transfer_output_files", _inner_paths)
    remaps = task.get("transfer_output_remaps", _remaps) or {}
    keeps_folders, outputs, unused = task.flag("preserve_relative_paths"), [], dict(remaps)
    for path in listed or ():
        plain = posixpath.normpath(path)
        name = plain if keeps_folders else "." if path.endswith("/") else posixpath.basename(plain)
        outputs.append(_output(plain, unused.pop(name, "") or unused.pop(plain, "") or name))
    for name, to in unused.items():
        if listed is None or any(name.startswith(f"{each.rstrip('/')}/") for each in listed):
            outputs.append(_output(name, to) | {"optional": True})
        else:
            task.warn("transfer_output_remaps", "it renames a file that is not in transfer_output_files")
    task.macros.budget.spend(2 * len(outputs))
    return {"outputs": outputs, "keep_changed": listed is None}


def _output(path: str, to: str) -> dict[str, Any]:
    return {"path": late.with_placeholders(path)} | ({} if to == path else {"to": late.with_placeholders(to)})


def _inner_path(path: str) -> str:
    if file_path(path).startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{late.shown(path)} is outside the task's scratch folder")
    return path


def _inner_paths(text: str) -> list[str]:
    return list(map(_inner_path, split_list(text)))


def _remaps(text: str) -> dict[str, str]:
    remaps = {}
    for entry in filter(str.strip, _REMAP.findall(unquoted(text))):
        sides = [re.sub(r"\\([;=])", r"\1", each).strip() for each in re.split(r"(?<!\\)=", entry, maxsplit=1)]
        if len(sides) != 2 or not all(sides):
            raise ValueError(f"{late.shown(entry.strip())} is not NAME = NEW NAME")
        remaps[posixpath.normpath(_inner_path(sides[0]))] = file_path(sides[1].removeprefix("file://"))
    return remaps


def read_checkpoint(task: Description, *, in_scratch: bool) -> dict[str, Any] | None:
    when = task.choice("when_to_transfer_output", "on_exit", "on_exit_or_evict", "on_success")
    if when == "on_success":
        task.warn("when_to_transfer_output", "what a task that fails has made comes back too")
    exit_code, listed = (
        task.get("checkpoint_exit_code", _exit_code),
        task.get("transfer_checkpoint_files", _inner_paths),
    )
    if not exit_code and not (when == "on_exit_or_evict" and (in_scratch or listed)):
        for command in filter(task.text, ("transfer_checkpoint_files", "kill_sig", "job_max_vacate_time")):
            task.ignore(command, "it applies only with checkpoint_exit_code or ON_EXIT_OR_EVICT")
        return None
    if not listed and not in_scratch:
        raise task.refusal("checkpoint_exit_code", "name the files to save in transfer_checkpoint_files")
    # A checkpoint is saved only if all of its files are there, and outputs need not be until the end.
    files = [late.with_placeholders(posixpath.normpath(each)) for each in listed or ["*"]]
    grace_s = task.get("job_max_vacate_time", expressions.integer)
    if grace_s and grace_s > MAX_GRACE_S:
        task.warn("job_max_vacate_time", f"a task gets at most {MAX_GRACE_S:,} seconds")
    checkpoint = {
        "files": files,
        "exit_code": exit_code,
        "signal": task.get("kill_sig", _signal),
        "grace_s": grace_s and max(1, min(grace_s, MAX_GRACE_S)),
    }
    return {name: value for name, value in checkpoint.items() if value}


def _exit_code(text: str) -> int:
    if not 1 <= (code := expressions.integer(text)) <= 255:
        raise ValueError("must be from 1 to 255")
    return code


def _signal(text: str) -> str:
    name = unquoted(late.known_now(text)).upper().removeprefix("SIG")
    if (name := _SIGNAL_NUMBERS.get(name, name)) not in SIGNALS.values():
        raise ValueError(f"must be one of {', '.join(SIGNALS.values())}")
    return name
