"""A pool's policy and bookings, as the scheduler reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from gridconsole.classad import Ad, Expression, is_true, parse

ALWAYS = parse("true")
INDIFFERENT = parse("0")
PATIENCE_S = 86400
HALF_LIFE_S = 7 * 86400

Order = Literal["fair", "easy", "fcfs"]


@dataclass(frozen=True, eq=False)
class SlotPlan:
    cpus: int
    memory_mb: int | None = None  # None for the same share of the node as its cores.
    gpus: int = 0
    attributes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Group:
    """Overrides for the nodes that it selects. Each setting comes from the first such group that has it."""

    name: str
    nodes: Expression
    start: Expression | None = None
    rank: Expression | None = None
    slots: tuple[SlotPlan, ...] = ()
    owner: str = ""  # A project that has first claim on them.


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    nodes: Expression
    jobs: Expression
    cpus_per_gpu: int
    memory_mb_per_gpu: int = 0
    lend: bool = False


@dataclass(frozen=True, eq=False)
class Scavenging:
    """The scheduler only asks which nodes have one. Their agents evaluate the rest."""

    name: str
    nodes: Expression
    servers: frozenset[str]  # In lower case.
    start: Expression
    suspend: Expression
    resume: Expression
    preempt: Expression
    kill: Expression

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.start, self.suspend, self.resume, self.preempt, self.kill


@dataclass(frozen=True, eq=False)
class Queue:
    """As far as it bears on jobs that it has accepted."""

    name: str
    nodes: Expression = ALWAYS
    exclusive: bool = False
    priority: int = 0
    max_running_per_user: int | None = None
    units_per_core_hour: float = 1.0
    units_per_gpu_hour: float = 10.0


NO_QUEUE = Queue("")


@dataclass(frozen=True, eq=False)
class Cap:
    """On what each user, or each project, has in use."""

    per: Literal["user", "project"]
    name: str = ""  # Of the one that it is for. It then replaces the cap that has no name.
    cpus: int | None = None
    memory_mb: int | None = None
    gpus: int | None = None
    evictable_beyond: bool = False


@dataclass(frozen=True, eq=False)
class Booking:
    """One that is for nobody is a maintenance window."""

    id: int
    user: str | None
    project: str | None
    starts: float
    ends: float
    parts: Mapping[int, frozenset[str] | None]  # By node id: the UUIDs of its booked GPUs, or None for all of it.

    @property
    def is_maintenance(self) -> bool:
        return not (self.user or self.project)


@dataclass(frozen=True, eq=False)
class Policy:
    start: Expression = ALWAYS
    rank: Expression = INDIFFERENT
    groups: tuple[Group, ...] = ()
    rules: tuple[Rule, ...] = ()
    bookings: tuple[Booking, ...] = ()
    queues: tuple[Queue, ...] = ()
    caps: tuple[Cap, ...] = ()
    resources: Mapping[str, int] = field(default_factory=dict)  # How many there are of each, by name in lower case.
    shares: Mapping[str, int] = field(default_factory=dict)  # By project, in lower case. Any other has 1.
    order: Order = "fair"
    patience_s: float = PATIENCE_S
    half_life_s: float = HALF_LIFE_S
    scavenging: tuple[Scavenging, ...] = ()

    def scavenging_of(self, name: str, ad: Ad, now: float, *, is_monitor: bool = False) -> Scavenging | None:
        if not self.scavenging:
            return None
        # A rule makes a node offer less, which must not undo the choice of it.
        ad = {**ad, "memory": ad["totalmemory"]}
        named = (each for each in self.scavenging if name.lower() in each.servers or not (each.servers or is_monitor))
        return next((each for each in named if is_true(each.nodes.evaluate(ad, now=now))), None)

    def queue(self, name: str) -> Queue | None:
        """None for one that has been removed."""
        return next((each for each in self.queues if each.name.lower() == name.lower()), None) if name else NO_QUEUE

    def share_of(self, project: str | None) -> int:
        return self.shares.get((project or "").lower(), 1)

    def units(self, queue_name: str, core_s: float, gpu_s: float) -> float:
        rates = self.queue(queue_name) or NO_QUEUE
        return (core_s * rates.units_per_core_hour + gpu_s * rates.units_per_gpu_hour) / 3600

    @property
    def asked_of_jobs(self) -> list[Expression]:
        """The expressions that are evaluated against a job."""
        overrides = [each for group in self.groups for each in (group.start, group.rank) if each]
        return [self.start, self.rank, *overrides, *(rule.jobs for rule in self.rules)]

    @property
    def has_ranks(self) -> bool:
        return self.rank != INDIFFERENT or any(group.rank for group in self.groups)
