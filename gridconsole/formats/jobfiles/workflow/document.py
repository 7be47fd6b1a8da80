"""A workflow file as TOML: recognising it, parsing it within limits, and finding the line to blame."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from gridconsole.formats import dotted_keys
from gridconsole.formats.jobfiles.graph import check_size
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.formats.text import line_at

_STEP_HEADER = re.compile(r"""^[ \t]*+\[\[?[ \t]*+steps?[ \t]*+(?:\.[^\n]*|\]\]?[ \t]*+(?:#.*)?)$""", re.MULTILINE)
_PLAIN_HEADER = re.compile(r"^\[steps\.[\w-]++\]", re.MULTILINE)
_STEP_KEY = re.compile(r"^[ \t]*+steps\.[^\n=]{1,300}\.(?:command|script|file)[ \t]*+=", re.MULTILINE)
_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_LOOKALIKES = {"“”‘’": "a curly quote", "\u00a0": "a no-break space"}  # noqa: RUF001


class Mistake(ValueError):
    """In the table that is being read, at one of its keys if that is known."""

    def __init__(self, text: str, key: str = "") -> None:
        super().__init__(text)
        self.key = key


def looks_like(text: str) -> bool:
    return bool(_STEP_HEADER.search(text) or _STEP_KEY.search(text))


class Document:
    def __init__(self, text: str) -> None:
        self._text = text
        check_size(len(_PLAIN_HEADER.findall(text)))  # Parsing the largest file would take seconds.
        if line := dotted_keys.line_of_long_key(text):
            raise JobFileError(dotted_keys.TOO_LONG, line)
        try:
            self.content: dict[str, Any] = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise self._explained(str(error)) from None
        except RecursionError:
            raise JobFileError("its lists or tables are nested too deeply") from None
        except ValueError:
            raise JobFileError("it has a number with too many digits") from None

    def _explained(self, message: str) -> JobFileError:
        place = _PLACE.search(message)
        line = int(place[1]) if place and place[1] else line_at(self._text, len(self._text.rstrip()))
        written = self._text.split("\n", line)[line - 1]
        problem = _PLACE.sub("", message)[:200]
        if lookalike := next((name for marks, name in _LOOKALIKES.items() if set(marks) & set(written)), None):
            problem += f". The line has {lookalike}, as a word processor types it"
        elif written.lstrip().startswith("```"):
            problem = "``` is Markdown. Remove that line, and the one at the end"
        elif problem.startswith("Cannot declare"):
            problem = f"{written.strip()[:200]} is given twice"
        elif problem.startswith("Cannot overwrite"):
            problem = f"{written.partition('=')[0].strip()[:200]} is given twice"
        elif problem.startswith(("Invalid value", "Expected newline")):
            problem += '. Text goes in quotes, as in memory = "4G"'
        elif problem.startswith("Unescaped"):
            problem += ". Put text that has backslashes in 'single quotes'"
        return JobFileError(f"it is not valid TOML: {problem}", line)

    @contextlib.contextmanager
    def blaming(self, *table: str) -> Iterator[None]:
        """Turns a `Mistake` into a refusal that names the table and the line."""
        try:
            yield
        except Mistake as mistake:
            title = f"step {table[1][:200]}" if len(table) > 1 else "".join(table)
            raise JobFileError(
                f"{title}: {mistake}" if title else str(mistake), self._line_of(table, mistake.key)
            ) from None

    def _line_of(self, table: tuple[str, ...], key: str) -> int | None:
        """The parser keeps no positions, so this looks for the usual spellings."""
        start = 0
        if table:
            dotted = r"\.".join(map(_spelt, table))
            if not (header := re.search(rf"^[ \t]*+\[{dotted}\]", self._text, re.MULTILINE)):
                return self._line_of(table[:-1], table[-1]) if len(table) > 1 else None
            start = header.end()
        found = re.compile(rf"^(?:[ \t]*+\[[A-Za-z]|({_spelt(key)}[=.]))", re.MULTILINE).search(self._text, start)
        if key and found and found[1]:
            return line_at(self._text, found.start())
        return line_at(self._text, start) if table else None


def _spelt(key: str) -> str:
    return rf"""[ \t]*+["']?{re.escape(key[:200])}["']?[ \t]*+"""
