"""What `grid submit` was given to run: a command, a script, or a job file."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import click

from gridconsole.client.commands.describing import warn
from gridconsole.client.jobfiles import local_surroundings
from gridconsole.formats import windows
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.overrides import overridden, read_with
from gridconsole.formats.jobfiles.reading import MAX_FILE_BYTES, Format, JobFileError, Reading, Remark, Step

_JOB_FILE_SUFFIXES = (".sub", ".submit", ".sbatch", ".slurm", ".pbs", ".qsub", ".dag")
_OUR_FLAGS = ("--dry-run", "--wait", "--json", "--hold", "--upload")


def job_file_named(word: str, *, is_certain: bool) -> bytes | None:
    """Its content, unless `word` is a program to run on the node, as it would be after `--`."""
    if word == "-":
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    program = None if is_certain else shutil.which(word)
    if not os.path.exists(word) or os.path.isdir(word):
        if is_certain or (not program and word.lower().endswith(_JOB_FILE_SUFFIXES)):
            raise click.ClickException(f"There is no file {word}. If it is a program on the nodes, put -- before it.")
        return None
    try:
        with open(word, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        if program:
            return None
        raise click.ClickException(f"Cannot read {word}: {error.strerror}.") from None
    if not program or (windows.is_script_name(word) and os.path.samefile(program, word)):
        return data
    if not _has_directives(data):
        return None
    if os.path.samefile(program, word):
        return data
    warn([f"this runs the program {program}. For the job file of that name, write ./{word}"])
    return None


def _has_directives(data: bytes) -> bool:
    """Judged leniently, so that a job script in another encoding is refused, and not run without its directives."""
    if b"\0" in data:
        return False
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if detect.format_of(text) != "script":
        return True
    warn(list(filter(None, [detect.unread_directive(text)])))
    return False


def read_file(
    data: bytes, words: Sequence[str], overrides: Mapping[str, Any], env: Mapping[str, str], as_format: Format | None
) -> Reading:
    path, *arguments = words
    surroundings = local_surroundings("" if path == "-" else path, env=env)
    reading = read_with(data, surroundings, overrides, arguments=arguments, as_format=as_format)
    for flag in [each for each in arguments if each in _OUR_FLAGS]:
        reading.warnings.append(Remark(f"{flag} follows the file, so it goes to the script. Ours go before the file"))
    return reading


def read_command(
    command: Sequence[str], script: TextIO | None, overrides: Mapping[str, Any], env: Mapping[str, str]
) -> Reading:
    job: dict[str, Any] = {"env": dict(env)}
    try:
        job |= (
            {"script": windows.with_interpreter(script.name, script.read())} if script else {"command": list(command)}
        )
    except UnicodeDecodeError:
        raise JobFileError("The script is not UTF-8 text. Save it as UTF-8, or run it as a command.") from None
    if overrides.get("cwd", "") is not None or overrides.keys() & {"stdout", "stderr", "outputs"}:
        job |= {"cwd": os.getcwd(), "cwd_fallback": True} if not overrides.get("cwd") else {}
    ignored = detect.unread_directive(job.get("script", ""))
    return overridden(Reading("script", [Step("job", job)], [ignored] if ignored else []), overrides)
