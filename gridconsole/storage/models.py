from django.db import models
from django.utils import timezone


class Blob(models.Model):
    """Immutable bytes, named by their SHA-256. The row exists only once all of them are stored and verified."""

    digest = models.CharField(max_length=64, primary_key=True)
    size = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
