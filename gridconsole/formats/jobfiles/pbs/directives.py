"""Where qsub finds its options, and the lists of NAME=VALUE that -l and -W hold."""

import re
from collections.abc import Iterable, Iterator

from gridconsole.formats.jobfiles.batch import BLANK, DASH, is_command, is_nearly, split_outside_quotes, too_late
from gridconsole.formats.jobfiles.getopt import Option, Word
from gridconsole.formats.jobfiles.pbs.options import GRAMMAR
from gridconsole.formats.jobfiles.reading import JobFileError, Remark
from gridconsole.formats.text import shown

_PIECE = re.compile(r"""(?P<gap>\s+)|"(?P<double>[^"]*)"|'(?P<single>[^']*)'|\\?(?P<bare>.)""")
_AFTER_THE_PREFIX = re.compile(rf"{BLANK}|{DASH}|$")
_BETWEEN_ATTRIBUTES = re.compile(r",(?=\s*\w+=)")
_NAME = re.compile(r"[A-Za-z][\w.-]{0,79}", re.ASCII)


def in_script(script: str, prefix: str) -> tuple[list[Option], list[Remark]]:
    options: list[Option] = []
    warnings: list[Remark] = []
    first_command, has_slurm_lines = 0, False
    lines = enumerate((line.strip() for line in script.split("\n")), start=1)
    for number, line in lines if prefix else ():
        if line.startswith(prefix) and _AFTER_THE_PREFIX.match(line, len(prefix)):
            if first_command:
                warnings.append(too_late(prefix, number, first_command))
                continue
            parts = [line.removeprefix(prefix)]
            while parts[-1].endswith("\\"):
                parts[-1:] = [parts[-1][:-1], next(lines, (0, ""))[1]]
            options += GRAMMAR.only_options([Word(text, number) for text in words("".join(parts), number)])
        elif is_nearly(prefix, line):
            warnings.append(Remark(f"this is ignored: a directive starts with {prefix}, in that letter case", number))
        elif line.startswith("#SBATCH") and not has_slurm_lines:
            has_slurm_lines = True
            warnings.append(Remark("the #SBATCH lines are ignored in a PBS script", number))
        elif not first_command and is_command(line) and (number, line[0]) != (1, ":"):
            first_command = number
    return options, warnings


def words(text: str, line: int | None) -> Iterator[str]:
    """A quoted value keeps its quotes if it has a comma, which would otherwise end it. A list goes on past ", "."""
    word: list[str] = []
    for piece in _PIECE.finditer(text):
        if piece[0] == "#" and not word:
            break
        if piece[0] in ("'", '"'):
            raise JobFileError(f"a {piece[0]} is not closed", line)
        if not piece["gap"]:
            inner = piece["bare"] or piece["double"] or piece["single"] or ""
            word.append(piece[0] if not piece["bare"] and "," in inner and word[-1:] == ["="] else inner)
        elif word and not (word[-1] == "," and text[piece.end() : piece.end() + 1] not in "-#"):
            yield "".join(word)
            word = []
    if word:
        yield "".join(word)


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def settings_of(options: Iterable[Option], letter: str) -> dict[str, Option]:
    """The last of each name."""
    settings: dict[str, Option] = {}
    for option in (each for each in options if each.name == letter):
        # An attribute's value may be a list, as in depend=afterok:1,afterany:2.
        for item in _BETWEEN_ATTRIBUTES.split(option.value) if letter == "W" else split_outside_quotes(option.value):
            name, _, value = (each.strip() for each in item.partition("="))
            if not _NAME.fullmatch(name):
                raise option.refusal(f"{shown(item)} is not NAME=VALUE")
            settings[name.lower()] = Option(name.lower(), unquoted(value), option.line, f"-{letter} {name}")
    return settings
