"""What a report is made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gridconsole.accounting.figures import Figure, Row, rows_of
from gridconsole.client.accounting import Column, Headline, Unit, format_cell
from gridconsole.formats.text import counted
from gridconsole.ledger.table import Numbers

JOBS = Column("jobs", "Jobs", "count")
KNOWN = Column("known", "Known for", "count")
NO_GPUS = "No job is known to have held a GPU."


@dataclass(frozen=True)
class Section:
    summary: str
    headlines: Sequence[Headline]
    figures: Sequence[Figure]


class Tabulated(NamedTuple):
    columns: list[Column]
    rows: list[Row]


def tabulate(values: dict[Column, Numbers], places: Numbers | None = None) -> Tabulated:
    """Only the rows at `places`, in that order."""
    return Tabulated(list(values), rows_of(*(each if places is None else each[places] for each in values.values())))


def named(grouping: str) -> Column:
    return Column(grouping, grouping.capitalize())


def cell(value: float) -> float | None:
    return value if isinstance(value, int) else round(float(value), 6) if math.isfinite(value) else None


def headline(key: str, title: str, value: float, unit: Unit, detail: str = "") -> Headline:
    return Headline(key, title, cell(value), unit, detail)


def said(value: float, unit: Unit = "number") -> str:
    return format_cell(cell(value), unit)


def resting_on(known: int, among: int, noun: str = "job") -> str:
    if known == among:
        return f"from {counted(known, noun)}"
    return f"from {known:,} of {counted(among, noun)}" if known else "not recorded"
