"""CSV whose text a spreadsheet will not take for formulas."""

import csv
import re
from collections.abc import Iterable

# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"(?=[ \"]*[-=+@'\t\r\uff1d\uff0b\uff0d\uff20])"
_UNGUARDED = re.compile(_CELL_START + _FORMULA)
_GUARD = re.compile(_CELL_START + "'" + _FORMULA)


class _Echo:
    def write(self, line: str) -> str:
        return line


def csv_line(cells: Iterable[object]) -> str:
    """With its line end. Numbers stay numbers, and None is an empty cell."""
    guarded = [_UNGUARDED.sub("'", cell) if cell and isinstance(cell, str) else cell for cell in cells]
    return csv.writer(_Echo()).writerow(guarded)


def unguarded(cell: str) -> str:
    """The text that `csv_line` was given."""
    return _GUARD.sub("", cell) if "'" in cell else cell
