"""Services create a job and its first range. From then on only the pool's controller, or its mirror, writes here."""

import shlex
from functools import cached_property
from typing import Any

import msgspec
from django.conf import settings
from django.db import models
from django.db.models import Case, F, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce, NullIf
from django.utils import timezone

from gridconsole import protocol
from gridconsole.accounts.models import Project, User
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.text import one_line
from gridconsole.pools.models import Intent, Node, Pool
from gridconsole.scheduler import model as scheduling
from gridconsole.storage.models import Blob
from gridconsole.stream_protocol import MAX_WORKERS

_SUMMARY_LENGTH = 200
_IDS_PER_BLOCK = 100_000
# For the sums of tasks that wait for room, and of those that wait for a release, another job or a time.
IN_LINE = Case(When(state="held", then=0), default=F("queued") - F("parked"))
SET_ASIDE = F("queued") - IN_LINE
_LARGE = ("command", "script", "env", "cwd", "staging", "indices")
_UNASKED = (Intent.Action.SUBMIT, Intent.Action.RESIZE)  # Nobody is waiting to see these applied.
# All that is read of each unfinished job in order to add them up, which then takes a fifth of the time.
_TALLIED = ["pool", "queue", "owner", "account", "state", "running", "queued", "parked", "started_at", "finished_at"]
# Its second half is always true. It keeps SQLite from choosing that index for a query that needs more columns.
_TO_TALLY = Q(finished_at__isnull=True, running__gte=0)
ROAMING = Q(pools__isnull=False) | Q(moved_at__isnull=False)


