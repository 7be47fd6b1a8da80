"""What the scheduler decides about."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gridconsole.scheduler.ranges import History, WaitingTasks


class Shape(NamedTuple):
    """All that matching reads of a job. Jobs of one shape are matched once between them."""

    cpus: int
    memory_mb: int | None
    from_admin: bool = False


@dataclass(eq=False, slots=True)
class Node:
    id: int
    cpus: int = 0
    memory_mb: int = 0
    admins_only: bool = False
    accepting: bool = False
    used_cpus: int = 0
    used_memory_mb: int = 0

    def memory_for(self, shape: Shape) -> int:
        """A job that names no memory gets the same share of it as of the cores."""
        if shape.memory_mb is not None:
            return shape.memory_mb
        return max(1, self.memory_mb * shape.cpus // max(1, self.cpus))

    def admits(self, shape: Shape) -> bool:
        return shape.from_admin or not self.admins_only

    def is_big_enough(self, shape: Shape) -> bool:
        return shape.cpus <= self.cpus and self.memory_for(shape) <= self.memory_mb

    def has_room(self, shape: Shape, freed_cpus: int = 0, freed_memory_mb: int = 0) -> bool:
        return (
            self.used_cpus - freed_cpus + shape.cpus <= self.cpus
            and self.used_memory_mb - freed_memory_mb + self.memory_for(shape) <= self.memory_mb
        )


@dataclass(eq=False, slots=True)
class Job:
    id: int
    owner: int
    shape: Shape
    tasks: WaitingTasks = field(default_factory=WaitingTasks)
    priority: int = 0
    max_running: int | None = None
    paused: bool = False
    waiting_since: float = 0.0
    claims: int = 0

    @property
    def wants_claim(self) -> bool:
        below_limit = self.max_running is None or self.claims < self.max_running
        return self.tasks.count > 0 and below_limit and not self.paused


@dataclass(eq=False, frozen=True, slots=True)
class Claim:
    job: Job
    node: Node
    cpus: int
    memory_mb: int
    since: float


class Start(NamedTuple):
    claim: Claim
    task_index: int
    history: History
