"""The rows of a table whose columns are found by name, however it was separated, quoted or padded."""

import csv
import re
from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import BadRow, UnreadableLog

T = TypeVar("T")
Row = dict[str, str]
_SEPARATORS = "|\t;,"
_MOST_LINES_IN_A_CELL = 20
_RULE = re.compile(r"[-=+|:,;\"\s]*")
_TIME = re.compile(r"[0-9]:[0-9]{2}|[0-9]{5}")  # Every job's row has one, whatever its name or comment mentions.
_SETTING = re.compile(r"([\w/:.-]+)=\S*")


def plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower().partition("%")[0])


@dataclass(frozen=True)
class Kind:
    mark: re.Pattern[str]  # Every header has it, so most lines need no closer look.
    is_header: Callable[[Sequence[str]], bool]
    check: Callable[[Sequence[str]], None] = lambda names: None
    essential: Sequence[str] = ()  # A row may stop short of other columns.
    free_text: Sequence[str] = ()  # These may hold the separator, unquoted.
    spelling: Callable[[str], str] = plain  # Of a heading, as a name.


@dataclass
class Layout:
    names: list[str]
    separator: str  # Empty if the columns are aligned with spaces.
    padding: str = ""  # What a spreadsheet added to each line, having taken it for the separator.
    is_spaced: bool = False
    places: list[slice] = field(default_factory=list)


def header_of(line: str, kind: Kind) -> Layout | None:
    if not kind.mark.search(line.lower()) or _TIME.search(line):
        return None
    for separator in _SEPARATORS:
        padding = line[-1] if line[-1] in _SEPARATORS.replace(separator, "") else ""
        names = [kind.spelling(cell) for cell in line.split(separator)]
        if kind.is_header(names) and not any(map(str.isdigit, names)):
            return Layout(names, separator, padding, is_spaced=f"{separator} " in line or f" {separator}" in line)
    return Layout(names, "") if kind.is_header(names := [kind.spelling(word) for word in line.split()]) else None


def layout_for(columns: Sequence[str], lines: Sequence[str]) -> Layout:
    """Of a table without a header."""
    for separator in _SEPARATORS:
        widths = [line.count(separator) + 1 for line in lines if not _RULE.fullmatch(line)]
        if sum(width >= len(columns) for width in widths) * 2 >= len(widths) > 0:
            return Layout([plain(name) for name in columns], separator)
    most = max((line.count(separator) + 1 for line in lines[:5] for separator in _SEPARATORS), default=0)
    raise UnreadableLog(f"{len(columns)} columns were named, but the file's first rows have at most {most}.")


