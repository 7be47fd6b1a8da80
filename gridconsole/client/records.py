"""What the REST API takes and returns. Its OpenAPI document describes each field."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, TypedDict, TypeVar

from msgspec import Struct

T = TypeVar("T")
JobAction = Literal["cancel", "hold", "release", "retry"]
Role = Literal["user", "operator", "admin"]


class JobSettings(TypedDict, total=False):
    script: str | None
    name: str
    queue: str | None
    nodes: int
    same: str
    resources: Mapping[str, int]
    deadline: datetime | None
    max_running: int | None
    cpus: int
    memory_mb: int | str | None
    disk_mb: int | str | None
    exclusive: bool
    os: Literal["", "linux", "windows", "any"]
    image: str
    gpus: int | None
    gpu_model: str
    gpu_memory_mb: int | str | None
    gpus_optional: bool
    requirements: str
    rank: str
    attributes: Mapping[str, str]
    project: str | None
    time_limit_s: int | str | None
    retries: int
    priority: int
    cwd: str | None
    cwd_fallback: bool
    env: Mapping[str, str]


class JobChanges(JobSettings, total=False):
    command: list[str]


class JobOptions(JobSettings, total=False):
    pool: str | None
    pools: Sequence[str] | None
    task_count: int
    rerunnable: bool
    umask: int | None
    indices: str | None
    groups: Sequence[Mapping[str, Any]]
    hold: bool
    notify: Sequence[Literal["completed", "failed", "cancelled"]] | None
    after: Sequence[int | Mapping[str, Any]]
    after_any: bool
    cancel_if_stranded: bool
    start_after: datetime | None
    periodic_hold: str
    periodic_release: str
    periodic_remove: str
    part_of: int | None
    dialect: Literal["", "htcondor", "slurm", "pbs"]
    placeholders: bool
    arguments: Sequence[str]
    stdin: str
    stdout: str
    stderr: str
    append: bool
    inputs: Sequence[Mapping[str, Any]]
    takes: Sequence[Mapping[str, Any]]
    packages: Sequence[str]
    outputs: Sequence[str | Mapping[str, Any]]
    keep_changed: bool
    keep_stdout: bool
    results_to: str
    checkpoint: Mapping[str, Any] | None
    time_warning: Mapping[str, Any] | None
    workers: Mapping[str, Any] | None
    terminal: Mapping[str, Any] | None
    tethered: bool


class JobFilter(TypedDict, total=False):
    mine: bool
    owner: str | None
    pool: str | None
    queue: str | None
    node: str | None
    state: str | None
    q: str | None
    with_gpus: bool
    parts: bool
    was: Literal["waiting", "running", "started", "completed", "failed"] | None
    since: datetime | None
    until: datetime | None


class UserChanges(TypedDict, total=False):
    role: Role
    pools: Sequence[str] | None
    unix_account: str
    is_active: bool


class Page(Struct, Generic[T]):
    """`count` is of all that match, not only of these."""

    items: list[T]
    count: int

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)


class _KeywordFields(Struct, kw_only=True):
    account: str | None = None
    outside_id: str | None = None
    os: str = ""
    image: str | None = None


class JobRow(_KeywordFields):
    id: int
    url: str
    name: str
    owner: str
    pool: str
    pools: list[str] | None
    former_pools: list[str]
    queue: str | None
    project: str | None
    state: str
    counts: dict[str, int]
    pending_action: str | None
    task_count: int
    max_running: int | None
    nodes: int
    same: str
    resources: dict[str, int]
    cpus: int
    memory_mb: int | None
    gpus: int
    gpu_model: str
    gpu_memory_mb: int | None
    gpus_optional: bool
    time_limit_s: int | None
    retries: int
    rerunnable: bool
    priority: int
    deadline: datetime | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    summary: str | None
    why: str | None
    parked: int
    is_stranded: bool
    part_of: int | None
    start_after: datetime | None
    disk_mb: int | None
    exclusive: bool

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None and self.pending_action is None


class After(Struct):
    job: int
    when: str
    by_task: bool
    task: int | None


class Job(JobRow):
    command: list[str] | None
    script: str | None
    cwd: str | None
    cwd_fallback: bool | None
    env: dict[str, str] | None
    requirements: str | None
    rank: str | None
    attributes: dict[str, str] | None
    indices: str
    after: list[After]
    after_any: bool
    cancel_if_stranded: bool
    periodic_hold: str | None
    periodic_release: str | None
    periodic_remove: str | None
    notify: list[str] | None
    staging: dict[str, Any] | None


class NewJob(Job):
    warnings: list[str]


class Attempt(Struct):
    id: int
    number: int
    state: str
    node: str
    nodes: list[str]
    account: str
    cpus: int
    memory_mb: int
    slot: int | None
    gpu_uuids: list[str]
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    reason: str
    note: str
    cpu_s: float | None
    peak_memory_mb: int | None
    gpu_percent: float | None = None
    peak_gpu_memory_mb: int | None = None
    suspension: str = ""
    suspended_s: float = 0.0


class Task(Struct):
    index: int
    state: str
    exit_code: int | None
    node: str | None
    reason: str
    attempts: list[Attempt]


class Event(Struct):
    at: datetime
    text: str


class Reason(Struct):
    kind: str
    text: str
    lasting: bool
    nodes: list[str]
    slots: list[str]
    more_nodes: int = 0


class Suggestion(Struct):
    time_limit_s: int | None
    memory_mb: int | None
    job_ids: list[int]
    summary: str


class UsedAmount(Struct):
    name: str
    title: str
    used: float
    asked: float | None
    text: str


class JobUsage(Struct):
    task_count: int
    measures: list[UsedAmount]
    next_time: dict[str, int]
    options: str
    advice: list[str]


class Estimate(Struct):
    place: int | None
    line_length: int
    starts_at: datetime | None
    finishes_at: datetime | None
    predicted_run_s: float | None
    is_rough: bool
    deadline_warning: str


class Why(Struct):
    summary: str
    needs_action: bool
    advice: str
    node_count: int
    suited_nodes: list[str]
    suited_slots: list[str]
    reasons: list[Reason]


class Pool(Struct):
    name: str
    kind: str


class Visibility(Struct):
    restricted: bool
    users: list[str]
    projects: list[str]


class Concern(Struct):
    text: str
    url: str
    is_urgent: bool


class Split(Struct, frozen=True):
    in_use: int = 0
    reserved: int = 0
    idle: int = 0
    down: int = 0
    stopped: int = 0


class Overview(Struct):
    nodes: int
    nodes_online: int
    cpus: int
    allocated_cpus: int
    memory_mb: int
    allocated_memory_mb: int
    running_tasks: int
    queued_tasks: int
    held_tasks: int
    concerns: list[Concern]
    gpus: int = 0
    allocated_gpus: int = 0
    cpu_split: Split = Split()
    gpu_split: Split = Split()
    power_w: float | None = None
    power_budget_w: int | None = None


class Sample(Struct):
    at: datetime
    cpus: int
    allocated_cpus: int
    running_tasks: int
    queued_tasks: int


class Device(Struct):
    uuid: str
    model: str
    memory_mb: int
    capability: float | None = None
    simulated: bool = False


class CheckResult(Struct):
    name: str
    passed: bool
    text: str


class Node(Struct):
    name: str
    pool: str
    state: str
    online: bool
    draining: bool
    drain_reason: str
    cpus: int
    gpus: int
    memory_mb: int
    disk_mb: int
    allocated_cpus: int
    allocated_memory_mb: int
    cpu_percent: float | None
    memory_used_mb: int | None
    disk_free_mb: int | None
    shared_account: str
    admins_only: bool
    agent_version: str
    last_seen_at: datetime | None
    attributes: dict[str, str]
    allocated_gpus: int = 0
    labels: dict[str, str] = {}
    devices: list[Device] = []
    accepting: bool = False
    monitor_only: bool = False
    quarantined: bool = False
    quarantine_reason: str = ""
    moving_to: str | None = None
    retired_at: datetime | None = None
    gpus_sick: int = 0
    gpus_withheld: int = 0
    checks: list[CheckResult] = []
    failing_check: str = ""
    power_w: float | None = None
    idle_power_w: int | None = None
    busy_power_w: int | None = None
    agent_build: str = ""
    can_upgrade: bool = False
    can_benchmark: bool = False
    only_for: str = ""
    outside_name: str = ""
    outside_state: str = ""
    unavailable: str = ""
    scavenging_rule: str = ""
    owner_refusal: str = ""
    isolation: str = ""


class NodePage(Page[Node]):
    unknown: str = ""


class Slot(Struct):
    number: int
    is_fixed: bool
    cpus: int
    memory_mb: int
    gpu_uuids: list[str]
    attributes: dict[str, str]
    start: str
    reservations: list[str]
    reserved_cpus: int
    reserved_memory_mb: int
    booked_gpu_uuids: list[str]


class JoinToken(Struct):
    id: int
    pool: str
    node_name: str
    created_by: str
    expires_at: datetime
    readmits: bool = False


class NewJoinToken(Struct):
    id: int
    token: str
    join_line: str
    expires_at: datetime
    systemd: str = ""
    systemd_unit: str = ""
    cloud_init: str = ""
    powershell: str = ""


class JoinRequest(Struct):
    id: int
    node: str
    address: str
    created_at: datetime
    node_is_online: bool = False


class User(Struct):
    name: str
    role: str
    unix_account: str
    is_active: bool
    last_login: datetime | None
    pools: list[str] | None = None  # The only ones in which the role holds.


class NewUser(User, kw_only=True):
    password_link: str


class Token(Struct):
    id: int
    user: str
    label: str
    created_at: datetime
    last_used_at: datetime | None


class NewToken(Struct):
    id: int
    token: str


class Settings(Struct):
    map_by_same_name: bool


class Audit(Struct):
    at: datetime
    actor: str
    action: str
    kind: str
    target: str
    detail: str
