"""A report's sections, and their tables as JSON and as CSV."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.http import HttpResponse, HttpResponseBase

from gridconsole.accounting.arithmetic import DECILES
from gridconsole.accounting.figures import Figure, cells
from gridconsole.accounting.periods import iso
from gridconsole.accounting.requests import ReportQuery, TableQuery
from gridconsole.accounting.scope import Scope
from gridconsole.accounting.sections import Section
from gridconsole.accounting.selection import Selection
from gridconsole.accounting.topics import compare, geometry, jobs, time_requests, usage, waits, waste
from gridconsole.accounts.models import User
from gridconsole.client.accounting import MEASURES, Report, ReportSection, ReportTable
from gridconsole.formats.accounting.spreadsheet import csv_line
from gridconsole.jobs.download import as_attachment
from gridconsole.ui.refusals import Refusal


class Subject(NamedTuple):
    title: str
    section: Callable[[Selection], Section]


# The name of each of a topic's tables begins with the topic's.
SUBJECTS: dict[str, Subject] = {
    "jobs": Subject("Jobs", jobs.section),
    "usage": Subject("Usage", usage.section),
    "waits": Subject("Waits and sizes", waits.section),
    "requests": Subject("Time requests", time_requests.section),
    "geometry": Subject("Geometry", geometry.section),
    "waste": Subject("Waste", waste.section),
    "compare": Subject("Compare", compare.section),
}


def report(actor: User, query: ReportQuery) -> Report:
    scope = Scope(actor, query)
    chosen = Selection(scope)
    since, until = [iso(at, scope.zone) for at in chosen.extent] if chosen.extent else (None, None)
    measures = {name: getattr(chosen, name) for name in MEASURES}
    deciles: dict[str, Any] = {
        name: cells(each.at_each(DECILES)) if each.known else None for name, each in measures.items()
    }
    return Report(
        source=str(scope),
        zone=scope.zone.key,
        since=since,
        until=until,
        job_count=len(chosen.jobs),
        by_state={outcome.word: count for outcome, count in chosen.outcomes.items()},
        **deciles,
        known={name: each.known for name, each in measures.items()},
        sections=[_section(topic, chosen, query.limit) for topic in query.topics],
    )


def _section(topic: str, chosen: Selection, limit: int) -> ReportSection:
    title, build = SUBJECTS[topic]
    section = build(chosen)
    tables = [_table(figure, limit) for figure in section.figures]
    return ReportSection(topic, title, section.summary, list(section.headlines), tables)


def _table(figure: Figure, limit: int) -> ReportTable:
    keys = [column.key for column in figure.columns]
    rows = [dict(zip(keys, row, strict=True)) for row in figure.rows[:limit]]
    for row, unit in zip(rows, figure.row_units, strict=False):
        row["unit"] = unit
    return ReportTable(figure.name, figure.title, figure.note, list(figure.columns), rows, len(figure.rows))


def download(actor: User, query: TableQuery) -> HttpResponseBase:
    scope = Scope(actor, query)
    if not (subject := SUBJECTS.get(query.table.partition("-")[0])):
        raise Refusal({"table": f"must begin with one of {', '.join(SUBJECTS)}, as usage-by-user does"})
    figures = {figure.name: figure for figure in subject.section(Selection(scope)).figures}
    if not (figure := figures.get(query.table)):
        raise Refusal({"table": f"must be one of {', '.join(figures)}"})
    return as_csv(figure, str(scope).replace(" ", "-"))


def as_csv(figure: Figure, stem: str) -> HttpResponseBase:
    response = HttpResponse("".join(map(csv_line, [[column.key for column in figure.columns], *figure.rows])))
    return as_attachment(response, f"{stem}-{figure.name}.csv", "text/csv; charset=utf-8")
