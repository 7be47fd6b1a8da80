"""The options that only `grid submit` has, and the fields of a request that they become."""

import contextlib
import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Any

import click

from gridconsole.client.commands.options import together, typed_moment
from gridconsole.client.commands.request_options import given
from gridconsole.formats import windows
from gridconsole.formats.indices import format_indices, parse_indices
from gridconsole.formats.quantities import parse_duration_s
from gridconsole.formats.waits import parse_waits

Fields = dict[str, Any]
_ENDS = ("completed", "failed", "cancelled")
_FLAGS = ("hold", "after_any", "placeholders")


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _array(text: str) -> Fields:
    indices, has_limit, limit = text.partition("%")
    if has_limit and not limit.isdecimal():
        raise ValueError("% must be followed by the most tasks to run at once")
    return {"indices": format_indices(parse_indices(indices))} | ({"max_running": int(limit)} if has_limit else {})


def _start(text: str) -> datetime:
    if ":" not in text and text[-1:].isalpha():
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.now().astimezone() + timedelta(seconds=parse_duration_s(text.removeprefix("+")))
    return typed_moment(text)


def parse_ends(text: str) -> list[str]:
    ends = {"all": list(_ENDS), "none": []}.get(text.lower(), _names(text.lower()))
    if not set(ends) <= set(_ENDS):
        raise ValueError(f"give all, none, or some of {','.join(_ENDS)}")
    return list(dict.fromkeys(ends))


def _input(text: str) -> Fields:
    source, _, path = (text, "", "") if os.path.exists(text) else text.partition("=")
    if not os.path.exists(source):
        raise ValueError(f"there is no file or folder {source!r}")
    is_inside = not os.path.isabs(source) and ".." not in PurePath(source).parts
    own_path = PurePath(source).as_posix() if is_inside else os.path.basename(os.path.abspath(source))
    return {"source": source, "path": path or own_path}


def assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value and name not in os.environ:
        raise ValueError(f"write it as NAME=VALUE; {name!r} is not set here")
    return name, value if has_value else os.environ[name]


array_options = together(
    click.option(
        *("-n", "--tasks", "--task-count", "task_count"),
        type=click.IntRange(1, 10_000_000),
        metavar="COUNT",
        help="Run an array; see $GRID_TASK_INDEX.",
    ),
    click.option("--array", type=_array, metavar="INDICES", help="Or, with these indices: 1-100, 0-50:5,99, 1-100%10."),
)
submit_options = together(
    click.option("--pool", help="[default: the oldest pool]"),
    click.option("--pools", type=_names, metavar="A,B", help="Or, run in the first of these that has room."),
    click.option("--no-rerun", is_flag=True, help="Never start a task again that may already have run."),
    click.option(
        "--after",
        type=parse_waits,
        multiple=True,
        metavar="ID[.TASK][:WHEN]",
        help="Wait for a job to succeed, or :failed, :ended or :started. 12.3 is one task; 12.each is task by task.",
    ),
    click.option("--after-any", is_flag=True, help="Any one of those is enough."),
    click.option("--start-after", type=_start, metavar="TIME", help="'2030-01-31 14:00', 18:00, or 2h from now."),
    click.option("--hold", is_flag=True, help="Start nothing until `grid release`."),
    click.option(
        "--notify", type=parse_ends, metavar="ENDS", help="Mail when it is completed,failed,cancelled; or none."
    ),
    click.option("--chdir", metavar="FOLDER", help="Run here, or fail.  [default: this folder, or else scratch]"),
    click.option("--scratch", "--no-cwd", is_flag=True, help="Run in an empty scratch folder."),
    click.option(
        "--upload",
        type=click.Path(exists=True, file_okay=False),
        is_flag=False,
        flag_value=".",
        metavar="[DIR]",
        help="Send this folder, or DIR, and run in a copy of it.",
    ),
    click.option(
        *("--input", "inputs"),
        type=_input,
        multiple=True,
        metavar="PATH[=NAME]",
        help="Send a file or folder, and run in scratch beside it.",
    ),
    click.option("--package", "packages", multiple=True, metavar="NAME[@VERSION]", help="Use a published package."),
    click.option("--keep", "outputs", multiple=True, metavar="PATH", help="An output file, folder or pattern to keep."),
    click.option("--stdin", metavar="FILE", help="Read standard input from this."),
    click.option("--stdout", metavar="FILE", help="Also write standard output here: out.%{job}.%{task}."),
    click.option("--stderr", metavar="FILE", help="The same for standard error."),
    click.option("--placeholders", is_flag=True, help="Fill in %{task} and the like in the command, too."),
    click.option("--checkpoint", "checkpoint_files", multiple=True, metavar="PATH", help="Save this, to resume from."),
    click.option("--checkpoint-signal", metavar="NAME", help="Sent before an eviction or a drain.  [default: TERM]"),
    click.option(
        *("--checkpoint-grace", "checkpoint_grace_s"),
        type=parse_duration_s,
        metavar="DURATION",
        help="How long it then has to write the files and exit.  [default: 60s]",
    ),
    click.option(
        "--checkpoint-exit-code", type=int, help="Exiting with it saves the files, and starts the task again."
    ),
    click.option("--workers", type=int, metavar="MOST", help="Its tasks are warm workers, for `grid call`."),
    click.option(
        "--idle", type=parse_duration_s, metavar="DURATION", help="A worker leaves after this.  [default: 60s]"
    ),
    click.option("-e", "--env", type=assignment, multiple=True, metavar="NAME[=VALUE]", help="Set it."),
)


def overrides_from(options: Mapping[str, Any]) -> Fields:
    """Only what was asked for, so that a job file decides the rest."""
    fields = given({name: value for name, value in options.items() if value is not False or name not in _FLAGS})
    if "array" in fields and "task_count" in fields:
        raise click.UsageError("Give --tasks or --array, not both.")
    fields = fields.pop("array", {}) | fields
    if fields.pop("no_rerun"):
        fields["rerunnable"] = False
    if "after" in fields:
        fields["after"] = [wait for each in fields["after"] for wait in each]
    if "env" in fields:
        fields["env"] = dict(fields["env"])
    if asked := [name for name in fields if name.startswith("checkpoint_")]:
        fields["checkpoint"] = {name.removeprefix("checkpoint_"): fields.pop(name) for name in asked}
    if "workers" in fields:
        settings = {"idle_s": fields.pop("idle")} if "idle" in fields else {}
        fields |= {"max_running": fields["workers"], "workers": settings}
    elif "idle" in fields:
        raise click.UsageError("--idle is for --workers.")
    _choose_folder(fields)
    return fields


def _choose_folder(fields: Fields) -> None:
    chdir, scratch, upload = fields.pop("chdir", None), fields.pop("scratch"), fields.pop("upload", None)
    if chdir and (scratch or upload):
        raise click.UsageError(f"Give --chdir or {'--scratch' if scratch else '--upload'}, not both.")
    if upload:
        fields["inputs"] = [{"source": upload, "path": "."}, *fields.get("inputs", ())]
    if chdir:
        fields |= {"cwd": chdir if windows.is_absolute(chdir) else os.path.abspath(chdir), "cwd_fallback": False}
    elif scratch or "inputs" in fields:
        fields |= {"cwd": None, "cwd_fallback": False}
        if not upload and os.path.isfile(fields.get("stdin", "")):
            sent = _input(fields["stdin"])
            others = [each for each in fields.get("inputs", ()) if each != sent]
            fields |= {"stdin": sent["path"], "inputs": [*others, sent]}
