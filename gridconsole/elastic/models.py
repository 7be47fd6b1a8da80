from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Job
from gridconsole.pools.join_inputs import SCALER
from gridconsole.pools.models import Node, Pool

ACTOR = SCALER  # In the audit trail.
MAX_MEMBERS = 5000


class Group(models.Model):
    """Nodes of a pool that one provisioner starts and stops."""

    # Written by services.
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="elastic_groups")
    name = models.CharField(max_length=100)
    provisioner = models.CharField(max_length=100)
    least = models.IntegerField()
    most = models.IntegerField(null=True)
    idle_s = models.IntegerField()
    cooldown_s = models.IntegerField()
    paused = models.BooleanField(default=False)
    removing = models.BooleanField(default=False)  # It goes with its last member.

    # What a node that has never joined is taken to be.
    cpus = models.IntegerField(null=True)
    memory_mb = models.IntegerField(null=True)
    gpus = models.IntegerField(default=0)
    gpu_model = models.CharField(max_length=200, blank=True)
    gpu_memory_mb = models.IntegerField(null=True)
    gpu_capability = models.FloatField(null=True)
    disk_mb = models.BigIntegerField(null=True)
    architecture = models.CharField(max_length=100)
    labels = models.JSONField(default=dict)  # Every member is given these.

    # Raised by every change to it or its members. A round of the scaler commits only if none came between.
    version = models.BigIntegerField(default=0)

    # Written by the scaler.
    scaled_at = models.DateTimeField(null=True)
    failed_rounds = models.IntegerField(default=0)  # In a row, of starts.
    failed_at = models.DateTimeField(null=True)
    retry_at = models.DateTimeField(null=True)
    decision = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)
    holdback = models.TextField(blank=True)  # Why it starts fewer nodes than waiting work needs, as a clause.

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="one_elastic_group_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def ceiling(self) -> int:
        return MAX_MEMBERS if self.most is None else self.most

    def cools_until(self, now: datetime) -> datetime | None:
        until = self.scaled_at and self.scaled_at + timedelta(seconds=self.cooldown_s)
        return until if until and until > now else None

    def is_backing_off(self, now: datetime) -> bool:
        return self.retry_at is not None and self.retry_at > now


class Run(models.Model):
    """One run of a provisioner's command, from the decision to make it."""

    class Kind(models.TextChoices):
        START = "start"
        STOP = "stop"

    group = models.ForeignKey(Group, models.CASCADE, related_name="runs")
    node_name = models.CharField(max_length=100)
    kind = models.CharField(max_length=5, choices=Kind)
    provisioner = models.CharField(max_length=100)
    reason = models.TextField()
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")  # Whose work a start is for.
    decided_at = models.DateTimeField(default=timezone.now)
    began_at = models.DateTimeField(null=True)  # Whoever sets it runs the command.
    due_at = models.DateTimeField(null=True)  # If it has not ended by then, whoever ran it is gone.
    ended_at = models.DateTimeField(null=True)
    is_lost = models.BooleanField(default=False)  # Nobody knows how it ended.
    failure = models.TextField(blank=True)
    output = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["provisioner"], condition=Q(ended_at=None), name="unfinished_elastic_runs")]
        constraints = [
            models.UniqueConstraint(fields=["node_name"], condition=Q(ended_at=None), name="one_command_per_node")
        ]

    @property
    def state(self) -> str:
        if self.ended_at is None:
            return "running" if self.began_at else "queued"
        return "failed" if self.failure else "lost" if self.is_lost else "completed"

    @property
    def run_s(self) -> float | None:
        return ((self.ended_at or timezone.now()) - self.began_at).total_seconds() if self.began_at else None


class Member(models.Model):
    """A node of a group. Its node is marked `stopped`, and so takes no work, in every phase but `up`."""

    class Phase(models.TextChoices):
        OFF = "off"
        STARTING = "starting"
        UP = "up"
        LEAVING = "leaving"  # Until the controller knows, and it holds no claim.
        STOPPING = "stopping"

    node = models.OneToOneField(Node, models.CASCADE, primary_key=True, related_name="elastic_member")
    group = models.ForeignKey(Group, models.CASCADE, related_name="members")
    was_made = models.BooleanField(default=False)  # By the group, which then retires it on letting it go.
    released = models.BooleanField(default=False)  # It is no longer in the group's range.

    phase = models.CharField(max_length=10, choices=Phase)
    since = models.DateTimeField(default=timezone.now)
    reason = models.TextField(blank=True)
    must_go = models.BooleanField(default=False)  # It is leaving for a reason that work on it does not undo.
    started_with = models.CharField(max_length=100, blank=True)  # The provisioner that is to stop it too.
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="members")
    pilot = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")  # The job that its agent runs as.
    silent_since = models.DateTimeField(null=True)
    idle_power_w = models.FloatField(null=True)  # What it drew before it was last stopped.

    start_failures = models.IntegerField(default=0)  # In a row.
    start_trouble = models.TextField(blank=True)
    start_again_at = models.DateTimeField(null=True)
    stop_failures = models.IntegerField(default=0)
    stop_trouble = models.TextField(blank=True)
    stop_again_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.node.name
