import time
from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router, Schema

from gridconsole import classad
from gridconsole.accounts.permissions import Action, signed_in
from gridconsole.jobs import advice, policy_review
from gridconsole.policy import changes, files, history, services
from gridconsole.policy.history import Version
from gridconsole.policy.requests import Evaluation, PolicyChange, PolicyImport, PolicyTrial, Rollback
from gridconsole.pools.models import Pool
from gridconsole.pools.services import find_pool, managed_pool
from gridconsole.ui.rest import Page, Paging, sends_file

router = Router(tags=["Policy"])


class FixedSlotsOut(Schema):
    count: int
    cpus: int
    memory_mb: int | None
    gpus: int
    attributes: dict[str, str]


class NodeGroupOut(Schema):
    name: str
    nodes: str
    start: str
    rank: str
    slots: list[FixedSlotsOut]
    owner: str


class ReservationRuleOut(Schema):
    name: str
    nodes: str
    jobs: str
    cpus_per_gpu: int
    memory_mb_per_gpu: int
    lend: bool


class ScavengingRuleOut(Schema):
    name: str
    nodes: str
    servers: list[str]
    idle_s: int
    continue_after_s: int
    owner_cpus: float
    owner_percent: int
    office_hours: str
    office_days: list[str]
    evict_after_s: int
    kill_after_s: int
    start: str = Field(description="These five are empty unless they were written out.")
    suspend: str
    resume: str
    preempt: str
    kill: str


class QueueOut(Schema):
    name: str
    nodes: str
    users: list[str]
    projects: list[str]
    max_time_s: int | None
    default_time_s: int | None
    min_cpus: int | None
    max_cpus: int | None
    max_running_per_user: int | None
    max_queued_per_user: int | None
    exclusive: bool
    priority: int
    open: bool
    units_per_core_hour: float
    units_per_gpu_hour: float


class QueueStateOut(QueueOut):
    node_count: int
    cpus: int = Field(description="Of its nodes, online or not.")
    gpus: int
    running: int = Field(description="Tasks.")
    queued: int


class CapOut(Schema):
    per: Literal["user", "project"]
    name: str
    cpus: int | None
    memory_mb: int | None
    gpus: int | None
    evictable_beyond: bool


class CountedResourceOut(Schema):
    name: str
    count: int


class ProjectShareOut(Schema):
    name: str
    share: int


class PolicySettingsOut(Schema):
    start: str
    rank: str
    groups: list[NodeGroupOut]
    reservations: list[ReservationRuleOut]
    scavenging: list[ScavengingRuleOut]
    queues: list[QueueOut]
    caps: list[CapOut]
    resources: list[CountedResourceOut]
    shares: list[ProjectShareOut]
    order: Literal["fair", "easy", "fcfs"]
    patience_s: int
    half_life_s: int
    overflow_pool: str


class PolicyOut(PolicySettingsOut):
    version: int
    note: str
    warnings: list[str] = Field(description="What looks mistaken, given the pool's nodes and jobs now.")


class DifferenceOut(Schema):
    subject: str
    before: str = Field(description="Empty for what is added.")
    after: str = Field(description="Empty for what is removed.")


class PolicyVersionOut(Schema):
    version: int
    author: str
    note: str
    created_at: datetime | None = Field(description="Null for version 0, the default policy.")
    policy: PolicySettingsOut
    changes: list[DifferenceOut]


class MatchesOut(Schema):
    nodes: list[str]
    slots: list[str] = Field(description="Single fixed slots of other nodes.")


class QueueReachOut(Schema):
    nodes: list[str]
    cpus: int
    gpus: int


class PolicyWarningOut(Schema):
    field: str
    text: str


class JobEffectOut(Schema):
    job_ids: list[int] = Field(description="The first few.")
    job_count: int
    slots_before: int
    slots_after: int
    gained: MatchesOut
    lost: MatchesOut


class PolicyPreviewOut(Schema):
    version: int = Field(description="The current version, with which this is compared.")
    changes: list[DifferenceOut]
    warnings: list[PolicyWarningOut]
    node_count: int
    slot_count: int
    accepting: MatchesOut = Field(description="Where START could accept some job.")
    refusing: MatchesOut = Field(description="Where START can match nothing.")
    groups: list[MatchesOut]
    reservations: list[MatchesOut]
    scavenging: list[MatchesOut]
    queues: list[QueueReachOut] = Field(description="What each queue selects, in the policy's order.")
    effects: list[JobEffectOut] = Field(description="Waiting jobs that would gain or lose somewhere to run.")
    waiting_jobs: int
    is_complete: bool = Field(description="False if time ran out before every waiting job was matched.")


class KnownAttributeOut(Schema):
    name: str
    of: Literal["node", "job"]
    description: str
    values: list[str] = Field(description="Some that occur in the pool, as expression text.")


class EvaluatedOut(Schema):
    type: str
    value: Any


