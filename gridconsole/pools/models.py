import time
from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Case, F, Q, Sum, Value, When
from django.db.models.functions import Coalesce, Greatest, Now
from django.utils import timezone

from gridconsole import rows
from gridconsole.accounts.models import Project, User
from gridconsole.formats.attributes import overlaid
from gridconsole.pools.gpu_status import GpuStatus
from gridconsole.pools.outside import Ability, Outside, providers
from gridconsole.pools.scores import score_attributes
from gridconsole.protocol import Check, Gpu, Scores
from gridconsole.scheduler import ads
from gridconsole.scheduler import model as scheduling
from gridconsole.ui.refusals import Conflict


class Pool(models.Model):
    class Kind(models.TextChoices):
        NATIVE = "native"
        HTCONDOR = "htcondor", "HTCondor"
        SLURM = "slurm"

    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.NATIVE)
    created_at = models.DateTimeField(default=timezone.now)
    power_budget_w = models.IntegerField(null=True)
    benchmark_on_join = models.BooleanField(default=False)
    staff = models.ManyToManyField(User, related_name="role_pools")  # Those whose limited roles hold here.
    # It is then seen only by its viewers, its projects' members, and those whose roles cover it.
    is_restricted = models.BooleanField(default=False, db_default=False)
    viewers = models.ManyToManyField(User, related_name="+")
    viewer_projects = models.ManyToManyField(Project, related_name="+")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def bridged(cls) -> "models.QuerySet[Pool]":
        return cls.objects.exclude(kind=cls.Kind.NATIVE)

    @property
    def is_bridged(self) -> bool:
        return self.kind != self.Kind.NATIVE

    @cached_property
    def outside(self) -> Outside | None:
        """The scheduler that runs it, unless that is ours."""
        return providers[0](self) if self.is_bridged else None

    @cached_property
    def cannot(self) -> dict[str, str]:
        """By the name of each `Ability` that it lacks now, why."""
        reasons = {each.name: self.outside.why_not(each) for each in Ability} if self.outside else {}
        return {name: why for name, why in reasons.items() if why}

    def require(self, ability: Ability) -> None:
        if self.outside and (why := self.outside.why_not(ability)):
            raise Conflict(why)


class LeaseQuerySet(models.QuerySet["Lease"]):
    def held(self) -> "LeaseQuerySet":
        """Those whose pools have a controller now."""
        return self.filter(expires_at__gt=Now())

    def lock(self) -> None:
        """Before writing many nodes' rows, as a controller does, which rules out a deadlock on PostgreSQL."""
        list(self.order_by("pool").select_for_update())


class Lease(models.Model):
    """The right to be the pool's controller. Times here are the database's."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True)
    holder = models.CharField(max_length=200, blank=True)
    epoch = models.BigIntegerField(default=0)
    expires_at = models.DateTimeField(null=True)

    objects = LeaseQuerySet.as_manager()


class Intent(models.Model):
    """The pool's inbox: something that a service wants of the controller, which deletes it on applying it."""

    class Action(models.TextChoices):
        SUBMIT = "submit"
        CANCEL = "cancel"
        HOLD = "hold"
        RELEASE = "release"
        RETRY = "retry"
        EDIT = "edit"
        CANCEL_TASKS = "cancel_tasks"  # With `indices`.
        RESIZE = "resize"  # A job of workers, with `least` or `most`.
        REREAD_NODE = "reread_node"
        REREAD_ROLES = "reread_roles"
        REREAD_POLICY = "reread_policy"  # And the bookings.
        REREAD_PROJECTS = "reread_projects"
        MOVE = "move"
        REREAD_POOL = "reread_pool"
        REREAD_NODES = "reread_nodes"  # With `node_ids`.
        EVICT_NODES = "evict_nodes"  # With `node_ids`, and a sentence as `reason`.
        TAKE_OUT_GPU = "take_out_gpu"  # With `node_id`, `uuid`, and a sentence as `reason`.
        RETURN_GPU = "return_gpu"  # With `node_id` and `uuid`. One that is missing is forgotten.

    pool = models.ForeignKey(Pool, models.CASCADE)
    action = models.CharField(max_length=20, choices=Action)
    job_id = models.BigIntegerField(null=True, db_index=True)
    details = models.JSONField(default=dict)


