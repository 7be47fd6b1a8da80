"""A table, and the chart that is drawn from it. `accounting/figure.html` shows both."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gridconsole.client.accounting import Cell, Column, Unit, format_cell
from gridconsole.formats.text import one_line
from gridconsole.reports.carried import carried

Row = Sequence[Cell]
MOST_ROWS_ON_A_PAGE = 400


class Chart(Protocol):
    def plot(self, figure: "Figure") -> dict[str, Any]:
        """Plotly's `data` and `layout`. A colour is a token, with any opacity after it: `--running 0.5`."""


@dataclass(frozen=True, eq=False)
class Figure:
    """The first column names the rows. A cell that is unknown is None."""

    name: str  # Unique on its page.
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    chart: Chart | None = None
    note: str = ""
    most_shown: int = MOST_ROWS_ON_A_PAGE
    is_wide: bool = False  # Within `.figures`, it takes the whole width.
    row_units: Sequence[Unit] = ()  # For the columns whose unit is `mixed`.

    def column(self, key: str) -> Column:
        return next(each for each in self.columns if each.key == key)

    def values(self, key: str) -> list[Any]:
        place = self.columns.index(self.column(key))
        return [row[place] for row in self.rows]

    @property
    def plot(self) -> str:
        """Empty if there is nothing to draw."""
        return carried(f"plot-{self.name}", self.chart.plot(self)) if self.chart and self.rows else ""

    @property
    def shown(self) -> Iterator[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is a number."""
        for place, row in enumerate(self.rows[: self.most_shown]):
            units = (self.row_units[place] if each.unit == "mixed" else each.unit for each in self.columns)
            cells = zip(row, units, strict=True)
            yield [(one_line(format_cell(cell, unit)), unit not in ("text", "time")) for cell, unit in cells]


def cells(values: Iterable[Any]) -> list[Any]:
    """From numpy's numbers, in which NaN is unknown."""
    if not isinstance(values, np.ndarray):
        return list(values)
    if values.dtype.kind != "f":
        return list(values.tolist())
    rounded = values.astype(float).round(6).astype(object)
    rounded[~np.isfinite(values)] = None
    return list(rounded.tolist())


def rows_of(*columns: Iterable[Any]) -> list[Row]:
    return list(zip(*map(cells, columns), strict=True))