def _with_warnings(pool: Pool, version: Version) -> dict[str, Any]:
    warnings = list(dict.fromkeys(each.text for each in policy_review.warnings(pool, version.document)))
    return {**version.document.model_dump(), "version": version.number, "note": version.note, "warnings": warnings}


def _queue_state(state: policy_review.QueueState) -> dict[str, Any]:
    reach = {"node_count": len(state.reach.nodes), "cpus": state.reach.cpus, "gpus": state.reach.gpus}
    return {**state.queue.model_dump(), **reach, "running": state.running, "queued": state.queued}


def _described(version: Version, changed: list[changes.Change]) -> dict[str, Any]:
    return {**vars(version), "version": version.number, "policy": version.document, "changes": changed}


@router.get("/pools/{name}/policy", response=PolicyOut)
def get_policy(request: HttpRequest, name: str) -> dict[str, Any]:
    pool = find_pool(name, signed_in(request))
    return _with_warnings(pool, history.latest(signed_in(request), pool))


@router.patch("/pools/{name}/policy", response=PolicyOut)
def change_policy(request: HttpRequest, name: str, body: PolicyChange) -> dict[str, Any]:
    """Replaces the keys given, lists whole, and makes a new version."""
    pool = find_pool(name, signed_in(request))
    return _with_warnings(pool, services.change(signed_in(request), pool, body))


@router.post("/pools/{name}/policy/preview", response=PolicyPreviewOut)
def preview_policy(request: HttpRequest, name: str, body: PolicyTrial = PolicyTrial()) -> dict[str, Any]:
    """What a change or an import would do. Nothing is saved."""
    pool = managed_pool(user := signed_in(request), name, Action.MANAGE_POLICY)
    current = history.latest(user, pool)
    document = body.applied_to(current.document if body.file is None else files.from_file(body.file))
    found = asdict(policy_review.preview(pool, document))
    return {**found, "version": current.number, "changes": changes.between(current.document, document)}


@router.get("/pools/{name}/policy/versions", response=Page[PolicyVersionOut])
def list_policy_versions(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Newest first, each with what it changed."""
    pool = find_pool(name, signed_in(request))
    page = paging.of(history.saved(signed_in(request), pool))
    return page | {"items": [_described(*each) for each in history.with_changes(pool, page["items"])]}


@router.get("/pools/{name}/policy/versions/{int:number}", response=PolicyVersionOut)
def get_policy_version(request: HttpRequest, name: str, number: int, against: int | None = None) -> dict[str, Any]:
    """Its `changes` are from the version before it, or from `against`."""
    user, pool = signed_in(request), find_pool(name, signed_in(request))
    version = history.find(user, pool, number)
    other = history.find(user, pool, max(0, number - 1) if against is None else against)
    return _described(version, changes.between(other.document, version.document))


@router.post("/pools/{name}/policy/rollback", response=PolicyOut)
def roll_back_policy(request: HttpRequest, name: str, body: Rollback) -> dict[str, Any]:
    """Makes a new version that is a copy of an earlier one."""
    pool = find_pool(name, signed_in(request))
    return _with_warnings(pool, services.roll_back(signed_in(request), pool, body))


@router.get("/pools/{name}/policy/export", openapi_extra=sends_file("application/toml"))
def export_policy(request: HttpRequest, name: str, version: int | None = None) -> HttpResponse:
    """The current version, or another, as a TOML file."""
    user, pool = signed_in(request), find_pool(name, signed_in(request))
    found = history.latest(user, pool) if version is None else history.find(user, pool, version)
    return HttpResponse(files.as_file(found.document, pool.name, found.number), content_type=files.CONTENT_TYPE)


@router.post("/pools/{name}/policy/import", response=PolicyOut)
def import_policy(request: HttpRequest, name: str, body: PolicyImport) -> dict[str, Any]:
    pool = find_pool(name, signed_in(request))
    return _with_warnings(pool, services.import_file(signed_in(request), pool, body))


@router.get("/pools/{name}/policy/attributes", response=Page[KnownAttributeOut])
def list_known_attributes(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """What the pool's nodes and jobs define. For admins, since the values come from everyone's jobs."""
    return paging.of(advice.known_attributes(managed_pool(signed_in(request), name, Action.MANAGE_POLICY).id))


@router.get("/pools/{name}/queues", response=Page[QueueStateOut])
def list_queues(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """The queues in force, with their nodes and tasks. They are changed through the policy."""
    pool = find_pool(name, signed_in(request))
    states = policy_review.queue_states(pool, history.latest(signed_in(request), pool).document)
    return paging.of([_queue_state(each) for each in states])


@router.post("/expressions/evaluate", response=EvaluatedOut)
def evaluate_expression(request: HttpRequest, body: Evaluation) -> dict[str, Any]:
    """Evaluates `expr` in the ad `my`, with `target` as the candidate for a match."""
    return classad.describe(body.value(time.time()))
