"""A pool's policy and bookings, as the scheduler reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gridconsole.classad import Expression, parse

ALWAYS = parse("true")
INDIFFERENT = parse("0")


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


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    nodes: Expression
    jobs: Expression
    cpus_per_gpu: int
    memory_mb_per_gpu: int = 0
    lend: bool = False


@dataclass(frozen=True, eq=False)
class Booking:
    id: int
    user: str | None
    project: str | None
    starts: float
    ends: float
    parts: Mapping[int, frozenset[str] | None]  # By node id: the UUIDs of its booked GPUs, or None for all of it.


@dataclass(frozen=True, eq=False)
class Policy:
    start: Expression = ALWAYS
    rank: Expression = INDIFFERENT
    groups: tuple[Group, ...] = ()
    rules: tuple[Rule, ...] = ()
    bookings: tuple[Booking, ...] = ()

    @property
    def asked_of_jobs(self) -> list[Expression]:
        """The expressions that are evaluated against a job."""
        overrides = [each for group in self.groups for each in (group.start, group.rank) if each]
        return [self.start, self.rank, *overrides, *(rule.jobs for rule in self.rules)]

    @property
    def has_ranks(self) -> bool:
        return self.rank != INDIFFERENT or any(group.rank for group in self.groups)