class SetAside(models.Model):
    """A row that made the pool's controller raise, and which that now does without."""

    class Kind(models.TextChoices):
        JOB = "job"
        NODE = "node"
        INTENT = "intent"
        POLICY = "policy"  # With the bookings.

    pool = models.ForeignKey(Pool, models.CASCADE)
    kind = models.CharField(max_length=10, choices=Kind)
    row_id = models.BigIntegerField()
    subject = models.TextField()  # In words.
    job_id = models.BigIntegerField(null=True)
    error = models.TextField()  # The exception's class.
    at = models.DateTimeField(auto_now_add=True)


BENCHMARK_IS_PENDING = Q(benchmark_request__gt=F("benchmark_answered"))
_BENCHMARKING = Q(can_benchmark=True) & BENCHMARK_IS_PENDING


_FOR_SCHEDULER = (
    *("name", "cpus", "memory_mb", "whole_memory_mb", "devices", "system", "architecture", "containers"),
    *("scores", "agent_attributes", "labels", "utc_offset_s", "multi_node", "can_stage", "can_stream", "only_for"),
    *("load_average", "disk_free_mb", "scratch_used_mb", "keyboard_idle_s", "owner_load", "kept_for_job_id"),
    *("is_console_host", "shared_account", "open_to_all", "gpus_sick", "gpus_withheld", "credential_digest"),
    *("retired_at", "stopped", "starting", "online", "monitor_only", "quarantined", "failing_check", "moving_to"),
    *("can_benchmark", "benchmark_request", "benchmark_answered", "draining", "unavailable", "owner_refusal"),
)


class NodeQuerySet(models.QuerySet["Node"]):
    def for_scheduler(self) -> dict[int, scheduling.Node]:
        """By id, in order of name. GPUs' statuses are bulky, and matter only where one is withheld."""
        troubled = self.filter(Q(gpus_sick__gt=0) | Q(gpus_withheld__gt=0))
        found = {row.id: row for row in rows.only(self, *_FOR_SCHEDULER)}
        if any(row.gpus_sick or row.gpus_withheld for row in found.values()):
            found |= {row.id: row for row in rows.only(troubled, *_FOR_SCHEDULER, "gpu_status")}
        return {row.id: row.for_scheduler() for row in sorted(found.values(), key=lambda row: row.name)}

    def with_allocation(self) -> "NodeQuerySet":
        return self.select_related("pool").annotate(
            allocated_cpus=Greatest(Coalesce(Sum("claims__cpus"), 0), "outside_cpus"),
            allocated_memory_mb=Greatest(Coalesce(Sum("claims__memory_mb"), 0), "outside_memory_mb"),
            allocated_gpus=Greatest(Coalesce(Sum("claims__gpus"), 0), "outside_gpus"),
        )

    def with_state(self) -> "NodeQuerySet":
        """Adds `standing`, which is `Node.state` for filtering and sorting. Needs `with_allocation`."""
        state = Node.State
        conditions = {
            state.RETIRED: Q(retired_at__isnull=False),
            state.REVOKED: Q(credential_digest=None),
            state.STARTING: Q(stopped=True, starting=True),
            state.STOPPED: Q(stopped=True, online=False),
            state.OFFLINE: Q(online=False),
            state.MONITORING: Q(monitor_only=True),
            state.STOPPING: Q(stopped=True),
            state.QUARANTINED: Q(quarantined=True),
            state.UNHEALTHY: ~Q(failing_check=""),
            state.MOVING: Q(moving_to__isnull=False),
            state.BENCHMARKING: _BENCHMARKING,
            state.DRAINING: Q(draining=True, allocated_cpus__gt=0),
            state.DRAINED: Q(draining=True),
            state.UNAVAILABLE: ~Q(unavailable=""),
            state.RECLAIMED: ~Q(owner_refusal=""),
        }
        cases = (When(condition, then=Value(name.value)) for name, condition in conditions.items())
        return self.annotate(standing=Case(*cases, default=Value(state.ONLINE.value)))

    def in_state(self, state: str) -> "NodeQuerySet":
        return self.with_state().filter(Q(standing=Node.State(state).value))

    def accepting(self) -> "NodeQuerySet":
        """Filters as `Node.accepting` reads."""
        held_back = Q(monitor_only=True) | Q(stopped=True) | Q(quarantined=True) | Q(draining=True) | _BENCHMARKING
        fit = self.filter(credential_digest__isnull=False, online=True, failing_check="", moving_to=None)
        return fit.filter(unavailable="", owner_refusal="").exclude(held_back)


