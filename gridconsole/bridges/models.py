"""What is kept beside the ordinary jobs and nodes that mirror another scheduler's."""

from datetime import timedelta
from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from gridconsole import bridge_protocol as wire
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node, Pool

ACTOR = "the bridge"  # In the audit trail. No user can have this name.
SILENT_AFTER = timedelta(seconds=30)


class Bridge(models.Model):
    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="bridge")
    name = models.CharField(max_length=100, blank=True)  # Of its machine.
    credential_digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001  Null until one joins.
    joined_at = models.DateTimeField(null=True)
    control = models.BooleanField(default=False)  # The admin's half of the switch.

    # From the bridge.
    allows_control = models.BooleanField(default=False)
    runs_as = models.CharField(max_length=100, blank=True)
    agent_version = models.CharField(max_length=100, blank=True)
    incarnation = models.CharField(max_length=100, blank=True)
    session = models.CharField(max_length=100, blank=True)
    last_report = models.IntegerField(default=0)
    heard_at = models.DateTimeField(null=True)
    checks = models.JSONField(default=list)
    reported_settings = models.JSONField(null=True)

    # Kept by the mirror.
    mapping_digest = models.CharField(max_length=64, blank=True)  # Of who has which account.
    next_id = models.BigIntegerField(default=0)  # For attempts and claims, up to `ids_stop`.
    ids_stop = models.BigIntegerField(default=0)
    matched_version = models.IntegerField(null=True)  # The policy that the scheduler was last seen to have.
    difference_count = models.IntegerField(default=0)
    has_drifted = models.BooleanField(default=False)

    @property
    def has_joined(self) -> bool:
        return self.credential_digest is not None

    @property
    def is_connected(self) -> bool:
        return self.has_joined and self.heard_at is not None and timezone.now() - self.heard_at < SILENT_AFTER

    @property
    def check_results(self) -> list[wire.SetupCheck]:
        return msgspec.convert(self.checks, list[wire.SetupCheck])

    @cached_property
    def settings(self) -> wire.Settings:
        return msgspec.convert(self.reported_settings or {}, wire.Settings)


class Source(models.Model):
    """Something that the bridge polls: the machines, or one queue of jobs."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="bridge_sources", db_index=False)
    name = models.CharField(max_length=200)
    title = models.CharField(max_length=200)
    as_of = models.DateTimeField(null=True)  # When its last whole answer was asked for.
    due_at = models.DateTimeField()  # Without news by then, it is stale.
    took_s = models.FloatField(default=0)
    problem = models.TextField(blank=True)
    history_since = models.DateTimeField(null=True)
    history_until = models.DateTimeField(null=True)
    history_problem = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="one_source_per_name")]

    @property
    def trouble(self) -> str:
        return self.problem or ("Its answer is overdue." if timezone.now() > self.due_at else "")


class Diagnosis(models.Model):
    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+", db_index=False)
    source = models.CharField(max_length=200)
    key = models.CharField(max_length=100)
    content = models.JSONField()  # A `bridge_protocol.Diagnosis`.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "source", "key"], name="one_diagnosis_per_key")]


class NodeDetail(models.Model):
    node = models.OneToOneField(Node, models.CASCADE, primary_key=True, related_name="detail")
    unlisted_since = models.DateTimeField(null=True)
    start = models.TextField(blank=True)
    slots = models.JSONField(default=list)

    @property
    def slot_rows(self) -> list[wire.Slot]:
        return msgspec.convert(self.slots, list[wire.Slot])


class Order(models.Model):
    """Something that the bridge is to do. It is delivered until the bridge says how it went."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        DONE = "done"
        REFUSED = "refused"
        UNCERTAIN = "uncertain"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="orders")
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="orders")
    tag = models.CharField(max_length=100, blank=True)  # A submission's, by which its job is known again.
    details = models.JSONField()  # A `bridge_protocol.Order`, less what its job gives.
    booking_id = models.BigIntegerField(null=True)  # One that is called off if this is refused.
    summary = models.CharField(max_length=300)
    actor = models.CharField(max_length=120)
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    sent_to = models.CharField(max_length=100, blank=True)  # The bridge's incarnation.
    answer = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["pool"], condition=Q(ended_at=None), name="open_orders"),
            models.Index(fields=["tag"], name="orders_by_tag"),
        ]

    @property
    def refusal(self) -> str:
        return f"The order to {self.summary[0].lower()}{self.summary[1:]} was refused. {self.answer}"
