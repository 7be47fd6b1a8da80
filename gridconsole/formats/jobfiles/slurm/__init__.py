"""`#SBATCH` scripts, read as sbatch reads them."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from gridconsole.formats.jobfiles.batch import BLANK, DASH, Draft
from gridconsole.formats.jobfiles.getopt import Option, Word
from gridconsole.formats.jobfiles.reading import JobFileError, Reading, Surroundings, plain_script
from gridconsole.formats.jobfiles.slurm import directives, environment, placement, waiting
from gridconsole.formats.jobfiles.slurm.options import FOR_THE_COMMAND, GRAMMAR, IGNORED, REFUSED
from gridconsole.formats.jobfiles.slurm.resources import MEMORY_OPTIONS, read_resources
from gridconsole.formats.placeholders import escaped

_MARK = re.compile(rf"^{BLANK}*#SBATCH:?(?:{BLANK}|{DASH})", re.MULTILINE | re.IGNORECASE)
_RIVALS = (MEMORY_OPTIONS, ("cpus-per-task", "cpus-per-gpu"))  # One source may give only one of each.
_OPPOSITES = (*_RIVALS, ("requeue", "no-requeue"), ("nodelist", "nodefile"))


def looks_like(text: str) -> bool:
    return bool(_MARK.search(text))


def split_command_line(argv: Sequence[str]) -> tuple[list[str], str | None, list[str]]:
    """Into sbatch's options, the script's path, and its arguments."""
    rest = [word.text for word in GRAMMAR.parse([Word(each) for each in argv])[1]]
    options = list(argv[: len(argv) - len(rest)])
    if rest[:1] == [":"]:
        raise JobFileError(directives.HETEROGENEOUS)
    rest = rest[1:] if rest[:1] == ["--"] else rest
    return options, rest[0] if rest else None, rest[1:]


def asked_of_command(text: str, options: Sequence[str] = (), env: Mapping[str, str] | None = None) -> set[str]:
    """Which of `parsable`, `wait`, `quiet`, `test-only`, `wrap` and the like are given, however they are spelt."""
    given = [*directives.in_script(plain_script(text))[0], *directives.on_command_line(options)]
    given += directives.in_variables(env or {})
    return {option.name for option in given} & {*FOR_THE_COMMAND, "wrap"}


def read(
    text: str,
    surroundings: Surroundings,
    *,
    options: Sequence[str] = (),
    arguments: Sequence[str] = (),
    namesakes: waiting.Namesakes | None = None,
) -> Reading:
    """`options` override directives. `--dependency=singleton` is refused unless there is a way to ask `namesakes`."""
    script = plain_script(text)
    in_script, warnings = directives.in_script(script)
    typed = directives.on_command_line(options)
    draft = Draft(surroundings, warnings=warnings)
    for source in (in_script, directives.in_variables(surroundings.env), typed):
        _take(draft, source)
    if (wait := draft.options.get("wait")) and wait not in typed:
        draft.ignore(wait, "give it on the command line")
    _read_script(draft, script, arguments)
    _read_names(draft)
    if "array" in draft.options:
        draft.set_array(draft.options["array"])
    environment.read_variables(draft)
    listed = placement.listed_nodes(draft)
    read_resources(draft, len(listed))
    placement.read_placement(draft, listed)
    waiting.read_times(draft)
    waiting.read_order(draft, namesakes)
    waiting.read_mail(draft, [each for each in (*in_script, *typed) if each.name == "mail-type"])
    environment.read_files(draft)
    environment.describe_job(draft)
    return draft.reading("slurm")


def _take(draft: Draft, source: list[Option]) -> None:
    draft.screen(source, IGNORED, REFUSED)
    for rivals in _RIVALS:
        given = list({each.name: each for each in source if each.name in rivals}.values())
        if len(given) > 1:
            raise given[1].refusal(f"cannot be given together with {given[0].label}")
    for option in source:
        if option.line and option.name in ("test-only", "help", "usage", "version"):
            raise option.refusal("sbatch would submit nothing. Remove it to run the job")
        if option.line and option.name == "wrap":
            draft.ignore(option, "give it on the command line")
            continue
        for opposite in next((names for names in _OPPOSITES if option.name in names), ()):
            draft.options.pop(opposite, None)
        draft.options[option.name] = option


def _read_script(draft: Draft, script: str, arguments: Sequence[str]) -> None:
    if wrap := draft.options.get("wrap"):
        if script.strip() or arguments:
            raise wrap.refusal("cannot be given together with a script")
        script = wrap.value and f"#!/bin/sh\n{wrap.value}\n"
    if not script.strip():
        raise JobFileError("the script is empty")
    draft.job["script"] = script
    if arguments:
        draft.job["arguments"] = list(map(escaped, arguments))


def _read_names(draft: Draft) -> None:
    unnamed = "wrap" if "wrap" in draft.options else posixpath.basename(draft.surroundings.file_name)
    draft.set_name(draft.text("job-name").strip() or unnamed or "sbatch")
    if account := draft.text("account"):
        draft.job["project"] = account
    if queues := [each for each in draft.text("partition").split(",") if each]:
        draft.job["queue"] = queues[0]
        if len(queues) > 1:
            draft.warn(draft.options["partition"], "a job waits in one queue, so only the first is used")