class Node(models.Model):
    class State(models.TextChoices):
        ONLINE = "online"
        DRAINING = "draining"
        DRAINED = "drained"
        UNAVAILABLE = "unavailable"
        RECLAIMED = "reclaimed"
        BENCHMARKING = "benchmarking"
        MOVING = "moving"
        UNHEALTHY = "unhealthy"
        QUARANTINED = "quarantined"
        MONITORING = "monitoring"
        STARTING = "starting"
        STOPPING = "stopping"
        STOPPED = "stopped"
        OFFLINE = "offline"
        REVOKED = "revoked"
        RETIRED = "retired"

    # Written by services. The controller finishes a move, and may drain a node or ask it for a benchmark.
    name = models.CharField(max_length=100, unique=True)
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="nodes")
    credential_digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001  Null once revoked.
    joined_at = models.DateTimeField(default=timezone.now)
    joined_through = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="+")  # Its token's pool.
    draining = models.BooleanField(default=False)
    drain_reason = models.CharField(max_length=200, blank=True)
    is_console_host = models.BooleanField(default=False)
    open_to_all = models.BooleanField(default=False)
    labels = models.JSONField(default=dict)  # Attributes set in the console. They override the agent's.
    retired_at = models.DateTimeField(null=True)  # It is then revoked too.
    stopped = models.BooleanField(default=False)  # For being idle: it takes no work, and is expected to be offline.
    starting = models.BooleanField(default=False)  # It stays `stopped` too, until it has come up.
    is_elastic = models.BooleanField(default=False)
    benchmark_request = models.BigIntegerField(default=0)  # While it is ahead of the answer, the node takes no work.
    idle_power_w = models.IntegerField(null=True)  # Declared, and then used in place of what is measured.
    busy_power_w = models.IntegerField(null=True)

    only_for = models.CharField(max_length=100, blank=True)  # The one user whose jobs it takes.

    # In a bridged pool, these and its size and state are as its scheduler lists them. An agent there only monitors.
    outside_name = models.CharField(max_length=200, blank=True)
    outside_host = models.CharField(max_length=200, blank=True)
    outside_state = models.CharField(max_length=100, blank=True)
    unavailable = models.CharField(max_length=200, blank=True)  # It completes "It is ...".
    outside_cpus = models.IntegerField(default=0)  # In use, perhaps by jobs that no queue shows.
    outside_memory_mb = models.IntegerField(default=0)
    outside_gpus = models.IntegerField(default=0)

    # Set by one of them and cleared by the other.
    moving_to = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="+")  # Once its tasks have ended.
    quarantined = models.BooleanField(default=False)
    quarantine_reason = models.TextField(blank=True)

    # Written by the controller, from what the agent reports.
    online = models.BooleanField(default=False)
    last_seen_at = models.DateTimeField(null=True)
    incarnation = models.TextField(blank=True)
    cpus = models.IntegerField(default=0)
    memory_mb = models.IntegerField(default=0)
    disk_mb = models.BigIntegerField(default=0)
    system = models.TextField(blank=True)
    architecture = models.TextField(blank=True)
    agent_version = models.TextField(blank=True)
    shared_account = models.TextField(blank=True)
    cpu_percent = models.FloatField(null=True)
    memory_used_mb = models.IntegerField(null=True)
    disk_free_mb = models.BigIntegerField(null=True)
    load_average = models.FloatField(default=0)
    gpus = models.IntegerField(default=0)
    devices = models.JSONField(default=list)  # Each a `protocol.Gpu`.
    agent_attributes = models.JSONField(default=dict)
    utc_offset_s = models.IntegerField(default=0)
    multi_node = models.BooleanField(default=False)
    kept_for_job_id = models.BigIntegerField(null=True)  # A wide job for which smaller ones are being kept off.
    epoch_offset = models.BigIntegerField(default=0)  # Keeps the epochs of its orders rising from pool to pool.
    cpu_model = models.TextField(blank=True)
    monitor_only = models.BooleanField(default=False)
    can_benchmark = models.BooleanField(default=False)
    can_upgrade = models.BooleanField(default=False)
    agent_build = models.TextField(blank=True)
    failed_upgrade = models.BigIntegerField(default=0)
    upgrade_note = models.TextField(blank=True)
    can_stage = models.BooleanField(default=False)
    can_stream = models.BooleanField(default=False)
    can_scavenge = models.BooleanField(default=False)
    only_if_scavenged = models.BooleanField(default=False)  # Its agent was started only to monitor.
    whole_memory_mb = models.IntegerField(default=0)  # If `memory_mb` leaves out what its owner is using.
    scavenging_rule = models.TextField(blank=True)
    owner_refusal = models.TextField(blank=True)  # Why nothing starts under that rule now. It follows "because".
    keyboard_idle_s = models.IntegerField(null=True)
    owner_load = models.FloatField(null=True)
    containers = models.TextField(blank=True)  # The programs that it runs images with, separated by commas.
    isolation = models.TextField(blank=True)
    scratch_used_mb = models.BigIntegerField(default=0)
    cached = models.TextField(blank=True)  # Each a `protocol.cache_key`, separated by commas.
    busy_at = models.DateTimeField(null=True)  # When it last held a claim, to within a heartbeat.
    gpu_status = models.JSONField(default=list)  # Each a `GpuStatus`: its devices in order, then any that are missing.
    gpus_sick = models.IntegerField(default=0)  # With those that are missing.
    gpus_withheld = models.IntegerField(default=0)  # Of `gpus`: sick or used outside the grid, and not allocated.
    checks = models.JSONField(default=list)  # Each a `protocol.Check`.
    failing_check = models.TextField(blank=True)  # The first, as "name: text".
    cpu_power_w = models.FloatField(null=True)
    power_w = models.FloatField(null=True)  # As declared, else as measured. It means nothing while offline.
    scores = models.JSONField(null=True)  # A `protocol.Scores`.
    benchmark_answered = models.BigIntegerField(default=0)

    objects = NodeQuerySet.as_manager()

    # Filled in by `with_allocation`.
    allocated_cpus: int
    allocated_memory_mb: int
    allocated_gpus: int

    class Meta:
        ordering = ["name"]
        indexes = [models.Index(fields=["pool", "outside_name"], name="nodes_by_outside_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def revoked(self) -> bool:
        return self.credential_digest is None

    @property
    def runs_jobs_as_console(self) -> bool:
        return self.is_console_host and bool(self.shared_account)

    @property
    def admins_only(self) -> bool:
        return self.runs_jobs_as_console and not self.open_to_all

    @property
    def accepting(self) -> bool:
        return self._idle_state is self.State.ONLINE

    @property
    def state(self) -> "Node.State":
        state = self._idle_state
        return self.State.DRAINING if state is self.State.DRAINED and self.allocated_cpus else state

    @property
    def _idle_state(self) -> "Node.State":
        """The states are named by text, since a large pool asks this of every node and an enum is slow to hash."""
        conditions = {
            "retired": self.retired_at is not None,
            "revoked": self.revoked,
            "starting": self.stopped and self.starting,
            "stopped": self.stopped and not self.online,
            "offline": not self.online,
            "monitoring": self.monitor_only,
            "stopping": self.stopped,
            "quarantined": self.quarantined,
            "unhealthy": bool(self.failing_check),
            "moving": self.moving_to_id is not None,
            "benchmarking": self.can_benchmark and self.benchmark_request > self.benchmark_answered,
            "drained": self.draining,
            "unavailable": bool(self.unavailable),
            "reclaimed": bool(self.owner_refusal),
        }
        if not any(conditions.values()):
            return self.State.ONLINE
        return self.State(next(state for state, holds in conditions.items() if holds))

    @cached_property
    def gpu_statuses(self) -> list[GpuStatus]:
        return msgspec.convert(self.gpu_status, list[GpuStatus]) or [GpuStatus(Gpu(**each)) for each in self.devices]

    @property
    def runtimes(self) -> tuple[str, ...]:
        return tuple(filter(None, self.containers.split(",")))

    @property
    def check_results(self) -> list[Check]:
        return msgspec.convert(self.checks, list[Check])

    @property
    def last_scores(self) -> Scores | None:
        return msgspec.convert(self.scores, Scores) if self.scores else None

    @property
    def attributes(self) -> dict[str, str]:
        """Under HTCondor's names, as expression text."""
        node = self.for_scheduler()
        return ads.as_text(ads.node_ad(node), node.attributes, time.time())

    def for_scheduler(self) -> scheduling.Node:
        """As if nothing were running on it."""
        has_withheld = self.gpus_sick or self.gpus_withheld  # Otherwise there is no need to read its GPUs' statuses.
        state = self._idle_state
        return scheduling.Node(
            self.id,
            self.name,
            self.cpus,
            self.memory_mb,
            tuple(Gpu(**device) for device in self.devices),
            self.system,
            self.architecture,
            overlaid(score_attributes(self.last_scores) | self.agent_attributes, self.labels),
            self.utc_offset_s,
            self.load_average,
            self.disk_free_mb or 0,
            self.admins_only,
            self.online,
            state is self.State.ONLINE,
            self.kept_for_job_id,
            self.multi_node,
            frozenset(each.gpu.uuid for each in self.gpu_statuses if each.is_withheld) if has_withheld else frozenset(),
            _PAUSES.get(state, ""),
            can_stage=self.can_stage,
            can_stream=self.can_stream,
            scratch_used_mb=self.scratch_used_mb,
            only_for=self.only_for,
            containers=self.runtimes,
            keyboard_idle_s=self.keyboard_idle_s,
            owner_load=self.owner_load,
            whole_memory_mb=self.whole_memory_mb,
        )


_PAUSES = {
    Node.State.STARTING: scheduling.STOPPED,
    Node.State.STOPPED: scheduling.STOPPED,
    Node.State.STOPPING: scheduling.STOPPED,
    Node.State.BENCHMARKING: scheduling.BENCHMARKING,
    Node.State.RECLAIMED: scheduling.RECLAIMED,
    Node.State.MONITORING: "only being monitored",
    Node.State.QUARANTINED: "quarantined",
    Node.State.UNHEALTHY: "failing a health check",
    Node.State.UNAVAILABLE: "unavailable",
    Node.State.MOVING: "leaving for another pool",
}


class JoinToken(models.Model):
    """Admits any number of new nodes. One made for a name admits that node once, even if the name is taken."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="join_tokens")
    digest = models.CharField(max_length=64, unique=True)
    node_name = models.CharField(max_length=100, blank=True)
    for_console_host = models.BooleanField(default=False)
    readmits = models.BooleanField(default=False)  # It lets a wiped machine take back its name without asking.
    created_by = models.CharField(max_length=120)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]


class JoinRequest(models.Model):
    """A machine that wants an existing node's name, waiting for an operator."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="join_requests")
    credential_digest = models.CharField(max_length=64, unique=True)
    address = models.CharField(max_length=100)
    denied = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
