"""Usage reports: their records, and a method for each of their routes."""

from typing import Any, Literal

from msgspec import Struct

from gridconsole.client.transport import Transport, segment
from gridconsole.formats.quantities import format_duration_s, format_units

Unit = Literal["text", "time", "count", "number", "seconds", "share", "change", "mixed"]
Cell = str | int | float | None
Topic = Literal["jobs", "usage", "waits", "requests", "geometry", "waste", "compare"]
Step = Literal["minute", "hour", "day", "week", "month", "year"]


def format_cell(value: Cell, unit: Unit) -> str:
    """Rounded for reading. A share is a fraction, and a time is in ISO 8601."""
    if value is None:
        return "–"  # noqa: RUF001
    if isinstance(value, str):
        return value[:16].replace("T", " ") if unit == "time" else value
    sign, size = "-" if value < 0 else "+" if unit == "change" and value else "", abs(value)
    if unit in ("share", "change"):
        return sign + ("<0.1%" if 0 < size < 0.0005 else f"{size:,.1%}" if 0 < size < 0.0995 else f"{size:,.0%}")
    return sign + (format_duration_s(size) if unit == "seconds" else format_units(size))


class Column(Struct, frozen=True):
    key: str
    title: str
    unit: Unit = "text"


# What a report always has the deciles of.
MEASURES = {
    each.key: each
    for each in (
        Column("wait_s", "Wait", "seconds"),
        Column("run_s", "Run time", "seconds"),
        Column("cpus", "Cores", "number"),
        Column("run_over_requested", "Run time over requested", "share"),
    )
}


class Headline(Struct):
    key: str
    title: str
    value: int | float | None
    unit: Unit
    detail: str

    @property
    def text(self) -> str:
        return format_cell(self.value, self.unit)


class ReportTable(Struct):
    """Where a column's unit is `mixed`, each row gives its own as `unit`."""

    name: str
    title: str
    note: str
    columns: list[Column]
    rows: list[dict[str, Cell]]
    row_count: int


class ReportSection(Struct):
    name: str
    title: str
    summary: str
    headlines: list[Headline]
    tables: list[ReportTable]


class Report(Struct):
    source: str
    zone: str
    since: str | None
    until: str | None
    job_count: int
    by_state: dict[str, int]
    wait_s: list[float] | None
    run_s: list[float] | None
    cpus: list[float] | None
    run_over_requested: list[float] | None
    known: dict[str, int]
    sections: list[ReportSection]

    def table(self, name: str) -> ReportTable:
        return {each.name: each for section in self.sections for each in section.tables}[name]


class DatasetTerms(Struct):
    fields_of_study: dict[str, str]
    units_per_core_hour: float | None
    units_per_gpu_hour: float | None


class AccountingCalls(Transport):
    def report(self, *sections: Topic | Literal["all"], limit: int | None = None, **scope: Any) -> Report:
        """Of a `dataset`, a `pool`, or all pools together, with the sections that are named.

        It takes `since`, `until`, `zone`, `step`, `queue`, `project` and `user`, and for a comparison `version`,
        `split`, or `other_since` and `other_until`. Times are ISO 8601 text, in the report's zone unless they give an
        offset. `limit` is the most rows of each table.
        """
        return self._call(Report, "GET", "/reports", sections=",".join(sections) or None, limit=limit, **scope)

    def report_csv(self, table: str, **scope: Any) -> str:
        """The whole of one table, such as `usage-by-user`."""
        return self._send("GET", "/reports/csv", table=table, **scope).text

    def dataset_terms(self, name: str) -> DatasetTerms:
        return self._call(DatasetTerms, "GET", f"/datasets/{segment(name)}/terms")

    def change_dataset_terms(self, name: str, **changes: Any) -> DatasetTerms:
        """Of `fields_of_study`, by project, and of `units_per_core_hour` and `units_per_gpu_hour`."""
        return self._call(DatasetTerms, "PATCH", f"/datasets/{segment(name)}/terms", changes)
