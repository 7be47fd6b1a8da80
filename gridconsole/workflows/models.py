"""A workflow only names a set of jobs. What they wait for, and how far they are, is in the jobs' own rows."""

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Job


class Workflow(models.Model):
    class Intake(models.TextChoices):
        ARRIVING = "arriving"  # A large one is being written piece by piece, and none of it can start.
        ACCEPTED = "accepted"
        ABANDONED = "abandoned"  # Its submission broke off, and what had been written is cancelled.

    owner = models.ForeignKey(User, models.PROTECT, related_name="workflows")
    name = models.CharField(max_length=200, blank=True)
    intake = models.CharField(max_length=10, choices=Intake, default=Intake.ACCEPTED)
    step_count = models.IntegerField()
    submitted_at = models.DateTimeField(default=timezone.now)
    written_at = models.DateTimeField(default=timezone.now)  # Its latest piece.
    cancelled_at = models.DateTimeField(null=True)
    notify = models.JSONField(null=True)  # As a job's.
    needs_notice = models.BooleanField(default=True)  # Its owner is to be told when it next comes to rest.
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["id"], condition=Q(needs_notice=True), name="workflows_to_announce"),
            models.Index(fields=["written_at"], condition=Q(intake="arriving"), name="arriving_workflows"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"], condition=Q(idempotency_key__gt=""), name="one_workflow_per_key"
            )
        ]

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/workflows/{self.id}"


class Step(models.Model):
    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="step")
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="steps", db_index=False)
    name = models.CharField(max_length=200)
    stage = models.IntegerField()  # The length of the longest chain of steps that it waits for.

    class Meta:
        ordering = ["job_id"]
        constraints = [models.UniqueConstraint(fields=["workflow", "name"], name="one_step_per_name")]
