from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status

from gridconsole.accounts.permissions import signed_in
from gridconsole.ledger.api import ChoreFacts
from gridconsole.ledger.models import Chore
from gridconsole.policy import files
from gridconsole.pools.services import find_pool
from gridconsole.tuning import services
from gridconsole.tuning.findings import Findings
from gridconsole.tuning.models import SelfTuning, Trial
from gridconsole.tuning.requests import Bounds, NewSearch, Studied, TuningChange
from gridconsole.ui.refusals import NotFound
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Recommendations"])


class FindingsOut(Findings):
    pass


class PolicySearchOut(ChoreFacts):
    progress: float = Field(description="From 0 to 1.")
    result: FindingsOut | None = Field(description="Once it has completed.")


class RecommendedPolicyOut(Schema):
    pool: str
    version: int = Field(description="Of the pool's policy, to which the change was made.")
    file: str = Field(description="The whole policy with the change, as a policy file.")


class SelfTuningOut(Schema):
    pool: str = Field(alias="pool.name")
    enabled: bool
    bounds: Bounds
    searched_at: datetime | None
    outcome: str = Field(description="What came of its latest search.")


class TuningTrialOut(Schema):
    id: int
    state: Trial.State
    title: str = Field(alias="adjustment.title")
    expected: str
    version: int = Field(description="Of the policy, that made the change.")
    undone_in: int | None = Field(description="The version that rolled it back.")
    started_at: datetime
    due_at: datetime
    ended_at: datetime | None
    before: dict[str, float] = Field(description="The real waits before the change.")
    after: dict[str, float] | None
    remark: str


@router.post("/searches", response={202: PolicySearchOut})
def start_search(request: HttpRequest, body: NewSearch) -> Status[Chore]:
    """Looks for changes of policy that would have helped. Follow or cancel it at `/chores/{id}`."""
    return Status(202, services.start_search(signed_in(request), body))


@router.get("/searches/{search_id}", response=PolicySearchOut)
def get_search(request: HttpRequest, search_id: int) -> Chore:
    return services.find_search(signed_in(request), search_id)


@router.get("/searches/{search_id}/drafts/{kind}", response=RecommendedPolicyOut)
def get_recommended_policy(request: HttpRequest, search_id: int, kind: str, pool: str = "") -> dict[str, Any]:
    """A recommendation, made to a pool's policy as it is now. Nothing is saved."""
    draft = services.draft(signed_in(request), search_id, kind, pool)
    name, version = draft.pool.name, draft.current.number
    return {"pool": name, "version": version, "file": files.as_file(draft.document, name, version)}


@router.get("/recommendations", response=PolicySearchOut)
def get_recommendations(request: HttpRequest, wanted: Query[Studied]) -> Chore:
    """The latest search that completed."""
    source = services.source_of(user := signed_in(request), wanted)
    if search := services.latest_completed(user, source):
        return search
    raise NotFound(f"No search of {source} has completed yet.")


@router.get("/pools/{name}/self-tuning", response=SelfTuningOut)
def get_self_tuning(request: HttpRequest, name: str) -> SelfTuning:
    return services.self_tuning(signed_in(request), find_pool(name, signed_in(request)))


@router.patch("/pools/{name}/self-tuning", response=SelfTuningOut)
def change_self_tuning(request: HttpRequest, name: str, body: TuningChange) -> SelfTuning:
    return services.change_self_tuning(signed_in(request), find_pool(name, signed_in(request)), body)


@router.get("/pools/{name}/self-tuning/trials", response=Page[TuningTrialOut])
def list_trials(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """The changes that the pool has made to its own policy, newest first."""
    return paging.of(services.trials(signed_in(request), find_pool(name, signed_in(request))))
