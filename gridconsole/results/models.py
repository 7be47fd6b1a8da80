from django.db import models
from django.db.models import Q
from django.utils import timezone

from gridconsole.jobs.models import Job
from gridconsole.storage.models import Blob
from gridconsole.storage.reading import Stored


class Bundle(models.Model):
    """The tar archive of a task's results, from the last of its attempts that sent any."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="bundles", db_index=False)
    task_index = models.IntegerField()
    attempt_number = models.IntegerField()
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    saved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "task_index"], name="one_bundle_per_task")]


class ResultFile(models.Model):
    """A member of a bundle. A folder is listed only if it is empty."""

    class Kind(models.TextChoices):
        FILE = "file"
        FOLDER = "folder"
        LINK = "link"

    bundle = models.ForeignKey(Bundle, models.CASCADE, related_name="files")
    name = models.TextField()
    kind = models.CharField(max_length=6, choices=Kind)
    offset = models.BigIntegerField()  # Of its bytes, in the bundle.
    size = models.BigIntegerField()
    digest = models.CharField(max_length=64, blank=True)
    executable = models.BooleanField()
    target = models.TextField(blank=True)  # Of a link.
    to = models.TextField(blank=True)  # Where the job wanted it, if that is outside its folder.
    # These two are for a file that a later step of its workflow may take. As bytes, paths sort alike in any database.
    workflow_id = models.BigIntegerField(null=True)
    home = models.BinaryField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["workflow_id", column], condition=Q(workflow_id__isnull=False), name=f"taken_by_{column}"
            )
            for column in ("home", "digest")
        ]

    @property
    def content(self) -> Stored:
        return Stored(self.bundle.blob_id, self.size, self.offset)
