from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import Action, require, signed_in
from gridconsole.bridges import configuring, services
from gridconsole.bridges.models import Bridge, Order
from gridconsole.bridges.outside import Bridged
from gridconsole.bridges.requests import Applying, BridgeChange
from gridconsole.policy.history import version_in_force
from gridconsole.pools.models import Pool
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Bridges"])


class SetupCheckOut(Schema):
    name: str
    passed: bool
    text: str


class BridgeSourceOut(Schema):
    name: str
    title: str
    as_of: datetime | None = Field(description="When its last whole answer was asked for.")
    took_s: float
    trouble: str = Field(description="Why it is stale, if it is.")
    history_since: datetime | None
    history_problem: str


class BridgeOut(Schema):
    pool: str
    kind: Pool.Kind
    name: str | None = Field(description="Of its machine. Null if none has joined.")
    connected: bool
    heard_at: datetime | None
    runs_as: str
    agent_version: str
    allows_control: bool = Field(description="Whether it was started with `--allow-control`.")
    control: bool = Field(description="Whether an admin has switched control on. Both are needed.")
    as_of: datetime | None = Field(description="Of the oldest part of what the console shows.")
    troubles: list[str] = Field(description="A sentence for each part that is stale.")
    cannot: dict[str, str] = Field(description="What the console cannot do in this pool now, each with why.")
    checks: list[SetupCheckOut]
    sources: list[BridgeSourceOut]


class BridgeOrderOut(Schema):
    id: int
    summary: str
    actor: str
    job_id: int | None
    state: Order.State
    answer: str
    created_at: datetime
    ended_at: datetime | None


class MismatchOut(Schema):
    subject: str
    setting: str
    now: str
    wanted: str


class ComparisonOut(Schema):
    version: int
    digest: str = Field(description="Give it when applying.")
    has_drifted: bool = Field(description="Whether the scheduler had this version, and has changed since.")
    differences: list[MismatchOut]
    unsupported: list[str] = Field(description="What has no equivalent there.")
    remarks: list[str]
    file_name: str
    configuration: str = Field(description="What makes the policy last there.")
    advice: str


def _shown(bridge: Bridge) -> dict[str, Any]:
    plain = ("heard_at", "runs_as", "agent_version", "allows_control", "control")
    return {
        **{name: getattr(bridge, name) for name in plain},
        **Bridged(bridge.pool).freshness()._asdict(),
        "pool": bridge.pool.name,
        "kind": bridge.pool.kind,
        "name": bridge.name if bridge.has_joined else None,
        "connected": bridge.is_connected,
        "cannot": {name.lower(): why for name, why in bridge.pool.cannot.items()},
        "checks": bridge.checks,
        "sources": list(bridge.pool.bridge_sources.all()),
    }


def _compared(bridge: Bridge) -> dict[str, Any]:
    version = version_in_force(bridge.pool)
    review = configuring.review(bridge, version)
    return {
        **{name: getattr(review, name) for name in ("digest", "remarks", "file_name", "configuration", "advice")},
        "version": version.number,
        "has_drifted": bridge.has_drifted and bridge.matched_version == version.number and bool(review.differences),
        "differences": [each._asdict() for each in review.differences],
        "unsupported": [each.text for each in Bridged(bridge.pool).unsupported(version.document)],
    }


@router.get("/pools/{name}/bridge", response=BridgeOut)
def get_bridge(request: HttpRequest, name: str) -> dict[str, Any]:
    return _shown(services.find_bridge(name, signed_in(request)))


@router.patch("/pools/{name}/bridge", response=BridgeOut)
def change_bridge(request: HttpRequest, name: str, body: BridgeChange) -> dict[str, Any]:
    return _shown(services.change(signed_in(request), name, body))


@router.delete("/pools/{name}/bridge", response=BridgeOut)
def disconnect_bridge(request: HttpRequest, name: str) -> dict[str, Any]:
    """Its credential stops working, and another may join."""
    return _shown(services.disconnect(signed_in(request), name))


@router.delete("/pools/{name}/bridge/sources/{source}", response={204: None})
def forget_source(request: HttpRequest, name: str, source: str) -> None:
    """Gives up on a schedd that no longer answers. Its unfinished jobs fail, with their ends unknown."""
    services.forget_source(signed_in(request), name, source)


@router.get("/pools/{name}/bridge/orders", response=Page[BridgeOrderOut])
def list_orders(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """What was asked of the scheduler, and its answers. Newest first."""
    return paging.of(services.orders_of(signed_in(request), services.find_bridge(name, signed_in(request))))


@router.get("/pools/{name}/bridge/policy", response=ComparisonOut)
def compare_policy(request: HttpRequest, name: str) -> dict[str, Any]:
    """How the scheduler differs from the saved policy and the bookings."""
    require(signed_in(request), Action.SEE_POLICY)
    return _compared(services.find_bridge(name, signed_in(request)))


@router.post("/pools/{name}/bridge/policy/apply", response=ComparisonOut)
def apply_policy(request: HttpRequest, name: str, body: Applying) -> dict[str, Any]:
    """A refusal that comes within a moment is a 409. A later one is among the orders."""
    bridge = services.find_bridge(name, signed_in(request))
    configuring.apply_and_confirm(signed_in(request), bridge, body)
    return _compared(services.find_bridge(name, signed_in(request)))


@router.post("/pools/{name}/bridge/policy/adopt", response=ComparisonOut)
def adopt_queues(request: HttpRequest, name: str) -> dict[str, Any]:
    """Saves a version of the policy whose queues are the scheduler's."""
    configuring.adopt(signed_in(request), bridge := services.find_bridge(name, signed_in(request)))
    return _compared(bridge)
