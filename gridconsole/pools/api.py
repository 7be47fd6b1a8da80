from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import Action, signed_in
from gridconsole.jobs.advice import slots_of
from gridconsole.pools import selection, services
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.requests import Drain, NewPool, NodeChange, NodeFilter, Visibility
from gridconsole.pools.visibility import visible_pools
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Pools and nodes"])


class PoolOut(Schema):
    name: str
    kind: Pool.Kind


class VisibilityOut(Schema):
    restricted: bool = Field(description="Then only these see it, and the operators and admins whose roles cover it.")
    users: list[str]
    projects: list[str]


class DeviceOut(Schema):
    uuid: str
    model: str
    memory_mb: int = Field(description="0 if the driver would not say.")
    capability: float | None = None
    simulated: bool = False


class SlotOut(Schema):
    number: int
    is_fixed: bool = Field(description="Otherwise it is the whole node, carved up on demand.")
    cpus: int
    memory_mb: int
    gpu_uuids: list[str]
    attributes: dict[str, str] = Field(description="Names to expression text.")
    start: str
    reservations: list[str] = Field(description="A sentence for each rule and booking that applies to it.")
    reserved_cpus: int = Field(description="Idle now, and kept by those.")
    reserved_memory_mb: int
    booked_gpu_uuids: list[str]


class CheckResultOut(Schema):
    name: str
    passed: bool
    text: str


class NodeOut(Schema):
    name: str
    pool: str = Field(validation_alias="pool.name")
    state: Node.State
    online: bool
    draining: bool
    drain_reason: str
    cpus: int
    gpus: int
    memory_mb: int
    disk_mb: int
    allocated_cpus: int
    allocated_memory_mb: int
    allocated_gpus: int
    cpu_percent: float | None
    memory_used_mb: int | None
    disk_free_mb: int | None
    shared_account: str = Field(description="The one account that all its jobs run as, if its agent is not root.")
    admins_only: bool
    agent_version: str
    last_seen_at: datetime | None
    attributes: dict[str, str] = Field(description="Names to expression text.")
    labels: dict[str, str] = Field(description="Those of its attributes that were set in the console.")
    devices: list[DeviceOut] = Field(description="Its GPUs, in the order in which they are numbered from 0.")
    accepting: bool = Field(description="Whether new work may start on it.")
    monitor_only: bool
    quarantined: bool
    quarantine_reason: str
    moving_to: str | None = Field(description="The pool that it moves to once its tasks have ended.")
    retired_at: datetime | None
    gpus_sick: int = Field(description="With those that have vanished.")
    gpus_withheld: int = Field(description="Of `gpus`: sick or used outside the grid, and not allocated.")
    checks: list[CheckResultOut] = Field(validation_alias="check_results", description="Of the site's scripts.")
    failing_check: str
    power_w: float | None = Field(description="As declared, else as measured. Null while it is offline.")
    idle_power_w: int | None = Field(description="As declared.")
    busy_power_w: int | None
    agent_build: str
    can_upgrade: bool
    can_benchmark: bool
    only_for: str = Field(description="The one user whose jobs it takes, if it runs as a job of theirs.")
    outside_name: str = Field(description="In a bridged pool, its name there.")
    outside_state: str = Field(description="Its state, in that scheduler's words.")
    unavailable: str = Field(description="Why that scheduler gives it no work, other than being down or drained.")
    scavenging_rule: str = Field(description="The name of the one that it follows, if any.")
    owner_refusal: str = Field(description="Why that rule lets nothing start now.")
    isolation: str = Field(description="What holds its tasks to their requests.")

    @staticmethod
    def resolve_moving_to(node: Node) -> str | None:
        return node.moving_to.name if node.moving_to else None

    @staticmethod
    def resolve_power_w(node: Node) -> float | None:
        return node.power_w if node.online else None


class NodePageOut(Page[NodeOut]):
    unknown: str = Field(description="The names in `q` that no node has, as a host range.")


class NodeQuery(Paging):
    pool: str = ""
    state: str = Field("", description=f"One of {', '.join(selection.STATES)}. Only `retired` lists retired nodes.")
    q: str = Field("", description=NodeFilter.model_fields["q"].description)
    where: str = Field("", description=NodeFilter.model_fields["where"].description)


@router.get("/pools", response=Page[PoolOut])
def list_pools(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of(visible_pools(signed_in(request)))


@router.post("/pools", response={201: PoolOut})
def add_pool(request: HttpRequest, body: NewPool) -> Pool:
    return services.add_pool(signed_in(request), body)


@router.delete("/pools/{name}", response={204: None})
def remove_pool(request: HttpRequest, name: str) -> None:
    """A native pool that has never had a job, and has no nodes but retired ones, or a bridged one with no bridge."""
    services.remove_pool(signed_in(request), name)


@router.get("/pools/{name}/visibility", response=VisibilityOut)
def get_visibility(request: HttpRequest, name: str) -> Visibility:
    return services.visibility_of(services.managed_pool(signed_in(request), name, Action.MANAGE_POOLS))


@router.put("/pools/{name}/visibility", response=VisibilityOut)
def set_visibility(request: HttpRequest, name: str, body: Visibility) -> Visibility:
    """Replaces who is named. To anyone who cannot see a pool, it looks as if it did not exist."""
    return services.set_visibility(signed_in(request), name, body)


@router.get("/nodes", response=NodePageOut)
def list_nodes(request: HttpRequest, query: Query[NodeQuery]) -> dict[str, Any]:
    wanted = NodeFilter.checked(**query.model_dump(exclude={"limit", "offset"}))
    nodes, unknown = selection.matching(**wanted.model_dump(), viewer=signed_in(request))
    return query.of(nodes.defer("gpu_status").prefetch_related("moving_to")) | {"unknown": selection.fold(unknown)}


@router.get("/nodes/{name}", response=NodeOut)
def get_node(request: HttpRequest, name: str) -> Node:
    return services.find_node(name, signed_in(request))


@router.get("/nodes/{name}/slots", response=Page[SlotOut])
def list_slots(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of(slots_of(services.find_node(name, signed_in(request))))


@router.patch("/nodes/{name}", response=NodeOut)
def change_node(request: HttpRequest, name: str, body: NodeChange) -> Node:
    return services.change_node(signed_in(request), name, body)


@router.post("/nodes/{name}/drain", response=NodeOut)
def drain_node(request: HttpRequest, name: str, body: Drain = Drain()) -> Node:
    """Running tasks finish, and nothing new starts."""
    return services.drain(signed_in(request), name, body)


@router.post("/nodes/{name}/resume", response=NodeOut)
def resume_node(request: HttpRequest, name: str) -> Node:
    return services.resume(signed_in(request), name)


@router.post("/nodes/{name}/revoke", response=NodeOut)
def revoke_node(request: HttpRequest, name: str) -> Node:
    """Its credential stops working, and its tasks are requeued."""
    return services.revoke(signed_in(request), name)
