from django.db import models

from gridconsole.ledger.models import Source


class Terms(models.Model):
    """What a dataset's logs do not say. A pool has the same in its queues and in the console's projects."""

    source = models.OneToOneField(Source, models.CASCADE, primary_key=True, related_name="+")
    fields_of_study = models.JSONField(default=dict)  # By project.
    units_per_core_hour = models.FloatField(null=True)
    units_per_gpu_hour = models.FloatField(null=True)
