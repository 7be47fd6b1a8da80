from zoneinfo import ZoneInfo

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Pool
from gridconsole.storage.models import Blob


class Source(models.Model):
    """Whose jobs these are: a pool's, or an imported dataset's."""

    pool = models.OneToOneField(Pool, models.CASCADE, null=True, related_name="+")
    dataset = models.CharField(max_length=100, blank=True)
    zone = models.CharField(max_length=64, blank=True)  # Of a dataset's clocks, and so of its days.
    zone_is_fixed = models.BooleanField(default=False)  # Times that named no zone have been read in it.
    home_cluster = models.TextField(blank=True)  # The first that its logs named. Those that name none are of it.
    cpus = models.IntegerField(null=True)  # These three are the size of a dataset's machine, where it is known.
    nodes = models.IntegerField(null=True)
    gpus = models.IntegerField(null=True)
    job_count = models.BigIntegerField(default=0)  # A dataset's.
    revision = models.BigIntegerField(default=0)  # It rises whenever its segments change.
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(Lower("dataset"), condition=Q(pool=None), name="one_dataset_per_name")]

    def __str__(self) -> str:
        return f"pool {self.pool.name}" if self.pool else f"dataset {self.dataset}"

    @property
    def time_zone(self) -> ZoneInfo:
        return ZoneInfo(self.zone or "UTC")


class Segment(models.Model):
    """A source's attempts, in order of (`filed`, `key`), from this pair up to the next segment's."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="segments", db_index=False)
    first_at = models.FloatField()
    first_key = models.BigIntegerField()
    last_at = models.FloatField()  # The latest time in it.
    count = models.IntegerField()
    data = models.BinaryField()  # See `packing.py`.

    class Meta:
        ordering = ["first_at", "first_key"]
        indexes = [models.Index(fields=["source", "first_at", "first_key"], name="segments_in_order")]


class CopiedJob(models.Model):
    """How much of a native job is in the ledger. A retry makes it finish again, later."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="copied")
    whole_as_of = models.DateTimeField(null=True)  # Its `finished_at` when all of it had last been copied.
    partly_as_of = models.DateTimeField(null=True)  # With `next_task`, for an array that is being copied.
    next_task = models.IntegerField(default=0)


class Bookmark(models.Model):
    """The one row that says where to look for jobs to copy. It only saves work: losing it loses nothing."""

    horizon = models.DateTimeField(null=True)  # Those that finished earlier have been copied.
    taken_at = models.DateTimeField(null=True)  # By the worker that is copying now.


class Chore(models.Model):
    """Slow work on history, such as an import or a replay, that someone can follow and cancel."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    kind = models.CharField(max_length=20)
    source = models.ForeignKey(Source, models.CASCADE, related_name="chores")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")  # None for the console's own.
    blob = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")  # Kept only until it ends.
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    lane = models.SmallIntegerField(null=True, unique=True)  # Held while it runs. There are only so many.
    tries = models.SmallIntegerField(default=0)
    progress = models.FloatField(default=0.0)  # From 0 to 1.
    step = models.CharField(max_length=200, blank=True)
    problem = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    request = models.JSONField(default=dict)
    result = models.JSONField(null=True)

    class Meta:
        ordering = ["-id"]

    @property
    def is_over(self) -> bool:
        return self.ended_at is not None

    @property
    def doing(self) -> str:
        return "Waiting for a worker" if self.state == self.State.QUEUED else self.step or "Starting"
