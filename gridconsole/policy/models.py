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
    """Nodes or GPUs kept for one user or one project. It is outside the policy, so a rollback leaves it alone."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="bookings")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="bookings")
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="bookings")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    note = models.CharField(max_length=200, blank=True)
    created_by = models.CharField(max_length=120)

    class Meta:
        ordering = ["starts_at", "id"]
        constraints = [
            models.CheckConstraint(condition=Q(starts_at__lt=F("ends_at")), name="bookings_end_after_they_start"),
            models.CheckConstraint(condition=Q(user=None) ^ Q(project=None), name="bookings_have_one_holder"),
        ]


class BookedPart(models.Model):
    booking = models.ForeignKey(Booking, models.CASCADE, related_name="parts")
    node = models.ForeignKey(Node, models.CASCADE, related_name="booked_parts")
    gpu_uuid = models.CharField(max_length=100, blank=True)  # Empty for the whole node.