class TaskState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class JobQuerySet(models.QuerySet["Job"]):
    def for_display(self) -> "JobQuerySet":
        pending = Intent.objects.filter(job_id=OuterRef("id")).exclude(action__in=_UNASKED).order_by("-id")
        action = Coalesce(Subquery(pending.values("action")[:1]), NullIf("outside_action", Value("")))
        return self.select_related("owner", "pool").annotate(pending_action=action)

    def to_tally(self) -> "JobQuerySet":
        """The unfinished ones, for a query that reads only `_TALLIED`."""
        return self.filter(_TO_TALLY)

    def as_rows(self) -> "JobQuerySet":
        return self.for_display().select_related("project").defer(*_LARGE)

    def for_matching(self) -> "JobQuerySet":
        return self.select_related("owner", "project").defer(*_LARGE)


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        HELD = "held"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Serves(models.TextChoices):
        WORKERS = "workers"
        TERMINAL = "terminal"

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="jobs")
    owner = models.ForeignKey(User, models.PROTECT, null=True, related_name="jobs")  # Only a bridged job may have none.
    name = models.CharField(max_length=200, blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    queued = models.IntegerField(default=0)
    running = models.IntegerField(default=0)
    completed = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    cancelled = models.IntegerField(default=0)
    parked = models.IntegerField(default=0)  # Of the queued tasks, those that wait for something other than room.
    is_stranded = models.BooleanField(default=False)  # As things stand, what some tasks wait for will never happen.
    is_held = models.BooleanField(null=True)  # As a whole. Its state is also held if `periodic_hold` has every task.
    needs_notice = models.BooleanField(default=False)  # Set as it finishes, and cleared once its owner is told.
    submitted_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    task_count = models.IntegerField(default=1)
    max_running = models.IntegerField(null=True)
    cpus = models.IntegerField(default=1)
    memory_mb = models.IntegerField(null=True)
    gpus = models.IntegerField(default=0)
    gpus_optional = models.BooleanField(default=False)
    gpu_model = models.CharField(max_length=200, blank=True)
    gpu_memory_mb = models.IntegerField(null=True)
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="jobs")
    time_limit_s = models.IntegerField(null=True)
    retries = models.IntegerField(default=0)
    rerunnable = models.BooleanField(default=True)
    priority = models.IntegerField(default=0)
    queue = models.CharField(max_length=100, blank=True)
    nodes = models.IntegerField(default=1)
    same = models.CharField(max_length=200, blank=True)  # An attribute that all of a task's nodes must agree in.
    resources = models.JSONField(default=dict)  # Counted ones, for each task, by name in lower case.
    deadline = models.DateTimeField(null=True)
    pools = models.JSONField(null=True)  # The names of those that it may run in, if it gave a list.
    former_pools = models.JSONField(default=list)  # The names of those that it has moved from, in order.
    moved_at = models.DateTimeField(null=True)
    disk_mb = models.IntegerField(null=True)
    exclusive = models.BooleanField(default=False)
    os = models.CharField(max_length=10, blank=True)
    image = models.TextField(blank=True)
    start_after = models.DateTimeField(null=True)
    after_any = models.BooleanField(default=False)
    cancel_if_stranded = models.BooleanField(default=False)
    part_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="parts")
    notify = models.JSONField(null=True)  # The final states that are worth a mail. Null: as its owner has set.
    is_staged = models.BooleanField(default=False)  # These three say what the controller needs to know of `staging`.
    checkpoints = models.BooleanField(default=False)
    cache_keys = models.CharField(max_length=200, blank=True)
    serves = models.CharField(max_length=10, choices=Serves, blank=True)  # Likewise.
    tethered = models.BooleanField(default=False)  # It is cancelled once its caller has gone.
    avoids = models.JSONField(default=list)  # The names of nodes that the controller keeps it off for now.
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    # In a bridged pool. `outside_id` is empty until the scheduler has given one.
    account = models.CharField(max_length=100, blank=True)
    outside_source = models.CharField(max_length=200, blank=True)
    outside_id = models.CharField(max_length=100, blank=True)
    outside_action = models.CharField(max_length=20, blank=True)  # What has been asked of it, and not yet answered.
    is_imported = models.BooleanField(default=False)  # It was submitted there, and not here.
    diagnosis = models.CharField(max_length=100, blank=True)  # The key of why it waits.

    # Only those who may inspect the job see these. The large ones come last, where reading a row can stop short.
    summary = models.CharField(max_length=_SUMMARY_LENGTH, blank=True)
    cwd_fallback = models.BooleanField(default=False)
    umask = models.SmallIntegerField(null=True)
    requirements = models.TextField(blank=True)
    rank = models.TextField(blank=True)
    attributes = models.JSONField(default=dict)
    periodic_hold = models.TextField(blank=True)
    periodic_release = models.TextField(blank=True)
    periodic_remove = models.TextField(blank=True)
    indices = models.TextField(blank=True)  # Empty if they count from 0.
    cwd = models.TextField(blank=True)
    command = models.JSONField(default=list)
    script = models.TextField(blank=True)
    env = models.JSONField(default=dict)
    staging = models.JSONField(default=dict)  # A `protocol.Staging`.

    objects = JobQuerySet.as_manager()

    pending_action: str | None = None  # Filled in by `for_display`.

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["pool"], condition=Q(finished_at__isnull=True), name="unfinished_jobs"),
            models.Index(fields=_TALLIED, condition=_TO_TALLY, name="unfinished_tallies"),
            models.Index(fields=["pool", "finished_at"], condition=Q(state="failed"), name="failed_jobs"),
            models.Index(fields=["finished_at"], condition=Q(finished_at__isnull=False), name="finished_jobs"),
            models.Index(
                fields=["owner", "pool"], condition=Q(finished_at__isnull=True, queue__gt=""), name="jobs_in_queues"
            ),
            models.Index(fields=["pool"], condition=Q(finished_at__isnull=True) & ROAMING, name="roaming_jobs"),
            models.Index(fields=["id"], condition=Q(needs_notice=True), name="jobs_to_announce"),
            models.Index(fields=["id"], condition=Q(tethered=True, finished_at__isnull=True), name="tethered_jobs"),
            models.Index(
                fields=["outside_id", "pool", "outside_source"], condition=Q(outside_id__gt=""), name="outside_jobs"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"], condition=Q(idempotency_key__gt=""), name="one_job_per_key"
            )
        ]

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/jobs/{self.id}"

    def env_for(self, viewer: User) -> dict[str, str]:
        """With a pilot's token, an operator of its pool could join another pool, and be sent its owner's jobs."""
        return {
            name: text for name, text in self.env.items() if name != "GRID_JOIN_TOKEN" or viewer.id == self.owner_id
        }

    @property
    def submitter(self) -> User:
        """Of a job that was submitted here."""
        assert self.owner
        return self.owner

    @property
    def owner_name(self) -> str:
        return self.owner.username if self.owner else self.account

    @property
    def first_pool(self) -> str:
        return str(self.former_pools[0]) if self.former_pools else self.pool.name

    @property
    def counts(self) -> dict[str, int]:
        return {state: getattr(self, state) for state in TaskState.values}

    @cached_property
    def runs(self) -> list[range]:
        """Its tasks' indices."""
        return parse_indices(self.indices) if self.indices else [range(self.task_count)]

    @cached_property
    def staged(self) -> protocol.Staging:
        return msgspec.convert(self.staging, protocol.Staging)

    def variant_of(self, index: int) -> dict[str, Any]:
        """How that task differs from the job."""
        group = self.groups.filter(first__lte=index).order_by("-first").first() if self.staged.has_groups else None
        return group.variant if group else {}

    def suspensions(self) -> list[tuple[str, int]]:
        """Why tasks are suspended now, with how many."""
        paused = self.attempts.filter(state=Attempt.State.RUNNING).exclude(suspension="").values_list("suspension")
        return list(paused.annotate(tasks=models.Count("id")).order_by("-tasks")[:5]) if self.running else []

    @property
    def most_workers(self) -> int:
        return min(self.max_running or MAX_WORKERS, MAX_WORKERS) if self.serves == self.Serves.WORKERS else 0

    @property
    def tasks_in_a_copy(self) -> int:
        """Each worker that it has ever had is a task, which may be more than it could ask for."""
        return min(self.task_count, self.most_workers or self.task_count)

    @property
    def as_typed(self) -> str:
        return self.script or shlex.join(self.command)

    @property
    def run_s(self) -> float | None:
        return ((self.finished_at or timezone.now()) - self.started_at).total_seconds() if self.started_at else None


