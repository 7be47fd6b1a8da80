from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Field, Query, Router, Status

from gridconsole.accounts.permissions import signed_in
from gridconsole.ledger.api import ChoreFacts
from gridconsole.ledger.models import Chore
from gridconsole.ui.inputs import Line
from gridconsole.ui.rest import Page, Paging, sends_file
from gridconsole.whatif import services
from gridconsole.whatif.requests import NewReplay
from gridconsole.whatif.result import ReplayHeadlineOut, ReplayResultOut

router = Router(tags=["Replays"])


class ReplayRowOut(ChoreFacts):
    note: str
    headline: ReplayHeadlineOut | None

    @staticmethod
    def resolve_note(chore: Chore) -> str:
        return str(chore.request["note"])


class ReplayOut(ReplayRowOut):
    progress: float = Field(description="From 0 to 1.")
    request: dict[str, Any]
    result: ReplayResultOut | None = Field(description="Once it has completed.")


class ReplayFilter(Paging):
    dataset: Line = ""
    pool: Line = ""


@router.post("/replays", response={202: ReplayOut})
def start_replay(request: HttpRequest, body: NewReplay) -> Status[Chore]:
    """Replays a period under the current setup and under a draft. Follow or cancel it at `/chores/{id}`."""
    return Status(202, services.start(signed_in(request), body))


@router.get("/replays", response=Page[ReplayRowOut])
def list_replays(request: HttpRequest, wanted: Query[ReplayFilter]) -> dict[str, Any]:
    """Newest first."""
    user = signed_in(request)
    source = services.source_named(user, wanted.dataset, wanted.pool) if wanted.dataset or wanted.pool else None
    return wanted.of(services.listed(user, source))


@router.get("/replays/{replay_id}", response=ReplayOut)
def get_replay(request: HttpRequest, replay_id: int) -> Chore:
    return services.find(signed_in(request), replay_id)


@router.get("/replays/{replay_id}/tables/{name}", openapi_extra=sends_file("text/csv"))
def download_replay_table(request: HttpRequest, replay_id: int, name: str) -> HttpResponseBase:
    """As CSV: `overall`, or one of the result's `tables`."""
    return services.table(signed_in(request), replay_id, name)
