"""`#PBS` scripts, read as the qsub of Torque or of PBS Pro reads them."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from gridconsole.formats.jobfiles.batch import BLANK, DASH, Draft, positive
from gridconsole.formats.jobfiles.getopt import Option, Word
from gridconsole.formats.jobfiles.pbs import directives, environment, waiting
from gridconsole.formats.jobfiles.pbs.options import (
    GRAMMAR,
    IGNORED,
    REFUSED,
    REFUSED_ATTRIBUTES,
    UNDERSTOOD_ATTRIBUTES,
)
from gridconsole.formats.jobfiles.pbs.resources import read_resources
from gridconsole.formats.jobfiles.pbs.values import is_true
from gridconsole.formats.jobfiles.reading import JobFileError, Reading, Remark, Surroundings, plain_script
from gridconsole.formats.placeholders import escaped

_MARK = re.compile(rf"^{BLANK}*#PBS:?{BLANK}*{DASH}", re.MULTILINE | re.IGNORECASE)


def looks_like(text: str) -> bool:
    return bool(_MARK.search(text))


def split_command_line(argv: Sequence[str]) -> tuple[list[str], str | None, list[str]]:
    """Into qsub's options, the script's path, and its arguments.

    For `qsub -- PROGRAM...` there is no path, the options end with `--`, and the arguments start with the program.
    """
    rest = [word.text for word in GRAMMAR.parse([Word(each) for each in argv])[1]]
    options = list(argv[: len(argv) - len(rest)])
    if rest[:1] == ["--"]:
        return [*options, "--"], None, rest[1:]
    later, arguments = rest[1:], []
    if later[:1] and later[0].startswith("-"):  # Options may follow the script too.
        arguments = [word.text for word in GRAMMAR.parse([Word(each) for each in later])[1]]
        options += later[: len(later) - len(arguments)]
        later = arguments[1:] if arguments[:1] == ["--"] else arguments
    return options, rest[0] if rest and rest[0] != "-" else None, later


def asked_of_command(text: str, options: Sequence[str] = ()) -> set[str]:
    """Which of `z`, `block`, `version` and `help` are given."""
    given = _options(plain_script(text), options, "#PBS")[0]
    block = directives.settings_of(given, "W").get("block")
    asked = {each.name for each in given} & {"z", "version", "help"}
    return asked | {"block"} if block and block.parsed(is_true) else asked


def read(
    text: str, surroundings: Surroundings, *, options: Sequence[str] = (), arguments: Sequence[str] = ()
) -> Reading:
    """`options` override directives."""
    script = plain_script(text)
    given, warnings = _options(script, options, surroundings.env.get("PBS_DPREFIX", "#PBS"))
    draft = Draft(surroundings, {each.name: each for each in given}, warnings=warnings)
    draft.screen(given, IGNORED, REFUSED)
    resources, attributes = directives.settings_of(given, "l"), _attributes(draft, given)
    is_pro = bool({"J", "P"} & draft.options.keys() or {"select", "place", "ncpus"} & resources.keys())
    if "--" in options[-1:]:
        _read_command(draft, arguments)
    else:
        _read_script(draft, script, arguments)
    _read_names(draft)
    _read_array(draft, attributes.get("max_run_subjobs"))
    environment.read_variables(draft, [each for each in given if each.name == "v"])
    environment.describe_job(draft)
    environment.read_folder(draft, attributes.get("sandbox"), resources.pop("wd", None))
    environment.read_output(draft, is_pro=is_pro)
    if umask := attributes.get("umask"):
        environment.read_umask(draft, umask, is_pro=is_pro)
    read_resources(draft, resources)
    waiting.read_order(draft, attributes.get("depend"))
    waiting.read_mail(draft)
    return draft.reading("pbs")


def _options(script: str, words: Sequence[str], prefix: str) -> tuple[list[Option], list[Remark]]:
    typed = GRAMMAR.only_options([Word(each) for each in (words[:-1] if "--" in words[-1:] else words)])
    prefix = next((each.value for each in reversed(typed) if each.name == "C"), prefix)
    in_script, warnings = directives.in_script(script, prefix)
    warnings += [Remark("-C is ignored in a directive", each.line) for each in in_script if each.name == "C"]
    return [*in_script, *typed], warnings


def _attributes(draft: Draft, given: list[Option]) -> dict[str, Option]:
    attributes = directives.settings_of(given, "W")
    unknown = dict.fromkeys(attributes.keys() - UNDERSTOOD_ATTRIBUTES, "there is no such attribute here")
    draft.screen(attributes.values(), unknown, REFUSED_ATTRIBUTES)
    if (block := attributes.get("block")) and block.line and block.parsed(is_true):
        draft.ignore(block, "give it on qsub's command line, or use grid submit --wait")
    return attributes


def _read_command(draft: Draft, arguments: Sequence[str]) -> None:
    if not arguments:
        raise JobFileError("a program must follow --")
    draft.job["command"] = list(map(escaped, arguments))


def _read_script(draft: Draft, script: str, arguments: Sequence[str]) -> None:
    if not script.strip():
        raise JobFileError("the script is empty")
    # PBS has the shell of -S start the script, so a #! line still decides.
    if (shell := draft.get("S", _shell)) and not script.lstrip("\n").startswith("#!"):
        script = f"#!{shell}\n{script}"
    draft.job["script"] = script
    if words := [*(draft.get("F", shlex.split) or ()), *arguments]:
        draft.job["arguments"] = list(map(escaped, words))


def _shell(text: str) -> str:
    """Of a list with one for each host, that for any host."""
    shells = sorted(text.split(","), key=lambda each: "@" in each)
    if not (found := re.fullmatch(r"(/[^\s@]+)(?:@.*)?", shells[0])):
        raise ValueError("must be a shell's absolute path, such as /bin/bash")
    return found[1]


def _read_names(draft: Draft) -> None:
    draft.set_name(draft.text("N").strip() or posixpath.basename(draft.surroundings.file_name) or "STDIN")
    if project := draft.text("P") or draft.text("A"):
        draft.job["project"] = project
    if draft.text("A") not in ("", project):
        draft.ignore(draft.options["A"], "-P names the job's project")
    queue, _, server = draft.text("q").partition("@")
    if queue:
        draft.job["queue"] = queue
    if server not in ("", environment.SERVER):
        draft.warn(draft.options["q"], "the server is ignored, and the job goes to a pool of this console")


def _read_array(draft: Draft, most: Option | None) -> None:
    if {"t", "J"} <= draft.options.keys():
        raise draft.options["J"].refusal("cannot be given together with -t")
    if option := draft.options.get("t") or draft.options.get("J"):
        draft.set_array(option)
    if most:
        draft.job["max_running"] = most.parsed(positive)
