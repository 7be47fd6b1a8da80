"""The queue statement: how many tasks, and the variables of each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.budget import MAX_LISTED_TASKS
from gridconsole.formats.jobfiles.htcondor.lines import Line, text_of
from gridconsole.formats.jobfiles.htcondor.macros import Macros
from gridconsole.formats.jobfiles.reading import Files
from gridconsole.formats.text import shown

MAX_VARIABLES = 100
_STATEMENT = re.compile(r"queue(?:\s+(?![\s=])(.*))?", re.IGNORECASE | re.DOTALL)
_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_][\w.]*")
_KIND = re.compile(r"(files|dirs|any)(?![^\s(\[])\s*", re.IGNORECASE)
_SLICE = re.compile(r"\[(-?[0-9]{0,9}):(-?[0-9]{0,9})(?::(-?[0-9]{0,9}))?\]\s*")
_WORD = re.compile(r"[^\s,]+")
_SEPARATOR = re.compile(r"[ \t]*,[ \t]*|[ \t]+")
_UNIT_SEPARATOR = "\x1f"


class Queue(NamedTuple):
    line: Line
    each: int  # Tasks for each row.
    names: list[str]
    rows: list[tuple[int, str]]  # Each with its place before any slice.
    reads_files: bool = False

    def variables(self, row: str) -> dict[str, str]:
        """The last takes the rest of the row."""
        if len(self.names) < 2:
            return dict.fromkeys(self.names, row)
        if _UNIT_SEPARATOR in row:
            values = [each.strip() for each in row.split(_UNIT_SEPARATOR)]
        else:
            values = _SEPARATOR.split(row, len(self.names) - 1)
        return dict.fromkeys(self.names, "") | dict(zip(self.names, values, strict=False))


def is_queue(text: str) -> bool:
    return bool(_STATEMENT.fullmatch(text))


def read_queue(line: Line, following: Iterator[Line], macros: Macros, files: Files) -> Queue:
    """Takes its list from `following`, if that is where it is. Raises `ValueError`."""
    text = late.known_now(macros.expand(line.text[len("queue") :])).strip()
    if not (keyword := _KEYWORD.search(text)):
        return Queue(line, _count(text), [], [(0, "")])
    each, names = _count_and_names(text[: keyword.start()])
    source, rest, kind = keyword[1].lower(), text[keyword.end() :].lstrip(), "any"
    if source == "matching" and (found := _KIND.match(rest)):
        kind, rest = found[1].lower(), rest[found.end() :]
    chosen, rest = _slice(rest)
    if not rest:
        raise ValueError(f"nothing follows {source}")
    is_in_file = source == "from" and not rest.startswith("(")
    items = _in_file(rest, line, files) if is_in_file else _listed(rest, following)
    macros.budget.spend(len(items), sum(map(len, items)))
    if source != "from":
        items = [word for item in items for word in _WORD.findall(item)]
    if source == "matching":
        items = _matching(items, kind, files, macros)
    rows = [(at, items[at]) for at in range(len(items))[chosen][: MAX_LISTED_TASKS + 1]]
    return Queue(line, each, names, rows, is_in_file or source == "matching")


def _count(text: str) -> int:
    if (count := expressions.integer(text or "1")) < 0:
        raise ValueError("the number of tasks cannot be negative")
    return count


def _count_and_names(text: str) -> tuple[int, list[str]]:
    words, names = _WORD.findall(text), list[str]()
    while words and _NAME.fullmatch(words[-1]):
        names.append(words.pop().lower())
    if len(names) > MAX_VARIABLES:
        raise ValueError(f"it may have at most {MAX_VARIABLES} variables")
    counted = text if not names else text[: list(_WORD.finditer(text))[len(words)].start()]
    return _count(counted.strip()), names[::-1] or ["item"]


def _slice(text: str) -> tuple[slice, str]:
    if not (found := _SLICE.match(text)):
        if re.match(r"\[-?[0-9]+\]\s", text):
            raise ValueError("write a slice with a colon, such as [2:3]")
        return slice(None), text
    start, stop, step = (int(each) if each and each != "-" else None for each in found.groups())
    if step is not None and step < 1:
        raise ValueError("a slice's step must be at least 1")
    return slice(start, stop, step), text[found.end() :]


def _listed(text: str, following: Iterator[Line]) -> list[str]:
    if not text.startswith("("):
        return [text]
    items = [text[1:].removesuffix(")").strip()]
    if not text.endswith(")"):
        for line in following:
            if line.text.startswith(")"):
                break
            items.append(line.text)
        else:
            raise ValueError("its list is never closed. End it with a line that has only )")
    return list(filter(None, items))


def _in_file(path: str, line: Line, files: Files) -> list[str]:
    if path.endswith("|"):
        raise ValueError(
            f"no command is run to read a file. Save what {shown(path[:-1].strip())} prints, and name that"
        )
    if path == "-":
        raise ValueError("items are not read from standard input. Save them in a file, and name that")
    return [row for each in text_of(files, path, line).split("\n") if (row := each.strip())]


def _matching(patterns: list[str], kind: str, files: Files, macros: Macros) -> list[str]:
    matches: dict[str, None] = {}
    for pattern in dict.fromkeys(patterns):
        paths = files.glob(pattern)
        macros.budget.spend(100 + len(paths))
        for path in paths:
            is_folder = files.kind_of(path) == "folder"
            if kind == "any" or is_folder == (kind == "dirs"):
                matches[path.rstrip("/") + "/" * is_folder] = None
    return list(matches)
