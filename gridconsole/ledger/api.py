from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Field, Query, Router, Schema, Status

from gridconsole.accounts.permissions import Action, require, signed_in
from gridconsole.ledger import chores, exporting, services, sources
from gridconsole.ledger.describing import described
from gridconsole.ledger.models import Chore
from gridconsole.ledger.requests import DatasetChange, Export, NewImport, PlannedImport
from gridconsole.ui.rest import Page, Paging, sends_file

router = Router(tags=["History"])


class ChoreFacts(Schema):
    """Made from a `Chore`."""

    id: int
    state: Chore.State
    dataset: str | None
    pool: str | None
    owner: str | None = Field(description="Null for the console's own.")
    problem: str = Field(description="Why it failed.")
    created_at: datetime
    ended_at: datetime | None

    @staticmethod
    def resolve_dataset(chore: Chore) -> str | None:
        return chore.source.dataset or None

    @staticmethod
    def resolve_pool(chore: Chore) -> str | None:
        return chore.source.pool.name if chore.source.pool else None

    @staticmethod
    def resolve_owner(chore: Chore) -> str | None:
        return chore.owner.username if chore.owner else None


class ChoreOut(ChoreFacts):
    kind: str
    progress: float = Field(description="From 0 to 1.")
    step: str
    request: dict[str, Any]
    result: dict[str, Any] | None


class DatasetOut(Schema):
    name: str
    jobs: int
    first_at: datetime | None
    last_at: datetime | None
    zone: str
    zone_is_fixed: bool = Field(description="Times that named no zone have been read in it, so it cannot change.")
    cpus: int | None = Field(description="With `nodes` and `gpus`, the size of its machine, if that was stated.")
    nodes: int | None
    gpus: int | None
    is_importing: bool
    created_at: datetime


@router.get("/datasets", response=Page[DatasetOut])
def list_datasets(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    require(user := signed_in(request), Action.SEE_DATASETS)
    page = paging.of(sources.datasets(user))
    return page | {"items": described(page["items"])}


@router.get("/datasets/{name}", response=DatasetOut)
def get_dataset(request: HttpRequest, name: str) -> dict[str, Any]:
    return described([sources.dataset(signed_in(request), name)])[0]


@router.patch("/datasets/{name}", response=DatasetOut)
def change_dataset(request: HttpRequest, name: str, body: DatasetChange) -> dict[str, Any]:
    """A size of null is unknown."""
    return described([services.change(signed_in(request), name, body)])[0]


@router.delete("/datasets/{name}", response={204: None})
def delete_dataset(request: HttpRequest, name: str) -> None:
    """With its jobs, imports, replays and recommendations."""
    services.delete(signed_in(request), name)


@router.post("/datasets/{name}/imports", response={202: ChoreOut})
def start_import(request: HttpRequest, name: str, body: NewImport) -> Status[Chore]:
    """The first makes the dataset. Follow it at `/chores/{id}`.

    Its result has `jobs`, `new`, `known`, `bad_row_count`, the first `bad_rows`, `format`, `zone` and a `summary`.
    """
    return Status(202, services.start_import(signed_in(request), name, body))


@router.get("/datasets/{name}/imports", response=Page[ChoreOut])
def list_imports(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Newest first."""
    user = signed_in(request)
    return paging.of(services.imports(user).filter(source=sources.dataset(user, name)))


@router.post("/history/check", response={204: None})
def check_import(request: HttpRequest, body: PlannedImport) -> None:
    """Refuses as an import would, before a large file is uploaded in vain. It changes nothing."""
    services.check_import(signed_in(request), body)


@router.get("/history/export", openapi_extra=sends_file("text/csv", "text/plain"))
def export_history(request: HttpRequest, wanted: Query[Export]) -> HttpResponseBase:
    """Of a dataset or a pool. CSV has a row for each attempt, and SWF a line for each job."""
    return exporting.download(signed_in(request), wanted)


@router.get("/chores/{chore_id}", response=ChoreOut)
def get_chore(request: HttpRequest, chore_id: int) -> Chore:
    """An import, a replay or a search for recommendations. It is over once it has `ended_at`."""
    return chores.find(signed_in(request), chore_id)


@router.post("/chores/{chore_id}/cancel", response=ChoreOut)
def cancel_chore(request: HttpRequest, chore_id: int) -> Chore:
    """One that is over is left as it is."""
    return chores.cancel_as(signed_in(request), chore_id)
