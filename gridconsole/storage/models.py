import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from gridconsole.accounts.models import User


class Blob(models.Model):
    """Immutable bytes, named by their SHA-256. The row exists only once all of them are stored and verified.

    To keep one, refer to it by a foreign key with PROTECT. One that nothing refers to is collected.
    """

    digest = models.CharField(max_length=64, primary_key=True)
    size = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, db_index=True)  # To be deleted, since nothing refers to it.


class Upload(models.Model):
    """Bytes on their way in. Their whole size counts towards the owner's quota from the start."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    purpose = models.CharField(max_length=40, blank=True)  # Empty for a user's own. Keeps each sender's bytes apart.
    digest = models.CharField(max_length=64)
    size = models.BigIntegerField()
    name = models.CharField(max_length=200, blank=True)
    stored = models.BigIntegerField(default=0)
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "purpose", "digest"], name="one_upload_per_digest")]


class Piece(models.Model):
    """A stored file with bytes `offset` to `offset + size - 1` of an upload or blob. With neither, it is garbage."""

    upload = models.ForeignKey(Upload, models.SET_NULL, null=True, related_name="pieces")
    blob = models.ForeignKey(Blob, models.SET_NULL, null=True, related_name="pieces", db_index=False)
    offset = models.BigIntegerField(default=0)
    size = models.IntegerField(default=0)
    path = models.CharField(max_length=200)

    class Meta:
        indexes = [models.Index(fields=["blob", "offset"], name="pieces_of_blobs")]


class Holding(models.Model):
    """The owner has sent these very bytes, and so may use them. Knowing their digest is not enough."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    name = models.CharField(max_length=200, blank=True)
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "blob"], name="one_holding_per_blob")]


class Quota(models.Model):
    """In place of the site's default."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    size_mb = models.BigIntegerField()


TAKES_ROOM = Q(output__gt=0) | Q(results__gt=0) | Q(checkpoints__gt=0)


class JobFiles(models.Model):
    """The bytes that a job has stored, and what became of them. Whoever changes its files first locks this row."""

    job = models.OneToOneField("jobs.Job", models.CASCADE, primary_key=True, related_name="files")
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    output = models.BigIntegerField(db_default=0)
    results = models.BigIntegerField(db_default=0)
    checkpoints = models.BigIntegerField(db_default=0)
    finished_at = models.DateTimeField(null=True, db_index=True)  # The job's, when `output` was last added up.
    predates_expiry = models.BooleanField(db_default=False)  # It ran when output was kept for ever.
    output_gone_at = models.DateTimeField(null=True)
    results_gone_at = models.DateTimeField(null=True)
    inputs_gone_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)  # What went at this moment was deleted, and the rest expired.

    class Meta:
        indexes = [models.Index(fields=["owner"], condition=TAKES_ROOM, name="jobs_taking_room")]

    def fate_of(self, kind: str) -> str:
        """Such as `expired on 2031-04-01`, for output, results or inputs. Empty if they have never gone."""
        if (gone_at := getattr(self, f"{kind}_gone_at")) is None:
            return ""
        verb = f"{'was' if kind == 'output' else 'were'} deleted" if gone_at == self.deleted_at else "expired"
        return f"{verb} on {gone_at:%Y-%m-%d}"
