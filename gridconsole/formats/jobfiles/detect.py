"""Telling job files apart by their content, and reading each with its own reader."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import PurePath
from types import ModuleType
from typing import Any

from gridconsole.formats import windows
from gridconsole.formats.jobfiles.reading import (
    MAX_FILE_BYTES,
    Format,
    JobFileError,
    Reading,
    Remark,
    Step,
    Surroundings,
    plain_script,
)
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import line_at

TITLES: dict[Format, str] = {
    "htcondor": "an HTCondor submit file",
    "slurm": "a Slurm script",
    "pbs": "a PBS script",
    "dagman": "a DAGMan file",
    "workflow": "a workflow file",
    "script": "a plain script",
}
_MARKS: dict[Format, str] = {"slurm": "#SBATCH", "pbs": "#PBS"}
_DIRECTIVE = re.compile(r"^[ \t]*(#SBATCH|#PBS)(?=[ \t])", re.MULTILINE)
_FOREIGN_DIRECTIVE = re.compile(r"^(#BSUB|#\$|#MSUB|#COBALT|#OAR|#PJM|#FLUX:)[ \t]+-", re.MULTILINE | re.IGNORECASE)
_INTERPRETER = re.compile(r"\s*#!(?!.*condor_submit)")
_SETTING = re.compile(r"[+A-Za-z_][\w.]*\s*=.*", re.DOTALL)


def read(
    data: bytes,
    surroundings: Surroundings,
    *,
    arguments: Sequence[str] = (),
    options: Sequence[str] = (),
    as_format: Format | None = None,
) -> Reading:
    """`arguments` follow the file on a command line. `options` override it, and are in its own scheduler's words."""
    text = decoded(data)
    match kind := as_format or format_of(text):
        case "script":
            return _plain_script(text, surroundings, arguments, is_chosen=bool(as_format))
        case "slurm" | "pbs":
            reading: Reading = _reader(kind).read(text, surroundings, options=options, arguments=arguments)
            _warn_of_mix(text, reading)
        case "htcondor":
            if stray := [word for word in arguments if not _SETTING.fullmatch(word)]:
                raise JobFileError(f"only NAME=VALUE may follow {TITLES[kind]}, not {stray[0]!r}. Options go before it")
            reading = _reader(kind).read(text, surroundings, definitions=arguments, commands=options)
        case _:
            if arguments:
                raise JobFileError(
                    f"nothing may follow {TITLES[kind]}, and {arguments[0]!r} does. Options go before it"
                )
            reading = _reader(kind).read(text, surroundings)
    return reading


def decoded(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise JobFileError(f"a job file may be at most {format_bytes(MAX_FILE_BYTES)}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise JobFileError(
            "it is not UTF-8 text. Save it as UTF-8", error.object.count(b"\n", 0, error.start) + 1
        ) from None
    if "\0" in text:
        raise JobFileError(
            "it has a NUL byte, so it is not UTF-8 text. Save it as UTF-8", line_at(text, text.find("\0"))
        )
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def format_of(text: str) -> Format:
    is_script = bool(_INTERPRETER.match(text))
    # A graph may hold scripts and submit descriptions, and a script may write either kind of file.
    for kind in () if is_script else ("workflow", "dagman"):
        if _reader(kind).looks_like(text):
            return kind
    if not is_script and _reader("htcondor").looks_like(text):
        return "htcondor"
    batch = [kind for kind in _MARKS if _reader(kind).looks_like(text)]
    first = _DIRECTIVE.search(text)
    return min(batch, key=lambda kind: not first or _MARKS[kind] != first[1], default="script")


def _reader(kind: Format) -> ModuleType:
    """On demand, since a workflow file's reader comes back here for the job files that it names."""
    return import_module(f"{__package__}.{kind}")


def _warn_of_mix(text: str, reading: Reading) -> None:
    own = _MARKS[reading.format]
    other = next((found for found in _DIRECTIVE.finditer(text) if found[1] != own), None)
    for found in filter(None, [other, _FOREIGN_DIRECTIVE.search(text)]):
        if not any(found[1] in warning.text for warning in reading.warnings):
            remark = (
                f"the {found[1]} lines are ignored, since this is read as {TITLES[reading.format]}, by its {own} lines"
            )
            reading.warnings.append(Remark(remark, line_at(text, found.start(1))))


def unread_directive(text: str) -> Remark | None:
    """For a script that is to be run as it is."""
    if found := _DIRECTIVE.search(text) or _FOREIGN_DIRECTIVE.search(text):
        ignored = f"the {found[1]} lines are ignored, since this is run as a plain script"
        return Remark(ignored, line_at(text, found.start(1)))
    return None


def _plain_script(text: str, surroundings: Surroundings, arguments: Sequence[str], *, is_chosen: bool) -> Reading:
    if not plain_script(text).strip():
        raise JobFileError("it is empty")
    if not is_chosen and (found := _FOREIGN_DIRECTIVE.search(text)):
        raise JobFileError(
            f"{found[1]} lines are for a scheduler whose files are not read here. Write them as #SBATCH or #PBS lines, "
            "or choose the format `script` to run it without them",
            line_at(text, found.start()),
        )
    name = PurePath(surroundings.file_name).name
    ignored = list(filter(None, [unread_directive(text)]))
    text = windows.with_interpreter(name, text)
    job: dict[str, Any] = {"script": text, "name": name[:200], "env": {**surroundings.env}, "arguments": [*arguments]}
    if surroundings.folder:
        job |= {"cwd": surroundings.folder, "cwd_fallback": True}
    step = Step(name or "script", {field: value for field, value in job.items() if value})
    return Reading("script", [step], ignored)
