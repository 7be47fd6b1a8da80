from django.db import models

from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node, Pool


class PoolSample(models.Model):
    """A pool in the `span_s` seconds from `at`. Levels are sums over its `moments`, so that rows can be added."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="samples", db_index=False)
    at = models.DateTimeField()
    span_s = models.IntegerField(default=SAMPLE_EVERY_S)
    moments = models.IntegerField(default=1)

    cpus = models.BigIntegerField()  # Online.
    allocated_cpus = models.BigIntegerField()
    reserved_cpus = models.BigIntegerField(default=0)
    idle_cpus = models.BigIntegerField(default=0)
    down_cpus = models.BigIntegerField(default=0)
    stopped_cpus = models.BigIntegerField(default=0)
    allocated_gpus = models.BigIntegerField(default=0)
    reserved_gpus = models.BigIntegerField(default=0)
    idle_gpus = models.BigIntegerField(default=0)
    down_gpus = models.BigIntegerField(default=0)
    stopped_gpus = models.BigIntegerField(default=0)
    running_tasks = models.BigIntegerField()
    queued_tasks = models.BigIntegerField()
    power_w = models.BigIntegerField(default=0)
    power_budget_w = models.IntegerField(null=True)  # At its last moment.
    largest = models.JSONField(default=dict)  # For each of `tally.BREAKDOWNS`, the tasks of the largest few by name.

    # What happened since the sample before.
    completed = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    latencies = models.JSONField(default=dict)  # See `latency.py`.

    class Meta:
        ordering = ["at"]
        constraints = [models.UniqueConstraint(fields=["pool", "span_s", "at"], name="one_sample_per_span")]


class IdleDay(models.Model):
    """A monitor-only node on one day, in UTC. Cores are sums over its samples."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    samples = models.IntegerField(default=0)
    idle_cpus = models.FloatField(default=0)
    free_cpus = models.FloatField(default=0)  # Those idle while it was quiet enough to be scavenged.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["node", "day"], name="one_row_per_node_and_day")]


class Sampling(models.Model):
    """The one row, which says how far sampling has got. Of two passes that read it alike, only one may commit."""

    passes = models.BigIntegerField(default=0)
    at = models.DateTimeField(null=True)  # Of the latest samples.
    horizon = models.DateTimeField()  # All that a job with no `CountedJob` did before this has been counted.


class CountedJob(models.Model):
    """How much of a job the samples hold already. The row goes soon after the job has finished."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="counted")
    has_started = models.BooleanField()
    completed = models.IntegerField()
    failed = models.BigIntegerField()