class Table:
    """Iterating gives each row with its line's number. Dumps that were joined may each have a header."""

    def __init__(
        self, lines: Lines, kind: Kind, layout: Layout | None = None, makes_sense: Callable[[Row], bool] = bool
    ) -> None:
        """`makes_sense` chooses between the ways to read a row that has more values than there are columns."""
        self._lines, self._kind, self._makes_sense = lines, kind, makes_sense
        self._ahead: deque[tuple[int, str]] = deque()
        self._has_header = layout is not None
        if layout:
            self._adopt(layout)

    def _adopt(self, layout: Layout) -> None:
        self._kind.check(layout.names)
        self._layout, self._has_header = layout, True
        self._spare: int | None = None
        self._least = max((at + 1 for at, name in enumerate(layout.names) if name in self._kind.essential), default=1)

    def __iter__(self) -> Iterator[tuple[int, Row] | BadRow]:
        while entry := self._ahead.popleft() if self._ahead else next(self._lines, None):
            number, line = entry
            if layout := header_of(line, self._kind):
                self._adopt(layout)
            elif self._has_header and _RULE.fullmatch(line):
                if "-" in line and not self._layout.separator:
                    self._layout.places = [slice(*each.span()) for each in re.finditer("-+", line)]
            elif self._has_header:
                try:
                    yield number, self._row(self._cells(line))
                except UnreadableLog:  # Met while reading ahead.
                    raise
                except ValueError as error:
                    yield BadRow(number, str(error))

    def _cells(self, line: str) -> list[str]:
        layout = self._layout
        if not layout.separator:
            return [line[place].strip() for place in layout.places] or line.split()
        line = line.rstrip(layout.padding)
        if '"' in line and (cells := self._unquoted(line)):
            if len(cells) == 1:  # A spreadsheet held the whole line in one cell.
                return cells[0].split(layout.separator)
            if len(cells) >= self._least:
                return cells
        return line.split(layout.separator)

    def _unquoted(self, line: str) -> list[str] | None:
        """None if its quotation marks are just text, as they are in what sacct prints."""
        taken: list[tuple[int, str]] = []

        def continued() -> Iterator[str]:
            yield line + "\n"
            while len(taken) < _MOST_LINES_IN_A_CELL and self._layout.separator != "|":
                if not (entry := self._ahead.popleft() if self._ahead else next(self._lines, None)):
                    return
                taken.append(entry)
                yield entry[1] + "\n"

        try:
            cells = next(csv.reader(continued(), delimiter=self._layout.separator, strict=True, skipinitialspace=True))
            if not taken or len(cells) == len(self._layout.names):
                return cells
        except csv.Error:
            pass
        self._ahead.extendleft(reversed(taken))
        return None

    def _row(self, cells: list[str]) -> Row:
        names, separator = self._layout.names, self._layout.separator
        if self._least <= len(cells) <= len(names):
            if len(cells) == len(names):
                self._spare = 0
            return self._named(cells)
        cause = f"has {len(cells)} values for {len(names)} columns"
        if len(cells) < len(names):
            raise ValueError(cause)
        cells = self._with_lists_whole(cells) if separator == "," else cells
        for mended in self._mendings(cells):
            if self._makes_sense(row := self._named(mended)):
                return row
        raise ValueError(f"{cause}. A column's name may be missing, or a value may hold the separator")

    def _named(self, cells: list[str]) -> Row:
        return dict(zip(self._layout.names, map(str.strip, cells) if self._layout.is_spaced else cells, strict=False))

    def _mendings(self, cells: list[str]) -> Iterator[list[str]]:
        names, separator = self._layout.names, self._layout.separator or " "
        # A separator in a name also leaves an empty cell over, if the row ends in one. Other rows tell the two apart.
        spare = self._spare_cells(len(cells) - len(names))
        if spare and not any(cells[-spare:]):
            cells = cells[:-spare]
        if not (surplus := len(cells) - len(names)):
            yield cells
        for at, name in enumerate(names):
            if name in self._kind.free_text:
                yield [*cells[:at], separator.join(cells[at : at + surplus + 1]), *cells[at + surplus + 1 :]]
        if not any(cells[len(names) :]):
            yield cells

    def _spare_cells(self, surplus: int) -> int:
        """How many more than the columns every row has, as those of `sacct -p` do under a header that was typed."""
        if self._spare is None:
            self._ahead.extend(islice(self._lines, _MOST_LINES_IN_A_CELL))
            widths = (line.count(self._layout.separator) + 1 for _, line in self._ahead if _TIME.search(line))
            surpluses = (width - len(self._layout.names) for width in widths)
            self._spare = min((each for each in surpluses if each >= 0), default=surplus)
        return min(self._spare, surplus)

    def _with_lists_whole(self, cells: list[str]) -> list[str]:
        """Commas also come inside `7_[1,3]` and `cpu=2,node=1`. `billing`, or a key that returns, begins a list."""
        whole: list[list[str]] = []
        keys: set[str] = set()
        depth, surplus = 0, len(cells) - len(self._layout.names)
        for cell in cells:
            key = found[1] if (found := _SETTING.fullmatch(cell)) else None
            if surplus and (depth > 0 or (key and keys and key not in keys and key != "billing")):
                whole[-1].append(cell)
                surplus -= 1
            else:
                whole.append([cell])
                keys, depth = set(), 0
            keys.update([key] if key else [])
            depth += cell.count("[") - cell.count("]")
        return [",".join(parts) for parts in whole]


def read_cell(row: Row, name: str, parse: Callable[[str], T], blanks: Container[str] = ("",)) -> T | None:
    if (text := row.get(name, "").strip()).lower() in blanks:
        return None
    try:
        return parse(text)
    except UnreadableLog:
        raise
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
