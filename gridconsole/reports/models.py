from django.db import models

from gridconsole.pools.models import Pool


class PoolSample(models.Model):
    """How busy a pool was at one moment. `at` is rounded, so that several beats write one row between them."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="samples", db_index=False)
    at = models.DateTimeField()
    cpus = models.BigIntegerField()
    allocated_cpus = models.BigIntegerField()
    running_tasks = models.BigIntegerField()
    queued_tasks = models.BigIntegerField()

    class Meta:
        ordering = ["at"]
        constraints = [models.UniqueConstraint(fields=["pool", "at"], name="one_sample_per_moment")]