def summarise(command: list[str], script: str) -> str:
    lines = [line for line in script.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    return one_line("; ".join(lines[:20]) or shlex.join(command[:100]))[:_SUMMARY_LENGTH]


class TaskRangeQuerySet(models.QuerySet["TaskRange"]):
    def in_line(self) -> "TaskRangeQuerySet":
        return self.filter(standing=TaskRange.Standing.READY)


class TaskRange(models.Model):
    """Tasks `first` to `stop - 1`, which have no current attempt, or one that is being ended to hold or cancel them."""

    class Standing(models.IntegerChoices):
        READY = 0
        BLOCKED = 1  # By a dependency, or by `start_after`.
        HELD = 2
        CANCELLED = 3  # On their own. Cancelling a whole job leaves its ranges as they are.
        FAILED = 4  # These two are for a bridged job's tasks that ended with no run on record.
        COMPLETED = 5

    job = models.ForeignKey(Job, models.CASCADE, related_name="ranges", db_index=False)
    first = models.IntegerField()
    stop = models.IntegerField()
    attempts = models.IntegerField(default=0)
    failures = models.IntegerField(default=0)
    losses = models.IntegerField(default=0)
    standing = models.SmallIntegerField(choices=Standing, db_default=0)
    reason = models.TextField(blank=True, db_default="")  # Why they are held or cancelled.

    objects = TaskRangeQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "stop"], name="one_range_per_stop")]


class TaskGroup(models.Model):
    """How the tasks from index `first`, up to the next group's, differ from their job."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="groups", db_index=False)
    first = models.IntegerField()
    variant = models.JSONField()  # A `protocol.Variant`.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "first"], name="one_group_per_first")]


class JobBlob(models.Model):
    """An input or a package that the job's nodes may fetch."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="blobs", db_index=False)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "blob"], name="one_use_per_blob")]


