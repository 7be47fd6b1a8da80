from django.conf import settings
from django.db import models
from django.db.models import Q
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Job
from gridconsole.ui.addresses import absolute
from gridconsole.workflows.models import Workflow


class End(models.TextChoices):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Notice(models.Model):
    """That a job or a workflow came to an end. One that is retried ends again, and gets another."""

    class Mail(models.TextChoices):
        UNWANTED = "unwanted"
        WAITING = "waiting"
        SENT = "sent"
        UNSENT = "unsent"  # It was wanted, but there was no address or no server, or every try failed.

    user = models.ForeignKey(User, models.CASCADE, related_name="notices", db_index=False)
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+", db_index=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, related_name="+", db_index=False)
    name = models.CharField(max_length=200, blank=True)
    end = models.CharField(max_length=10, choices=End)
    text = models.TextField()
    ended_at = models.DateTimeField()
    made_at = models.DateTimeField(db_index=True)
    is_read = models.BooleanField(default=False)
    mail = models.CharField(max_length=10, choices=Mail, default=Mail.UNWANTED)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["user", "id"], name="notices_by_user"),
            models.Index(fields=["user"], condition=Q(is_read=False), name="unread_notices"),
            models.Index(fields=["user", "made_at"], condition=Q(mail="waiting"), name="notices_to_mail"),
        ]
        # Several workers may find the same end at once, and only one of them may record it.
        constraints = [
            models.UniqueConstraint(fields=["job", "ended_at"], name="one_notice_per_job_end"),
            models.UniqueConstraint(fields=["workflow", "ended_at", "end"], name="one_notice_per_workflow_end"),
        ]

    @property
    def about(self) -> str:
        return f"Job {self.job_id}" if self.job_id else f"Workflow {self.workflow_id}"

    @property
    def title(self) -> str:
        named = f"{self.about} ({self.name})" if self.name else self.about
        return f"{named} {'was cancelled' if self.end == End.CANCELLED else self.end}"

    @property
    def path(self) -> str:
        return reverse("job", args=[self.job_id]) if self.job_id else reverse("workflow", args=[self.workflow_id])

    @property
    def url(self) -> str:
        return absolute(self.path)


def _every_end() -> list[str]:
    return list(End.values)


def _ends_of_its_own() -> list[str]:
    return [End.COMPLETED.value, End.FAILED.value]


class Recipient(models.Model):
    """How a user wants to be told, and how mail to them is going. Someone with no row has the defaults."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    unread_on = models.JSONField(default=_every_end)  # The other ends are listed as already read.
    mail_on = models.JSONField(default=_ends_of_its_own)  # Unless the job says otherwise.
    address = models.CharField(max_length=254, blank=True)

    busy_until = models.DateTimeField(null=True)  # While a mail is being sent, then until the next may be.
    tested_at = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)  # In a row.
    error = models.TextField(blank=True)

    @property
    def has_mail_server(self) -> bool:
        return bool(settings.MAIL_URL)

    @property
    def can_be_mailed(self) -> bool:
        return self.has_mail_server and bool(self.address)
