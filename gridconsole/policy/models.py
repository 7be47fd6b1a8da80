from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from gridconsole.accounts.models import Project, User
from gridconsole.pools.models import Node, Pool


class PolicyVersion(models.Model):
    """Never changed once saved. A pool that has none is at version 0, the default policy."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="policy_versions", db_index=False)
    number = models.IntegerField()
    document = models.JSONField()  # A `PolicyDocument`.
    author = models.CharField(max_length=120)
    note = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["pool", "number"], name="policy_versions_are_numbered")]


class Booking(models.Model):
    """Nodes or GPUs kept for one user or one project, or for nobody during maintenance.

    It is outside the policy, so a rollback leaves it alone.
    """

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="bookings")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="bookings")
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="bookings")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    note = models.CharField(max_length=200, blank=True)
    created_by = models.CharField(max_length=120)
    whole_pool = models.BooleanField(default=False)  # Nodes that join the pool later are added to it.

    class Meta:
        ordering = ["starts_at", "id"]
        constraints = [
            models.CheckConstraint(condition=Q(starts_at__lt=F("ends_at")), name="bookings_end_after_they_start"),
            models.CheckConstraint(condition=Q(user=None) | Q(project=None), name="bookings_have_one_holder"),
        ]

    @property
    def is_maintenance(self) -> bool:
        return self.user_id is None and self.project_id is None


class BookedPartQuerySet(models.QuerySet["BookedPart"]):
    def held(self) -> "BookedPartQuerySet":
        """A window for a whole pool has parts for nodes that have since left it, or have yet to arrive."""
        return self.filter(Q(booking__whole_pool=False) | Q(node__pool=F("booking__pool")))


class BookedPart(models.Model):
    booking = models.ForeignKey(Booking, models.CASCADE, related_name="parts")
    node = models.ForeignKey(Node, models.CASCADE, related_name="booked_parts")
    gpu_uuid = models.CharField(max_length=100, blank=True)  # Empty for the whole node.

    objects = BookedPartQuerySet.as_manager()


class UsageQuerySet(models.QuerySet["Usage"]):
    def charged_to(self, project: Project) -> "UsageQuerySet":
        """Since its allocation's first day, or ever if it has none."""
        rows = self.filter(project=project.name)
        return rows.filter(day__gte=project.allocation_starts_on) if project.allocation_starts_on else rows


class Usage(models.Model):
    """What claims held in one day, in UTC. Only the pool's controller writes it."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="usage", db_index=False)
    day = models.DateField()
    user = models.ForeignKey(User, models.PROTECT, related_name="usage", db_index=False)
    project = models.CharField(max_length=100, blank=True)
    queue = models.CharField(max_length=100, blank=True)
    core_s = models.FloatField()
    gpu_s = models.FloatField()
    units = models.FloatField()
    # The units as they had faded by the latest charge, so that a row for a day serves a half-life of minutes.
    faded_units = models.FloatField()
    faded_at = models.FloatField()

    objects = UsageQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["project", "day"], name="usage_by_project")]
        constraints = [
            models.UniqueConstraint(fields=["pool", "day", "user", "project", "queue"], name="one_usage_per_account")
        ]


class ChargeMark(models.Model):
    """The pool's open claims have been charged for up to this time, in seconds since the epoch."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True)
    charged_until = models.FloatField()
