import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Field, Query, Router, Schema

from gridconsole.accounting import report, terms
from gridconsole.accounting.models import Terms
from gridconsole.accounting.requests import ReportQuery, TableQuery, TermsChange
from gridconsole.accounts.permissions import signed_in
from gridconsole.client.accounting import Cell, Topic, Unit
from gridconsole.ledger import sources
from gridconsole.ui.rest import sends_file

router = Router(tags=["Usage reports"])


class ColumnOut(Schema):
    key: str
    title: str
    unit: Unit = Field(description="A share or a change is a fraction. With `mixed`, each row has its own `unit`.")


class HeadlineOut(Schema):
    key: str
    title: str
    value: float | None
    unit: Unit
    detail: str


class ReportTableOut(Schema):
    name: str
    title: str
    note: str
    columns: list[ColumnOut]
    rows: list[dict[str, Cell]] = Field(description="By the columns' keys. What is unknown is null.")
    row_count: int = Field(description="Before `limit` cut them short.")


class ReportSectionOut(Schema):
    name: Topic
    title: str
    summary: str
    headlines: list[HeadlineOut]
    tables: list[ReportTableOut]


class ReportOut(Schema):
    source: str
    zone: str
    since: str | None
    until: str | None
    job_count: int
    by_state: dict[str, int]
    wait_s: list[float] | None = Field(description="Like the next three, 11 deciles. Null if no job's is known.")
    run_s: list[float] | None
    cpus: list[float] | None
    run_over_requested: list[float] | None
    known: dict[str, int] = Field(description="How many jobs each of those four rests on.")
    sections: list[ReportSectionOut]


class DatasetTermsOut(Schema):
    fields_of_study: dict[str, str] = Field(description="By project.")
    units_per_core_hour: float | None
    units_per_gpu_hour: float | None


@router.get("/reports", response=ReportOut)
def get_report(request: HttpRequest, query: Query[ReportQuery]) -> HttpResponse:
    """Of a dataset, a pool or all pools. Jobs count where they were submitted, and usage where it took place."""
    found = report.report(signed_in(request), query)
    return HttpResponse(msgspec.json.encode(found), content_type="application/json")


@router.get("/reports/csv", openapi_extra=sends_file("text/csv"))
def download_table(request: HttpRequest, query: Query[TableQuery]) -> HttpResponseBase:
    """The whole of one of a report's tables."""
    return report.download(signed_in(request), query)


@router.get("/datasets/{name}/terms", response=DatasetTermsOut)
def get_terms(request: HttpRequest, name: str) -> Terms:
    """What its logs do not say: its projects' fields of study, and what its jobs were charged."""
    return terms.terms_of(sources.dataset(signed_in(request), name))


@router.patch("/datasets/{name}/terms", response=DatasetTermsOut)
def change_terms(request: HttpRequest, name: str, body: TermsChange) -> Terms:
    return terms.change_terms(signed_in(request), name, body)
