import time
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import signed_in
from gridconsole.pools.models import Pool
from gridconsole.pools.services import find_pool
from gridconsole.pools.visibility import visible_pools
from gridconsole.reports.attention import across_pools, concerns
from gridconsole.reports.history import History, history
from gridconsole.reports.pool_map import pool_map
from gridconsole.reports.requests import MapView, Period
from gridconsole.reports.samples import figures, recent_samples
from gridconsole.ui.inputs import Line
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Reports"])


class ConcernOut(Schema):
    text: str
    url: str
    is_urgent: bool


class SplitOut(Schema):
    """Its parts add up to the capacity."""

    in_use: int
    reserved: int = Field(description="Idle, and kept by a rule or a booking.")
    idle: int
    down: int = Field(description="Not in use, on a node that is taking no work. Also GPUs that are withheld.")
    stopped: int = Field(description="On elastic nodes that were stopped for being idle.")


class OverviewOut(Schema):
    nodes: int
    nodes_online: int
    cpus: int
    allocated_cpus: int
    memory_mb: int
    allocated_memory_mb: int
    gpus: int
    allocated_gpus: int
    running_tasks: int
    queued_tasks: int
    held_tasks: int
    cpu_split: SplitOut
    gpu_split: SplitOut
    power_w: float | None
    power_budget_w: int | None
    concerns: list[ConcernOut]


class SampleOut(Schema):
    at: datetime
    cpus: int
    allocated_cpus: int
    running_tasks: int
    queued_tasks: int


class DashboardOut(Schema):
    since: datetime = Field(description="When the first step begins.")
    until: datetime
    step_s: int
    sampled: list[bool] = Field(description="For each step. Where it is false, the console was down.")
    charts: dict[str, dict[str, list[int | float | None]]] = Field(description="By chart, by series, for each step.")


class MapNodeOut(Schema):
    name: str
    group: str
    state: str
    shade: str = Field(description="As the map's legend words it.")
    value: float | None = Field(description="What `colour` asked for: a percentage, degrees Celsius or watts.")
    allocated_cpus: int
    cpus: int
    allocated_gpus: int
    gpus: int
    gpus_down: int


class DashboardQuery(Period):
    pool: Line = Field("", description="By default, all together.")


class MapQuery(MapView):
    pool: Line = Field("", description="By default, all.")


def _pools(viewer: User, name: str) -> list[Pool]:
    return [find_pool(name, viewer)] if name else visible_pools(viewer)


@router.get("/dashboard", response=DashboardOut)
def dashboard(request: HttpRequest, query: Query[DashboardQuery]) -> History:
    """Levels are means over each step. `outcomes` are counts."""
    now = time.time()
    return history(_pools(signed_in(request), query.pool), *query.ends(now), now)


@router.get("/map", response=Page[MapNodeOut])
def node_map(request: HttpRequest, query: Query[MapQuery]) -> dict[str, Any]:
    """Every node at once, in the map's order."""
    groups = pool_map(_pools(signed_in(request), query.pool), query).groups
    items = [spot._asdict() | {"group": name, "shade": spot.shade.words} for name, spots in groups for spot in spots]
    return {"items": items, "count": len(items)}


@router.get("/pools/{name}/overview", response=OverviewOut)
def overview(request: HttpRequest, name: str) -> dict[str, Any]:
    """Capacity and allocation count only nodes that are online and can run jobs. `concerns` is what needs action."""
    user, pool = signed_in(request), find_pool(name, signed_in(request))
    return {**vars(figures(pool)), "concerns": concerns(user, pool) + across_pools(user)}


@router.get("/pools/{name}/samples", response=Page[SampleOut])
def samples(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """The last hour, oldest first."""
    return paging.of(recent_samples(find_pool(name, signed_in(request))))
