"""How much the monitor-only servers leave unused, and what scavenging them would give."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.db.models import QuerySet, Sum

from gridconsole.policy.scavenging import FOR_SERVERS
from gridconsole.pools.models import Node, Pool
from gridconsole.reports.models import IdleDay

SAMPLE_EVERY_S = 60
DAYS = 7
_HOURS_IN_A_WEEK = 7 * 24
_AMOUNTS = ("samples", "idle_cpus", "free_cpus")


@dataclass(frozen=True)
class Server:
    name: str
    cpus: int
    online: bool
    watched_s: int
    idle_core_hours: float
    mean_idle_cpus: float
    weekly_core_hours: float
    obstacle: str


@dataclass(frozen=True)
class Idleness:
    servers: list[Server]
    days: int = DAYS

    @property
    def idle_core_hours(self) -> float:
        return sum(each.idle_core_hours for each in self.servers)

    @property
    def weekly_core_hours(self) -> float:
        return sum(each.weekly_core_hours for each in self.servers)

    @property
    def ready(self) -> list[str]:
        return [each.name for each in self.servers if not each.obstacle]


def monitored() -> QuerySet[Node]:
    nodes = Node.objects.filter(monitor_only=True, credential_digest__isnull=False, pool__kind=Pool.Kind.NATIVE)
    return nodes.only("name", "cpus", "online", "owner_load", "cpu_percent", "can_scavenge")


def _now(node: Node) -> tuple[float, float]:
    """Its idle cores, and those of them that the rule for servers would let jobs have."""
    load = (node.cpu_percent or 0) * node.cpus / 100 if node.owner_load is None else node.owner_load
    idle = max(0.0, node.cpus - load)
    return idle, idle if load <= FOR_SERVERS.preset.most_load(node.cpus) else 0.0


def sample(at: datetime) -> list[IdleDay]:
    """The day's rows with one more sample in them, for the caller to save."""
    day = at.astimezone(UTC).date()
    before = {row.node_id: row for row in IdleDay.objects.filter(day=day)}
    rows = []
    for node in monitored().filter(online=True):
        old, (idle, free) = before.get(node.id, IdleDay()), _now(node)
        amounts = old.samples + 1, old.idle_cpus + idle, old.free_cpus + free
        rows.append(IdleDay(node_id=node.id, day=day, **dict(zip(_AMOUNTS, amounts, strict=True))))
    return rows


def save(rows: list[IdleDay]) -> None:
    IdleDay.objects.bulk_create(rows, update_conflicts=True, update_fields=_AMOUNTS, unique_fields=["node", "day"])


def _last_old_day(now: datetime) -> date:
    return now.astimezone(UTC).date() - timedelta(days=DAYS)


def remove_old_days(now: datetime) -> None:
    IdleDay.objects.filter(day__lte=_last_old_day(now)).delete()


def idleness(pool: Pool, now: datetime) -> Idleness:
    """The most giving first. One that has yet to be sampled is judged by how it is now."""
    recent = IdleDay.objects.filter(node__pool=pool, day__gt=_last_old_day(now))
    sums = recent.values_list("node_id").annotate(Sum("samples"), Sum("idle_cpus"), Sum("free_cpus"))
    totals = {node_id: amounts for node_id, *amounts in sums}
    servers = []
    for node in monitored().filter(pool=pool):
        samples, idle, free = totals.get(node.id) or (0, *(_now(node) if node.online else (0.0, 0.0)))
        obstacle = "" if node.can_scavenge else "Its agent was started without --allow-scavenging."
        measured = samples * SAMPLE_EVERY_S, idle * SAMPLE_EVERY_S / 3600 if samples else 0.0
        rates = idle / max(1, samples), free / max(1, samples) * _HOURS_IN_A_WEEK
        servers.append(Server(node.name, node.cpus, node.online, *measured, *rates, obstacle))
    return Idleness(sorted(servers, key=lambda each: (-each.weekly_core_hours, each.name)))
