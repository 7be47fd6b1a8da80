from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.pools.services import find_pool
from gridconsole.reports.attention import about_allocations, concerns
from gridconsole.reports.samples import figures, recent_samples
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Reports"])


class ConcernOut(Schema):
    text: str
    url: str
    is_urgent: bool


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
    concerns: list[ConcernOut]


class SampleOut(Schema):
    at: datetime
    cpus: int
    allocated_cpus: int
    running_tasks: int
    queued_tasks: int


@router.get("/pools/{name}/overview", response=OverviewOut)
def overview(request: HttpRequest, name: str) -> dict[str, Any]:
    """Capacity and allocation count only the nodes that are online. `concerns` is what needs action."""
    user, pool = signed_in(request), find_pool(name)
    return {**asdict(figures(pool)), "concerns": concerns(user, pool) + about_allocations(user)}


@router.get("/pools/{name}/samples", response=Page[SampleOut])
def samples(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """The last hour, oldest first."""
    return paging.of(recent_samples(find_pool(name)))
