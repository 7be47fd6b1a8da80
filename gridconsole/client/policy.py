"""The client's methods for policies and expressions, and what they return."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment
from gridconsole.formats.scavenging import WEEKDAYS


class FixedSlots(Struct):
    count: int = 1
    cpus: int = 1
    memory_mb: int | None = None
    gpus: int = 0
    attributes: dict[str, str] = {}


class NodeGroup(Struct):
    name: str
    nodes: str = ""
    start: str = ""
    rank: str = ""
    slots: list[FixedSlots] = []
    owner: str = ""


class ReservationRule(Struct):
    name: str
    cpus_per_gpu: int
    memory_mb_per_gpu: int = 0
    nodes: str = ""
    jobs: str = ""
    lend: bool = False


class ScavengingRule(Struct):
    name: str
    nodes: str = ""
    servers: list[str] = []
    idle_s: int = 900
    continue_after_s: int = 300
    owner_cpus: float = 0.5
    owner_percent: int = 0
    office_hours: str = ""
    office_days: tuple[str, ...] = WEEKDAYS
    evict_after_s: int = 600
    kill_after_s: int = 300
    start: str = ""
    suspend: str = ""
    resume: str = ""
    preempt: str = ""
    kill: str = ""


class Queue(Struct):
    name: str
    nodes: str = ""
    users: list[str] = []
    projects: list[str] = []
    max_time_s: int | None = None
    default_time_s: int | None = None
    min_cpus: int | None = None
    max_cpus: int | None = None
    max_running_per_user: int | None = None
    max_queued_per_user: int | None = None
    exclusive: bool = False
    priority: int = 0
    open: bool = True
    units_per_core_hour: float = 1.0
    units_per_gpu_hour: float = 10.0


class QueueState(Queue, kw_only=True):
    node_count: int
    cpus: int
    gpus: int
    running: int
    queued: int


class Cap(Struct):
    per: Literal["user", "project"] = "user"
    name: str = ""
    cpus: int | None = None
    memory_mb: int | None = None
    gpus: int | None = None
    evictable_beyond: bool = False


class CountedResource(Struct):
    name: str
    count: int


class ProjectShare(Struct):
    name: str
    share: int


class PolicyParts(TypedDict, total=False):
    start: str
    rank: str
    groups: Sequence[NodeGroup | Mapping[str, Any]]
    reservations: Sequence[ReservationRule | Mapping[str, Any]]
    scavenging: Sequence[ScavengingRule | Mapping[str, Any]]
    queues: Sequence[Queue | Mapping[str, Any]]
    caps: Sequence[Cap | Mapping[str, Any]]
    resources: Sequence[CountedResource | Mapping[str, Any]]
    shares: Sequence[ProjectShare | Mapping[str, Any]]
    order: Literal["fair", "easy", "fcfs"]
    patience_s: int | str
    half_life_s: int | str
    overflow_pool: str


class _Scavenging(Struct, kw_only=True):
    scavenging: list[ScavengingRule] = []


class PolicySettings(_Scavenging):
    start: str
    rank: str
    groups: list[NodeGroup]
    reservations: list[ReservationRule]
    queues: list[Queue]
    caps: list[Cap]
    resources: list[CountedResource]
    shares: list[ProjectShare]
    order: Literal["fair", "easy", "fcfs"]
    patience_s: int
    half_life_s: int
    overflow_pool: str


class Policy(PolicySettings):
    version: int
    note: str
    warnings: list[str]


class Difference(Struct):
    subject: str
    before: str
    after: str


class PolicyVersion(Struct):
    version: int
    author: str
    note: str
    created_at: datetime | None
    policy: PolicySettings
    changes: list[Difference]


class Matches(Struct):
    nodes: list[str]
    slots: list[str]


class QueueReach(Struct):
    nodes: list[str]
    cpus: int
    gpus: int


class PolicyWarning(Struct):
    field: str
    text: str


class JobEffect(Struct):
    job_ids: list[int]
    job_count: int
    slots_before: int
    slots_after: int
    gained: Matches
    lost: Matches


class PolicyPreview(Struct):
    version: int
    changes: list[Difference]
    warnings: list[PolicyWarning]
    node_count: int
    slot_count: int
    accepting: Matches
    refusing: Matches
    groups: list[Matches]
    reservations: list[Matches]
    queues: list[QueueReach]
    effects: list[JobEffect]
    waiting_jobs: int
    is_complete: bool
    scavenging: list[Matches] = []


class KnownAttribute(Struct):
    name: str
    of: Literal["node", "job"]
    description: str
    values: list[str]


class Evaluated(Struct):
    type: str
    value: Any


class PolicyCalls(Transport):
    """A change that is given `version` is refused, with status 409, unless that is still the current one."""

    def policy(self, pool: str) -> Policy:
        return self._call(Policy, "GET", f"/pools/{segment(pool)}/policy")

    def change_policy(
        self, pool: str, *, version: int | None = None, note: str = "", **parts: Unpack[PolicyParts]
    ) -> Policy:
        """What is left out stays as it is. A list is replaced whole."""
        return self._call(
            Policy, "PATCH", f"/pools/{segment(pool)}/policy", {"version": version, "note": note, **parts}
        )

    def preview_policy(self, pool: str, *, file: str | None = None, **parts: Unpack[PolicyParts]) -> PolicyPreview:
        """What a change would do, or an import of the text `file`."""
        return self._call(PolicyPreview, "POST", f"/pools/{segment(pool)}/policy/preview", {"file": file, **parts})

    def policy_versions(self, pool: str, *, limit: int = 100, offset: int = 0) -> Page[PolicyVersion]:
        paging: dict[str, Any] = {"limit": limit, "offset": offset}
        return self._call(Page[PolicyVersion], "GET", f"/pools/{segment(pool)}/policy/versions", **paging)

    def policy_version(self, pool: str, number: int, *, against: int | None = None) -> PolicyVersion:
        return self._call(PolicyVersion, "GET", f"/pools/{segment(pool)}/policy/versions/{number}", against=against)

    def roll_back_policy(self, pool: str, to: int, *, version: int | None = None, note: str = "") -> Policy:
        body = {"to": to, "version": version, "note": note}
        return self._call(Policy, "POST", f"/pools/{segment(pool)}/policy/rollback", body)

    def export_policy(self, pool: str, version: int | None = None) -> str:
        return self._send("GET", f"/pools/{segment(pool)}/policy/export", version=version).text

    def import_policy(self, pool: str, file: str, *, version: int | None = None, note: str = "") -> Policy:
        """`file` is the text, not a path."""
        body = {"file": file, "version": version, "note": note}
        return self._call(Policy, "POST", f"/pools/{segment(pool)}/policy/import", body)

    def queues(self, pool: str) -> Page[QueueState]:
        """All of them, since a policy has no more than fit on a page."""
        return self._call(Page[QueueState], "GET", f"/pools/{segment(pool)}/queues", limit=1000)

    def known_attributes(self, pool: str, *, limit: int = 1000, offset: int = 0) -> Page[KnownAttribute]:
        paging: dict[str, Any] = {"limit": limit, "offset": offset}
        return self._call(Page[KnownAttribute], "GET", f"/pools/{segment(pool)}/policy/attributes", **paging)

    def evaluate(
        self, expr: str, my: Mapping[str, str] | None = None, target: Mapping[str, str] | None = None
    ) -> Evaluated:
        """Each ad maps names to expression text."""
        body = {"expr": expr, "my": dict(my or {}), "target": dict(target or {})}
        return self._call(Evaluated, "POST", "/expressions/evaluate", body)
