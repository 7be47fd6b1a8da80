"""What there are alerts for, most pressing first."""

from typing import NamedTuple

from django.db import models


class Severity(models.TextChoices):
    CRITICAL = "critical"
    WARNING = "warning"


class Kind(models.TextChoices):
    CONTROLLER_DOWN = "controller_down", "Controller down"
    REDIS_DOWN = "redis_down", "Redis down"
    SCHEDULER_STALE = "scheduler_stale", "Bridged pool stale"
    SET_ASIDE = "set_aside", "Set aside"
    QUEUE_STALLED = "queue_stalled", "Queue stalled"
    NODE_LOST = "node_lost", "Node lost"
    GPU_SICK = "gpu_sick", "GPU sick"
    DISK_FULL = "disk_full", "Disk full"
    NODE_QUARANTINED = "node_quarantined", "Node quarantined"
    WORKER_STALLED = "worker_stalled", "Worker stalled"
    CHECK_FAILING = "check_failing", "Check failing"
    ELASTIC_FAILING = "elastic_failing", "Start or stop failing"
    UPGRADE_HALTED = "upgrade_halted", "Upgrade halted"
    POLICY_DRIFT = "policy_drift", "Policy drifted"
    GPU_WARNING = "gpu_warning", "GPU warning"
    NODE_SLOW = "node_slow", "Node slow"

    @property
    def severity(self) -> Severity:
        return _TRAITS[self].severity

    @property
    def place(self) -> int:
        return list(Kind).index(self)

    def can_concern(self, *, is_a_pool: bool) -> bool:
        """A pool, or else the console itself."""
        return self is Kind.DISK_FULL or is_a_pool != (
            self in (Kind.REDIS_DOWN, Kind.WORKER_STALLED, Kind.UPGRADE_HALTED)
        )

    def counted(self, count: int) -> str:
        return self.label if count == 1 else f"{count:,} {_TRAITS[self].plural}"


class _Traits(NamedTuple):
    severity: Severity
    plural: str


_TRAITS = {
    Kind.CONTROLLER_DOWN: _Traits(Severity.CRITICAL, "controllers down"),
    Kind.REDIS_DOWN: _Traits(Severity.CRITICAL, "Redis outages"),
    Kind.SCHEDULER_STALE: _Traits(Severity.CRITICAL, "bridged pools stale"),
    Kind.SET_ASIDE: _Traits(Severity.CRITICAL, "things set aside"),
    Kind.QUEUE_STALLED: _Traits(Severity.CRITICAL, "queues stalled"),
    Kind.NODE_LOST: _Traits(Severity.CRITICAL, "nodes lost"),
    Kind.GPU_SICK: _Traits(Severity.CRITICAL, "GPUs sick"),
    Kind.DISK_FULL: _Traits(Severity.CRITICAL, "disks full"),
    Kind.NODE_QUARANTINED: _Traits(Severity.CRITICAL, "nodes quarantined"),
    Kind.WORKER_STALLED: _Traits(Severity.WARNING, "workers stalled"),
    Kind.CHECK_FAILING: _Traits(Severity.WARNING, "nodes failing a check"),
    Kind.ELASTIC_FAILING: _Traits(Severity.WARNING, "starts or stops failing"),
    Kind.UPGRADE_HALTED: _Traits(Severity.WARNING, "upgrades halted"),
    Kind.POLICY_DRIFT: _Traits(Severity.WARNING, "policies drifted"),
    Kind.GPU_WARNING: _Traits(Severity.WARNING, "GPUs with warnings"),
    Kind.NODE_SLOW: _Traits(Severity.WARNING, "nodes slow"),
}


def of_severity(severity: str) -> list[Kind]:
    return [kind for kind in Kind if kind.severity == severity]