class Checkpoint(models.Model):
    """A task's latest: a tar archive of its checkpoint files, which its next attempt starts from."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="saved_checkpoints", db_index=False)
    task_index = models.IntegerField()
    attempt_number = models.IntegerField()
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    saved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "task_index"], name="one_checkpoint_per_task")]


class Dependency(models.Model):
    """`job` waits for `upstream`, which is always the older, so there can be no cycle."""

    class Condition(models.TextChoices):
        SUCCEEDED = "succeeded"
        FAILED = "failed"  # Or was cancelled.
        ENDED = "ended"
        STARTED = "started"

    job = models.ForeignKey(Job, models.CASCADE, related_name="dependencies")
    upstream = models.ForeignKey(Job, models.PROTECT, related_name="dependents")
    when = models.CharField(max_length=10, choices=Condition)
    by_task = models.BooleanField(default=False)
    task = models.IntegerField(null=True)


class IdBlock(models.Model):
    """Each row reserves a block of ids for claims and attempts, so a controller can number them before writing."""

    @classmethod
    def reserve(cls) -> range:
        block = cls.objects.create().id
        return range(block * _IDS_PER_BLOCK, (block + 1) * _IDS_PER_BLOCK)


class Claim(models.Model):
    """Resources held on a node for one job. The row lasts only as long as they are held."""

    id = models.BigIntegerField(primary_key=True)
    job = models.ForeignKey(Job, models.CASCADE, related_name="claims")
    node = models.ForeignKey(Node, models.PROTECT, related_name="claims")
    cpus = models.IntegerField()
    memory_mb = models.IntegerField()
    since = models.DateTimeField()
    slot = models.IntegerField(default=0)  # The number of a fixed slot, or 0 on a node that is carved up on demand.
    gpus = models.IntegerField(default=0)
    gpu_uuids = models.TextField(blank=True)  # Separated by commas.
    borrowed = models.BooleanField(default=False)  # It began on capacity that a reservation lends.
    borrowed_gpus = models.BooleanField(default=False)
    # For a task on several nodes: the claim that runs its command, and this one's place in the host file.
    lead_id = models.BigIntegerField(null=True)
    position = models.IntegerField(db_default=0)
    eviction = models.TextField(blank=True)  # Why it is being ended, if it is.

    def for_scheduler(self, job: scheduling.Job, node: scheduling.Node) -> scheduling.Claim:
        """As if it were not being evicted."""
        held = self.cpus, self.memory_mb, self.since.timestamp(), tuple(filter(None, self.gpu_uuids.split(",")))
        return scheduling.Claim(job, node, *held, self.slot, self.borrowed, self.borrowed_gpus)


class Attempt(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"  # Sent to its node, and not yet known to have started.
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"
        LOST = "lost"
        EVICTED = "evicted"

    id = models.BigIntegerField(primary_key=True)
    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts", db_index=False)
    task_index = models.IntegerField()
    number = models.IntegerField()
    earlier_failures = models.IntegerField(default=0)
    earlier_losses = models.IntegerField(default=0)
    # Whether its state is the task's. It stops being so when the task goes back to waiting.
    current = models.BooleanField(db_default=True)
    state = models.CharField(max_length=10, choices=State, db_default=State.QUEUED.value)
    node = models.ForeignKey(Node, models.PROTECT, related_name="attempts", db_index=False)
    claim_id = models.BigIntegerField(null=True)  # Null once it has ended.
    cpus = models.IntegerField()
    memory_mb = models.IntegerField()
    slot = models.IntegerField(db_default=0)
    gpu_uuids = models.TextField(blank=True, db_default="")
    node_names = models.TextField(blank=True, db_default="")  # If it had several: all, with commas, `node` first.
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    exit_code = models.IntegerField(null=True)
    cpu_s = models.FloatField(null=True)
    peak_memory_mb = models.IntegerField(null=True)
    gpu_percent = models.FloatField(null=True)
    peak_gpu_memory_mb = models.IntegerField(null=True)
    suspended_s = models.FloatField(db_default=0)  # In all, once it has ended.
    suspension = models.TextField(blank=True, db_default="")  # Why it is suspended, while it is.
    account = models.TextField(blank=True, db_default="")
    reason = models.TextField(blank=True, db_default="")
    note = models.TextField(blank=True, db_default="")
    # Each stream's length, and its last bytes. What comes before those is in chunks.
    stdout_size = models.IntegerField(db_default=0)
    stderr_size = models.IntegerField(db_default=0)
    output_paths = models.JSONField(null=True)  # Of a bridged job's two files, percent-encoded.
    stdout = models.BinaryField(null=True)
    stderr = models.BinaryField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["claim_id"], condition=Q(claim_id__isnull=False), name="live_attempts"),
            models.Index(fields=["job", "state", "task_index"], name="tasks_by_state"),
            models.Index(fields=["node", "id"], name="attempts_by_node"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["job", "task_index", "number"], name="attempts_are_numbered"),
            models.UniqueConstraint(
                fields=["job", "task_index"], condition=Q(current=True), name="one_result_per_task"
            ),
        ]

    @property
    def shown_state(self) -> str:
        return "suspended" if self.suspension else self.state

    @property
    def nodes(self) -> list[str]:
        return self.node_names.split(",") if self.node_names else [self.node.name]

    @property
    def run_s(self) -> float | None:
        return ((self.ended_at or timezone.now()) - self.started_at).total_seconds() if self.started_at else None


class OutputChunk(models.Model):
    """Bytes `offset` to `offset + size - 1` of a stream, in an immutable stored file."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="chunks", db_index=False)
    stream = models.CharField(max_length=6)
    offset = models.IntegerField()
    size = models.IntegerField()
    path = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "stream", "offset"], name="one_chunk_per_offset")]
