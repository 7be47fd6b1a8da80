from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status

from gridconsole.accounts.permissions import Action, require_somewhere, signed_in
from gridconsole.elastic import power, provisioners, services, status
from gridconsole.elastic.models import Group, Run
from gridconsole.elastic.requests import GroupChange, NewGroup, PowerBudget
from gridconsole.pools.services import find_pool
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Elastic nodes and power"])


class ProvisionerOut(Schema):
    name: str
    time_limit_s: int
    come_up_within_s: int
    at_once: int


class ProvisioningOut(Schema):
    provisioners: list[ProvisionerOut]
    problems: list[str] = Field(description="Mistakes in the configuration file, each with its key.")


class ElasticGroupOut(Schema):
    name: str
    pool: str
    state: Literal["active", "failing", "paused", "removing"]
    provisioner: str
    nodes: str = Field(description="A host range.")
    least: int
    most: int | None
    idle_s: int
    cooldown_s: int
    labels: dict[str, str]
    cpus: int | None
    memory_mb: int | None
    gpus: int
    gpu_model: str
    gpu_memory_mb: int | None
    gpu_capability: float | None
    disk_mb: int | None
    architecture: str
    running: int = Field(description="All of its nodes that are not stopped.")
    counts: dict[str, int] = Field(description="Its nodes, by state.")
    decision: str = Field(description="What the scaler last decided, and why.")
    decided_at: datetime | None
    troubles: list[str]


class ElasticNodeOut(Schema):
    name: str
    state: status.NodeState
    since: datetime
    remark: str
    next_at: datetime | None = Field(description="When it is stopped if it stays idle, or tried again after a failure.")


class CommandRunOut(Schema):
    id: int
    group: str = Field(validation_alias="group.name")
    node: str = Field(validation_alias="node_name")
    kind: Run.Kind
    state: Literal["queued", "running", "completed", "failed", "lost"]
    reason: str
    decided_at: datetime
    began_at: datetime | None
    ended_at: datetime | None
    failure: str
    output: str = Field(description="Its last 4 KiB, without the join token.")


class PowerOut(Schema):
    budget_w: int | None
    draw_w: float = Field(description="Of the nodes that are online, as are the counts.")
    at_budget: bool = Field(description="Whether the budget is keeping new tasks from starting.")
    measured_nodes: int
    declared_nodes: int
    unknown_nodes: int


class RunQuery(Paging):
    group: str = ""
    node: str = ""


def _shown(found: status.GroupStatus) -> dict[str, Any]:
    computed = {"nodes": found.host_range, "running": found.running, "counts": found.counts, "troubles": found.troubles}
    return {**vars(found.group), **computed, "pool": found.group.pool.name, "state": found.state}


def _status_of(group: Group) -> status.GroupStatus:
    return status.statuses(group.pool, [group])[0]


@router.get("/provisioners", response=ProvisioningOut)
def list_provisioners(request: HttpRequest) -> dict[str, Any]:
    """From the server's configuration file, without their commands."""
    require_somewhere(user := signed_in(request), Action.MANAGE_NODES)
    entries, problems = provisioners.offered(user)
    found = [
        ProvisionerOut(
            name=name, time_limit_s=each.time_limit, come_up_within_s=each.come_up_within, at_once=each.at_once
        )
        for name, each in entries.items()
    ]
    return {"provisioners": found, "problems": problems}


@router.get("/pools/{pool}/elastic-groups", response=Page[ElasticGroupOut])
def list_groups(request: HttpRequest, pool: str, paging: Query[Paging]) -> dict[str, Any]:
    found = find_pool(pool, signed_in(request))
    return paging.of([_shown(each) for each in status.statuses(found, list(found.elastic_groups.all()))])


@router.post("/pools/{pool}/elastic-groups", response={201: ElasticGroupOut})
def add_group(request: HttpRequest, pool: str, body: NewGroup) -> dict[str, Any]:
    """Names that no node has become stopped nodes at once."""
    return _shown(_status_of(services.add_group(signed_in(request), pool, body)))


@router.get("/pools/{pool}/elastic-groups/{name}", response=ElasticGroupOut)
def get_group(request: HttpRequest, pool: str, name: str) -> dict[str, Any]:
    return _shown(_status_of(services.find_group(pool, name, signed_in(request))))


@router.patch("/pools/{pool}/elastic-groups/{name}", response=ElasticGroupOut)
def change_group(request: HttpRequest, pool: str, name: str, body: GroupChange) -> dict[str, Any]:
    return _shown(_status_of(services.change_group(signed_in(request), pool, name, body)))


@router.delete("/pools/{pool}/elastic-groups/{name}", response={202: None, 204: None})
def remove_group(request: HttpRequest, pool: str, name: str, at_once: bool = False) -> Status[None]:
    """202 while nodes that it made are being stopped. With `at_once` it is forgotten, and they are left running."""
    return Status(204 if services.remove_group(signed_in(request), pool, name, at_once=at_once) else 202, None)


@router.post("/pools/{pool}/elastic-groups/{name}/pause", response=ElasticGroupOut)
def pause_group(request: HttpRequest, pool: str, name: str) -> dict[str, Any]:
    """It leaves its nodes as they are, but sees through the starts and stops that have begun."""
    return _shown(_status_of(services.set_paused(signed_in(request), pool, name, paused=True)))


@router.post("/pools/{pool}/elastic-groups/{name}/resume", response=ElasticGroupOut)
def resume_group(request: HttpRequest, pool: str, name: str) -> dict[str, Any]:
    return _shown(_status_of(services.set_paused(signed_in(request), pool, name, paused=False)))


@router.post("/pools/{pool}/elastic-groups/{name}/try-again", response=ElasticGroupOut)
def try_again(request: HttpRequest, pool: str, name: str) -> dict[str, Any]:
    """Ends the waits that failed commands have brought."""
    return _shown(_status_of(services.try_again(signed_in(request), pool, name)))


@router.get("/pools/{pool}/elastic-groups/{name}/nodes", response=Page[ElasticNodeOut])
def list_group_nodes(request: HttpRequest, pool: str, name: str, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of([each._asdict() for each in _status_of(services.find_group(pool, name, signed_in(request))).nodes])


@router.get("/pools/{pool}/command-runs", response=Page[CommandRunOut])
def list_runs(request: HttpRequest, pool: str, query: Query[RunQuery]) -> dict[str, Any]:
    """Starts and stops, newest first."""
    runs = status.runs_in(signed_in(request), find_pool(pool, signed_in(request)))
    if query.group:
        runs = runs.filter(group=services.find_group(pool, query.group))
    return query.of(runs.filter(node_name=query.node) if query.node else runs)


def _power_shown(found: power.Power) -> dict[str, Any]:
    return {**found._asdict(), "at_budget": found.at_budget}


@router.get("/pools/{pool}/power", response=PowerOut)
def get_power(request: HttpRequest, pool: str) -> dict[str, Any]:
    return _power_shown(power.power_of(find_pool(pool, signed_in(request))))


@router.put("/pools/{pool}/power", response=PowerOut)
def set_power_budget(request: HttpRequest, pool: str, body: PowerBudget) -> dict[str, Any]:
    """While the pool draws this much, no task and no elastic node starts."""
    return _power_shown(power.set_budget(signed_in(request), pool, body))
