"""The options of `sbatch` and `qsub`, read as getopt reads them."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.formats.text import shown

T = TypeVar("T")


class Word(NamedTuple):
    text: str
    line: int | None = None  # None on a command line.


class Option(NamedTuple):
    name: str
    value: str
    line: int | None
    label: str  # What messages call it.

    def refusal(self, reason: str) -> JobFileError:
        return JobFileError(f"{self.label}: {reason}", self.line)

    def parsed(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.value)
        except ValueError as error:
            raise self.refusal(str(error)) from None


@dataclass(frozen=True)
class Grammar:
    command: str
    letters: Mapping[str, str]  # To the names of their options.
    flags: frozenset[str]
    valued: frozenset[str]
    optionally_valued: frozenset[str] = frozenset()
    long_names: frozenset[str] = frozenset()

    def parse(self, words: Sequence[Word]) -> tuple[list[Option], Sequence[Word]]:
        """The options, and the words from the first that is not one."""
        options: list[Option] = []
        rest = iter(words)
        for word in rest:
            if word.text in ("-", "--") or not word.text.startswith("-"):
                return options, [word, *rest]
            options += [self._long(word, rest)] if word.text.startswith("--") else self._short(word, rest)
        return options, []

    def only_options(self, words: Sequence[Word]) -> list[Option]:
        options, rest = self.parse(words)
        if rest:
            text = rest[0].text
            advice = "Quote a value that has spaces" if text[:1].isascii() else "Type its dashes and quotes again"
            raise JobFileError(f"{shown(text)} is not an option of {self.command}. {advice}", rest[0].line)
        return options

    def _long(self, word: Word, rest: Iterator[Word]) -> Option:
        typed, has_value, value = word.text[2:].partition("=")
        names = [typed] if typed in self.long_names else sorted(n for n in self.long_names if n.startswith(typed))
        if not names:
            near = difflib.get_close_matches(typed[:40].lower(), self.long_names, 1, 0.8)
            advice = f". Did you mean --{near[0]}?" if near else ""
            raise JobFileError(f"{self.command} has no option {shown('--' + typed)}{advice}", word.line)
        if len(names) > 1:
            raise JobFileError(f"--{typed} could be --{' or --'.join(names[:6])}", word.line)
        option = Option(names[0], value, word.line, f"--{names[0]}")
        if has_value and option.name in self.flags:
            raise option.refusal("takes no value")
        return _with_next(option, rest) if option.name in self.valued and not has_value else option

    def _short(self, word: Word, rest: Iterator[Word]) -> Iterator[Option]:
        for position, letter in enumerate(word.text[1:], start=2):
            if not (name := self.letters.get(letter)):
                raise JobFileError(f"{self.command} has no option {shown('-' + letter)}", word.line)
            option = Option(name, "", word.line, f"-{letter}" if name == letter else f"-{letter} (--{name})")
            if name in self.flags:
                yield option
                continue
            value = word.text[position:]
            yield option._replace(value=value) if value or name not in self.valued else _with_next(option, rest)
            return


def _with_next(option: Option, rest: Iterator[Word]) -> Option:
    if (following := next(rest, None)) is None:
        raise option.refusal("needs a value")
    return option._replace(value=following.text)
