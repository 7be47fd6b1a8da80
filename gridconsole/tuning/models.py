from django.db import models
from django.db.models import Q
from pydantic import TypeAdapter

from gridconsole.ledger.models import Chore
from gridconsole.pools.models import Pool
from gridconsole.tuning.adjustments import Adjustment
from gridconsole.tuning.requests import Bounds

_ADJUSTMENT = TypeAdapter[Adjustment](Adjustment)


class SelfTuning(models.Model):
    """Whether a pool may tune itself, and how far. A pool that has no row may not."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    enabled = models.BooleanField(default=False)
    stored_bounds = models.JSONField(default=dict)
    search = models.ForeignKey(Chore, models.SET_NULL, null=True, related_name="+")  # One that is yet to be acted on.
    searched_at = models.DateTimeField(null=True)
    outcome = models.TextField(blank=True)  # What came of the latest search.
    revision = models.BigIntegerField(default=0)  # It rises with every write to this row or to the pool's trials.

    @property
    def bounds(self) -> Bounds:
        return Bounds.model_validate(self.stored_bounds)


class Trial(models.Model):
    """A change that a pool made to its own policy, and what came of it."""

    class State(models.TextChoices):
        WATCHING = "watching"
        KEPT = "kept"
        ROLLED_BACK = "rolled_back"
        SUPERSEDED = "superseded"  # By an admin's edit.
        STOPPED = "stopped"  # Self-tuning was turned off.

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="trials")
    state = models.CharField(max_length=12, choices=State, default=State.WATCHING)
    stored_adjustment = models.JSONField()
    expected = models.TextField()  # The replayed gain, in words.
    version = models.IntegerField()  # Of the policy, that made the change.
    undone_in = models.IntegerField(null=True)  # The version that rolled it back.
    started_at = models.DateTimeField()
    due_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    before = models.JSONField()  # These two are `watching.Waits`.
    after = models.JSONField(null=True)
    worsening = models.TextField(blank=True)  # Once this is seen it is rolled back, as soon as that strands no job.
    remark = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["pool"], condition=Q(ended_at=None), name="one_open_trial_per_pool")
        ]

    @property
    def adjustment(self) -> Adjustment:
        return _ADJUSTMENT.validate_python(self.stored_adjustment)
