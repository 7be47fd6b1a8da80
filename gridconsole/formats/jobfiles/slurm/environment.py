"""A job's folder, its files of input and output, and its variables."""

import itertools
import posixpath
import re
from collections.abc import Sequence

from gridconsole.formats.indices import count_of
from gridconsole.formats.jobfiles.batch import Draft, short_path, split_outside_quotes
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.placeholders import escaped, placeholder
from gridconsole.formats.text import shown

_PATTERN = re.compile(r"%([0-9]{0,9})([%AabJjNnstux])")
_MAX_WIDTH = 10
_NO_INDEX = 4294967294  # What Slurm writes for %a outside an array.
LEAST_INDEX_DIGITS = 6


def read_files(draft: Draft) -> None:
    if option := draft.options.get("chdir"):
        draft.job["cwd"] = escaped(draft.absolute(option))
    else:
        draft.run_in_submit_folder()
    stdout = _file(draft, "output") or _path(draft, "slurm-%A_%a.out" if draft.runs else "slurm-%j.out")
    draft.job |= {"stdout": stdout, "stderr": _file(draft, "error") or stdout}
    if stdin := _file(draft, "input"):
        draft.job["stdin"] = stdin
    if mode := draft.get("open-mode", _open_mode):
        draft.job["append"] = mode == "a"
        draft.export({"SLURM_OPEN_MODE": mode})
    for name in ("output", "error", "input"):
        if option := draft.options.get(name):
            draft.warn_if_unexpanded(option, "Nor does Slurm expand them. Use %j, %x, %u and the like")


def read_variables(draft: Draft) -> None:
    """Comes before all else that exports, which then takes precedence."""
    given = draft.surroundings.env
    if "SLURM_JOB_ID" in given:  # It is submitted by another job, which these describe.
        given = {name: value for name, value in given.items() if not name.startswith(("SLURM_", "SLURMD_"))}
    items = split_outside_quotes(draft.text("export")) or ["ALL"]
    takes_all = any(item.upper() == "ALL" for item in items)
    if (option := draft.options.get("export-file")) and "export" not in draft.options:
        takes_all = False
    draft.export({name: value for name, value in given.items() if takes_all or name.startswith("SLURM_")})
    for item in [*(_items_in_file(draft, option) if option else ()), *items]:
        name, has_value, value = item.partition("=")
        if not name:
            raise (draft.options.get("export") or draft.options["export-file"]).refusal(f"{shown(item)} has no name")
        if has_value or name in given:
            draft.export({name: value if has_value else given[name]})
    if "export" in draft.options:
        draft.export({"SLURM_EXPORT_ENV": draft.text("export")})


def describe_job(draft: Draft) -> None:
    around = draft.surroundings
    draft.export({"SLURM_JOB_NAME": draft.job["name"], "SLURM_SUBMIT_HOST": around.host, "ENVIRONMENT": "BATCH"})
    draft.env |= dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), _job_id(draft))
    draft.env["SLURM_SUBMIT_DIR"] = escaped(around.folder) or placeholder("scratch")
    # For `scontrol show job`, from which scripts learn where they and their output are.
    draft.env |= {"SLURM_JOB_STDOUT": draft.job["stdout"], "SLURM_JOB_STDERR": draft.job["stderr"]}
    if around.file_name and around.folder:
        draft.export({"SLURM_JOB_COMMAND": posixpath.normpath(posixpath.join(around.folder, around.file_name))})
    if runs := draft.runs:
        steps = {later.start - earlier.start for earlier, later in itertools.pairwise(runs)}
        step = steps.pop() if len(steps) == 1 and count_of(runs) == len(runs) else 1
        facts = {"COUNT": count_of(runs), "MIN": runs[0][0], "MAX": runs[-1][-1], "STEP": step}
        draft.export({f"SLURM_ARRAY_TASK_{name}": value for name, value in facts.items()})
        draft.env |= {"SLURM_ARRAY_JOB_ID": placeholder("job"), "SLURM_ARRAY_TASK_ID": placeholder("task")}


def index_digits(runs: Sequence[range]) -> int:
    """How much of an element's id is its index. The rest, in front, is the job's id."""
    return max(LEAST_INDEX_DIGITS, len(str(runs[-1][-1])))


def _job_id(draft: Draft, width: int = 0) -> str:
    """Each element of an array has its own: a number, as scripts expect, that lasts from one attempt to the next."""
    if not draft.runs:
        return placeholder("job", width)
    digits = index_digits(draft.runs)
    return placeholder("job", max(width - digits, 0)) + placeholder("task", digits)


def _file(draft: Draft, name: str) -> str | None:
    return draft.get(name, lambda pattern: _path(draft, short_path(pattern)))


def _path(draft: Draft, pattern: str) -> str:
    if pattern.lower() == "none":
        return "/dev/null"
    if "\\" in pattern:
        return escaped(pattern.replace("\\", ""))
    path, literal, position = "", "", 0
    for found in _PATTERN.finditer(pattern):
        width, letter = min(int(found[1] or 0), _MAX_WIDTH), found[2]
        literal, position = literal + pattern[position : found.start()], found.end()
        if later := _known_later(draft, letter, width):
            path, literal = path + escaped(literal) + later, ""
        else:
            known = {"%": "%", "s": "batch", "x": draft.job["name"], "a": str(_NO_INDEX), "b": str(_NO_INDEX % 10)}
            literal += known.get(letter, "0".zfill(width))
    return path + escaped(literal + pattern[position:])


def _known_later(draft: Draft, letter: str, width: int) -> str:
    if letter == "b" and draft.runs:
        raise ValueError("%b is not supported. Use %a")
    return {
        "A": placeholder("job", width),
        "a": placeholder("task", width) if draft.runs else "",
        "J": _job_id(draft, width),
        "j": _job_id(draft, width),
        "N": placeholder("node"),
        "u": placeholder("user"),
    }.get(letter, "")


def _open_mode(text: str) -> str:
    if text[:1].lower() not in ("a", "t"):
        raise ValueError("must be append or truncate")
    return text[0].lower()


def _items_in_file(draft: Draft, option: Option) -> list[str]:
    try:
        return [item for item in draft.surroundings.files.read(option.value).decode().split("\0") if item]
    except OSError as error:
        raise option.refusal(f"cannot read {shown(option.value)}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise option.refusal(f"{shown(option.value)} is not UTF-8 text") from None
