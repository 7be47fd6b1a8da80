"""Where sbatch finds its options: in the script, then in SBATCH_* variables, then on its command line."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gridconsole.formats.jobfiles.batch import is_command, is_nearly, too_late
from gridconsole.formats.jobfiles.getopt import Option, Word
from gridconsole.formats.jobfiles.reading import JobFileError, Remark
from gridconsole.formats.jobfiles.slurm.options import ALIASES, GRAMMAR, VARIABLES

HETEROGENEOUS = "heterogeneous jobs are not supported. Ask for the same on every node, or submit the parts separately"

_DIRECTIVE = re.compile(r"#(?:SBATCH|SLURM(?=\s+-))(.*)")
_FOREIGN_DIRECTIVE = re.compile(r"(#PBS|#BSUB)\s")
_PIECE = re.compile(r"""(?P<gap>\s+)|"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>(?:\\.|[^'\\])*)'|\\?(?P<bare>.)""")


def in_script(script: str) -> tuple[list[Option], list[Remark]]:
    options: list[Option] = []
    warnings: list[Remark] = []
    foreign: dict[str, int] = {}
    first_command = 0
    for number, line in enumerate(script.split("\n"), start=1):
        directive = _DIRECTIVE.match(line)
        if first_command:
            warnings += [too_late("#SBATCH", number, first_command)] if directive else []
        elif directive:
            if directive[1].startswith(":"):
                raise JobFileError("no colon may follow #SBATCH", number)
            words = [Word(text, number) for text in _words(directive[1], number) if text]
            if any(word.text.lower() in ("hetjob", "packjob", ":") for word in words):
                raise JobFileError(HETEROGENEOUS, number)
            options += GRAMMAR.only_options(words)
        elif is_nearly("#SBATCH", line):
            warnings.append(Remark("this is ignored: a directive starts its line with #SBATCH, in capitals", number))
        elif found := _FOREIGN_DIRECTIVE.match(line):
            foreign.setdefault(found[1], number)
        elif is_command(line):
            first_command = number
    warnings += [Remark(f"the {mark} lines are ignored in a Slurm script", line) for mark, line in foreign.items()]
    return _by_main_names(options), warnings


def in_variables(env: Mapping[str, str]) -> list[Option]:
    options = []
    for variable, name in VARIABLES.items():
        value = env.get(variable)
        is_switch = name in GRAMMAR.flags or (name in GRAMMAR.optionally_valued and value in ("", "0", "1"))
        if value is not None and (value.lower() not in ("0", "no") if is_switch else value):
            options.append(Option(name, "" if is_switch else value, None, variable))
    return options


def on_command_line(words: Sequence[str]) -> list[Option]:
    return _by_main_names(GRAMMAR.only_options([Word(each) for each in words]))


def _by_main_names(options: list[Option]) -> list[Option]:
    return [each._replace(name=ALIASES.get(each.name, each.name)) for each in options]


def _words(text: str, line: int) -> Iterator[str]:
    """Not as a shell does: # starts a comment even within a word, and a backslash escapes in either kind of quotes."""
    word: list[str] = []
    for piece in _PIECE.finditer(text):
        if piece[0] == "#":
            break
        if piece[0] in ("'", '"'):
            raise JobFileError(f"a {piece[0]} is not closed", line)
        if piece["gap"]:
            yield "".join(word)
            word = []
        else:
            word.append(piece["bare"] or re.sub(r"\\(.)", r"\1", piece["double"] or piece["single"] or ""))
    yield "".join(word)
