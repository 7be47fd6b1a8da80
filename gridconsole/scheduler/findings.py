"""What the scheduler can tell people: why a job waits, and what a policy would do."""

from dataclasses import dataclass, field
from typing import Literal

ReasonKind = Literal["requirements", "start", "resource", "busy", "reservation", "booking", "node", "limit"]


@dataclass(frozen=True)
class Places:
    nodes: list[str] = field(default_factory=list)  # Those that it holds for entirely.
    slots: list[str] = field(default_factory=list)  # Single fixed slots of other nodes, as slot2@node.
    unnamed: int = 0  # More nodes, which a bridge has only counted.

    def __bool__(self) -> bool:
        return bool(self.nodes or self.slots or self.unnamed)


@dataclass(frozen=True)
class Reason:
    """One thing that rules nodes out. A node may be ruled out for several."""

    kind: ReasonKind
    text: str
    places: Places
    lasting: bool  # Otherwise waiting will overcome it.


@dataclass(frozen=True)
class Explanation:
    summary: str  # It ends with the advice.
    needs_action: bool  # Waiting alone will not start it.
    public_summary: str  # The same, for those who may not see the job's expressions.
    advice: str = ""  # The smallest change that would let it run.
    node_count: int = 0
    suited: Places = field(default_factory=Places)  # Where it could run, given time.
    reasons: list[Reason] = field(default_factory=list)
    has_room: bool = False  # Enough nodes could take it now, limits and its turn aside.


@dataclass(frozen=True)
class Lint:
    field: str  # Such as `start` or `reservations.0.jobs`.
    text: str


@dataclass(frozen=True)
class JobEffect:
    """Waiting jobs for which the same number of slots would suit, before and after."""

    job_ids: list[int]  # The first few.
    job_count: int
    slots_before: int
    slots_after: int
    gained: Places
    lost: Places


@dataclass(frozen=True)
class Reach:
    """The nodes that a queue selects, online or not, and what the slots that it selects have in all."""

    nodes: list[str] = field(default_factory=list)
    cpus: int = 0
    gpus: int = 0


@dataclass(frozen=True)
class Preview:
    node_count: int
    slot_count: int
    accepting: Places  # Whose START could accept some job.
    refusing: Places  # Whose START can match nothing.
    groups: list[Places]  # What each group selects, in the policy's order.
    reservations: list[Places]  # Where each rule keeps something.
    queues: list[Reach]
    warnings: list[Lint]
    effects: list[JobEffect]  # Only those that differ; jobs left with nowhere come first.
    waiting_jobs: int
    is_complete: bool  # False if time ran out before every waiting job was matched.
    scavenging: list[Places] = field(default_factory=list)  # The nodes that would follow each rule.


@dataclass(frozen=True)
class KnownAttribute:
    name: str
    of: Literal["node", "job"]
    description: str
    values: list[str]  # Some that occur in the pool, as expression text.


@dataclass(frozen=True)
class SlotState:
    """A slot as it stands, for a node's page."""

    number: int
    is_fixed: bool
    cpus: int
    memory_mb: int
    gpu_uuids: list[str]
    attributes: dict[str, str]  # Its whole ad: names to expression text.
    start: str
    reservations: list[str]  # A sentence for each rule and booking that applies to it.
    reserved_cpus: int  # Idle now, and kept by those.
    reserved_memory_mb: int
    booked_gpu_uuids: list[str]
