import time

from django.db import models
from django.db.models import Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from gridconsole.formats.attributes import overlaid
from gridconsole.protocol import Gpu
from gridconsole.scheduler import ads
from gridconsole.scheduler import model as scheduling


class Pool(models.Model):
    class Kind(models.TextChoices):
        NATIVE = "native"

    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.NATIVE)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name


class Lease(models.Model):
    """The right to be the pool's controller. Times here are the database's."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True)
    holder = models.CharField(max_length=200, blank=True)
    epoch = models.BigIntegerField(default=0)
    expires_at = models.DateTimeField(null=True)


class Intent(models.Model):
    """The pool's inbox: something that a service wants of the controller, which deletes it on applying it."""

    class Action(models.TextChoices):
        SUBMIT = "submit"
        CANCEL = "cancel"
        HOLD = "hold"
        RELEASE = "release"
        RETRY = "retry"
        EDIT = "edit"
        REREAD_NODE = "reread_node"
        REREAD_ROLES = "reread_roles"
        REREAD_POLICY = "reread_policy"  # And the bookings.
        REREAD_PROJECTS = "reread_projects"
        MOVE = "move"

    pool = models.ForeignKey(Pool, models.CASCADE)
    action = models.CharField(max_length=20, choices=Action)
    job_id = models.BigIntegerField(null=True, db_index=True)
    details = models.JSONField(default=dict)


class NodeQuerySet(models.QuerySet["Node"]):
    def with_allocation(self) -> "NodeQuerySet":
        return self.select_related("pool").annotate(
            allocated_cpus=Coalesce(Sum("claims__cpus"), 0),
            allocated_memory_mb=Coalesce(Sum("claims__memory_mb"), 0),
            allocated_gpus=Coalesce(Sum("claims__gpus"), 0),
        )

    def in_state(self, state: str) -> "NodeQuerySet":
        """Filters as `Node.state` reads. Needs `with_allocation`."""
        joined = Q(credential_digest__isnull=False)
        return self.filter(
            {
                Node.State.REVOKED: ~joined,
                Node.State.OFFLINE: joined & Q(online=False),
                Node.State.DRAINING: joined & Q(online=True, draining=True, allocated_cpus__gt=0),
                Node.State.DRAINED: joined & Q(online=True, draining=True, allocated_cpus=0),
                Node.State.ONLINE: joined & Q(online=True, draining=False),
            }[Node.State(state)]
        )


class Node(models.Model):
    class State(models.TextChoices):
        ONLINE = "online"
        DRAINING = "draining"
        DRAINED = "drained"
        OFFLINE = "offline"
        REVOKED = "revoked"

    # Written by services.
    name = models.CharField(max_length=100, unique=True)
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="nodes")
    credential_digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001  Null once revoked.
    joined_at = models.DateTimeField(default=timezone.now)
    draining = models.BooleanField(default=False)
    drain_reason = models.CharField(max_length=200, blank=True)
    is_console_host = models.BooleanField(default=False)
    open_to_all = models.BooleanField(default=False)
    labels = models.JSONField(default=dict)  # Attributes set in the console. They override the agent's.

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

    objects = NodeQuerySet.as_manager()

    # Filled in by `with_allocation`.
    allocated_cpus: int
    allocated_memory_mb: int
    allocated_gpus: int

    class Meta:
        ordering = ["name"]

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
        return self.online and not self.draining and not self.revoked

    @property
    def state(self) -> "Node.State":
        if self.revoked:
            return self.State.REVOKED
        if not self.online:
            return self.State.OFFLINE
        if self.draining:
            return self.State.DRAINING if self.allocated_cpus else self.State.DRAINED
        return self.State.ONLINE

    @property
    def attributes(self) -> dict[str, str]:
        """Under HTCondor's names, as expression text."""
        node = self.for_scheduler()
        return ads.as_text(ads.node_ad(node), node.attributes, time.time())

    def for_scheduler(self) -> scheduling.Node:
        """As if nothing were running on it."""
        return scheduling.Node(
            self.id,
            self.name,
            self.cpus,
            self.memory_mb,
            tuple(Gpu(**device) for device in self.devices),
            self.system,
            self.architecture,
            overlaid(self.agent_attributes, self.labels),
            self.utc_offset_s,
            self.load_average,
            self.disk_free_mb or 0,
            self.admins_only,
            self.online,
            self.accepting,
            self.kept_for_job_id,
            self.multi_node,
        )


class JoinToken(models.Model):
    """Admits any number of new nodes. One made for a name admits that node once, even if the name is taken."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="join_tokens")
    digest = models.CharField(max_length=64, unique=True)
    node_name = models.CharField(max_length=100, blank=True)
    for_console_host = models.BooleanField(default=False)
    created_by = models.CharField(max_length=120)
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
