from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.ui.rest import Page, Paging
from gridconsole.upgrades import readiness, services
from gridconsole.upgrades.models import Rollout, Step
from gridconsole.upgrades.requests import NewRollout

router = Router(tags=["Upgrades"])


class BuildOut(Schema):
    build: str = Field(description="Empty for agents that are too old to say.")
    version: str
    is_current: bool = Field(description="Whether it is the one that the console serves.")
    nodes: int
    ready: int = Field(description="How many of them could be upgraded now.")
    names: str = Field(description="As a host range.")


class PlannedNodesOut(Schema):
    reason: str
    nodes: int
    names: str = Field(description="As a host range.")


class RolloutPlanOut(Schema):
    ready: PlannedNodesOut
    skipped: list[PlannedNodesOut]


class RolloutOut(Schema):
    id: int
    build: str
    state: Rollout.State
    reason: str = Field(description="Why it halted, or how it ended.")
    at_a_time: int
    timeout_s: int
    counts: dict[str, int] = Field(description="Nodes by state.")
    created_by: str
    created_at: datetime
    ended_at: datetime | None


class RolloutNodeOut(Schema):
    node: str = Field(validation_alias="node.name")
    state: Step.State
    note: str
    from_build: str
    started_at: datetime | None
    ended_at: datetime | None


class StepQuery(Paging):
    state: Step.State | None = None


@router.get("/builds", response=Page[BuildOut])
def list_builds(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """The builds that agents run, the console's own first."""
    return paging.of(readiness.builds(signed_in(request)))


@router.post("/rollouts/plan", response=RolloutPlanOut)
def plan_rollout(request: HttpRequest, body: NewRollout = NewRollout()) -> dict[str, Any]:
    """Which nodes such a rollout would upgrade, and why it would skip the others. Nothing is changed."""
    ready, skipped = readiness.by_obstacle(services.chosen_nodes(body, signed_in(request)))
    return {"ready": ready, "skipped": skipped}


@router.post("/rollouts", response={201: RolloutOut})
def start_rollout(request: HttpRequest, body: NewRollout = NewRollout()) -> Rollout:
    """Brings nodes to the console's build, a few at a time. Only one rollout is open at once."""
    return services.start(signed_in(request), body)


@router.get("/rollouts", response=Page[RolloutOut])
def list_rollouts(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    page = paging.of(services.visible(signed_in(request)))
    return page | {"items": services.with_counts(page["items"])}


@router.get("/rollouts/{int:rollout_id}", response=RolloutOut)
def get_rollout(request: HttpRequest, rollout_id: int) -> Rollout:
    return services.find(rollout_id, signed_in(request))


@router.get("/rollouts/{int:rollout_id}/nodes", response=Page[RolloutNodeOut])
def list_rollout_nodes(request: HttpRequest, rollout_id: int, query: Query[StepQuery]) -> dict[str, Any]:
    return query.of(services.steps_of(services.find(rollout_id, signed_in(request)), query.state or ""))


@router.post("/rollouts/{int:rollout_id}/pause", response=RolloutOut)
def pause_rollout(request: HttpRequest, rollout_id: int) -> Rollout:
    """Nodes that have begun go on; no more begin."""
    return services.pause(signed_in(request), rollout_id)


@router.post("/rollouts/{int:rollout_id}/continue", response=RolloutOut)
def continue_rollout(request: HttpRequest, rollout_id: int) -> Rollout:
    """After a pause or a halt. Nodes that failed are not tried again."""
    return services.carry_on(signed_in(request), rollout_id)


@router.post("/rollouts/{int:rollout_id}/cancel", response=RolloutOut)
def cancel_rollout(request: HttpRequest, rollout_id: int) -> Rollout:
    return services.cancel(signed_in(request), rollout_id)
