from django.db import models
from django.db.models import Case, Q, Value, When
from django.utils import timezone

from gridconsole.alerts.kinds import Kind, Severity
from gridconsole.pools.models import Pool
from gridconsole.ui.addresses import absolute


class AlertQuerySet(models.QuerySet["Alert"]):
    def raised(self) -> "AlertQuerySet":
        return self.filter(opened_at__isnull=False)

    def uncleared(self) -> "AlertQuerySet":
        return self.raised().filter(cleared_at=None)

    def in_state(self, state: str) -> "AlertQuerySet":
        if state == Alert.State.CLEARED:
            return self.filter(cleared_at__isnull=False)
        return self.uncleared().filter(acknowledged_at__isnull=state == Alert.State.OPEN)

    def concerning(self, pool: Pool | None) -> "AlertQuerySet":
        """Those about the console itself concern every pool."""
        return self.filter(Q(pool=pool) | Q(pool=None)) if pool else self

    def most_pressing_first(self) -> "AlertQuerySet":
        place = Case(*(When(kind=kind, then=Value(kind.place)) for kind in Kind))
        return self.order_by(place, "-opened_at", "subject")


class Alert(models.Model):
    """One spell of one trouble. Until it has lasted long enough to be opened, nobody is shown it."""

    class State(models.TextChoices):
        OPEN = "open"
        ACKNOWLEDGED = "acknowledged"
        CLEARED = "cleared"

    kind = models.CharField(max_length=30)  # A `Kind`.
    subject = models.CharField(max_length=400)
    pool = models.ForeignKey(Pool, models.CASCADE, null=True, related_name="alerts")  # None for the console itself.
    node = models.CharField(max_length=100, blank=True)
    text = models.TextField()
    path = models.TextField()  # The page on which to deal with it.
    since = models.DateTimeField()
    opened_at = models.DateTimeField(null=True)
    is_repeat = models.BooleanField(default=False)  # The last spell had only just cleared.
    gone_since = models.DateTimeField(null=True)  # While its cause has gone, but not yet for long enough.
    cleared_at = models.DateTimeField(null=True)
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=120, blank=True)
    note = models.CharField(max_length=200, blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["cleared_at"], name="alerts_by_clearing")]
        constraints = [
            models.UniqueConstraint(
                fields=["kind", "subject"], condition=Q(cleared_at=None), name="one_uncleared_alert_per_subject"
            )
        ]

    @property
    def title(self) -> str:
        return Kind(self.kind).label

    @property
    def severity(self) -> Severity:
        return Kind(self.kind).severity

    @property
    def state(self) -> "Alert.State":
        if self.cleared_at:
            return self.State.CLEARED
        return self.State.ACKNOWLEDGED if self.acknowledged_at else self.State.OPEN

    @property
    def url(self) -> str:
        return absolute(self.path)

    @property
    def lasted_s(self) -> float:
        return ((self.gone_since or timezone.now()) - self.since).total_seconds()


class Watch(models.Model):
    """The only row: whose turn it is to look for trouble, and what one round leaves for the next."""

    round = models.BigIntegerField(default=0)
    began_at = models.DateTimeField(null=True)
    completed_at = models.DateTimeField(null=True)  # When the last round that came to its end had begun.
    is_under_way = models.BooleanField(default=False)
    controllers = models.JSONField(default=dict)  # By pool id, a `console_checks.Sighting`.


class Canary(models.Model):
    """When a Celery queue last ran a task that is sent to it regularly."""

    queue = models.CharField(max_length=30, primary_key=True)
    sang_at = models.DateTimeField()


class Destination(models.Model):
    name = models.CharField(max_length=100, unique=True)
    url = models.TextField()  # A secret. Only `transport` reads it.
    service = models.CharField(max_length=100)
    enabled = models.BooleanField(default=True)
    severity = models.CharField(max_length=10, default=Severity.WARNING.value)  # The least that it is sent.
    kinds = models.JSONField(default=list)  # Empty for all, as is `pools`.
    pools = models.JSONField(default=list)  # Names, so that removing its only pool does not make it get them all.

    claimed_until = models.DateTimeField(null=True)  # By the process that is sending to it.
    sent_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)  # In a row.
    error = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def failing(cls) -> "models.QuerySet[Destination]":
        return cls.objects.filter(enabled=True).exclude(error="")

    @property
    def state(self) -> str:
        return "paused" if not self.enabled else "failing" if self.error else "working" if self.sent_at else "untried"

    def wants(self, kind: str, pool: str | None) -> bool:
        return (
            (self.severity == Severity.WARNING or Kind(kind).severity == Severity.CRITICAL)
            and (not self.kinds or kind in self.kinds)
            and (not self.pools or pool is None or pool in self.pools)
        )


class Notice(models.Model):
    """That a destination has yet to be told of an alert's opening or clearing. It is deleted once it has been."""

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="notices")
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="+")
    is_clearing = models.BooleanField()
    at = models.DateTimeField()


class TaskTotal(models.Model):
    """For Prometheus, whose counters must never fall: what a pool's samples held up to a time, since they expire."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    until = models.DateTimeField(null=True)
    completed = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
