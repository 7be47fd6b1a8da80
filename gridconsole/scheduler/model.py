"""What the scheduler decides about."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gridconsole.classad import Ad, Expression
from gridconsole.protocol import Gpu
from gridconsole.scheduler.policy import Booking, Rule
from gridconsole.scheduler.ranges import History, WaitingTasks


class Request(NamedTuple):
    """What a job asks for, and who asks."""

    cpus: int = 1
    memory_mb: int | None = None
    gpus: int = 0
    gpus_optional: bool = False
    gpu_model: str = ""
    gpu_memory_mb: int | None = None
    requirements: str = ""
    rank: str = ""
    attributes: tuple[tuple[str, str], ...] = ()
    time_limit_s: int | None = None
    rerunnable: bool = True
    owner_name: str = ""
    project: str | None = None
    from_admin: bool = False
    queue: str = ""
    nodes: int = 1  # Cores, memory and GPUs are for each.
    same: str = ""  # An attribute that all of a task's nodes must agree in.
    resources: tuple[tuple[str, int], ...] = ()  # Counted ones, for each task, by name in lower case.
    disk_mb: int | None = None
    exclusive: bool = False
    is_staged: bool = False
    avoids: tuple[str, ...] = ()  # The nodes that have lately failed to start it.
    os: str = ""  # linux, windows or any. Otherwise not Windows, unless its requirements or its queue ask about OpSys.
    runtimes: tuple[str, ...] = ()  # Those that could run its image, if it names one.
    serves: bool = False  # Its tasks are workers or a terminal, and are of no use without their callers' streams.

    def holds(self, booking: Booking) -> bool:
        if booking.user:
            return self.owner_name == booking.user
        return booking.project is not None and self.project == booking.project


@dataclass(eq=False, slots=True)
class Job:
    id: int
    owner: int
    request: Request
    tasks: WaitingTasks = field(default_factory=WaitingTasks)
    priority: int = 0
    max_running: int | None = None
    paused: bool = False
    submitted_at: float = 0.0
    waiting_since: float = 0.0
    claims: int = 0
    promised: int = 0  # Of those claims, the ones that await an eviction. Their tasks are still waiting.
    cache_keys: tuple[str, ...] = ()  # Of the files that its tasks need, the largest first.

    @property
    def wants_claim(self) -> bool:
        below_limit = self.max_running is None or self.claims < self.max_running
        return self.tasks.count > self.promised and below_limit and not self.paused


class Amount(NamedTuple):
    cpus: int = 0
    memory_mb: int = 0

    @staticmethod
    def total(amounts: Iterable["Amount"]) -> "Amount":
        cpus = memory_mb = 0
        for each in amounts:
            cpus, memory_mb = cpus + each.cpus, memory_mb + each.memory_mb
        return Amount(cpus, memory_mb)

    @staticmethod
    def largest(amounts: Iterable["Amount"]) -> "Amount":
        cpus = memory_mb = 0
        for each in amounts:
            cpus, memory_mb = max(cpus, each.cpus), max(memory_mb, each.memory_mb)
        return Amount(cpus, memory_mb)


class Reservation(NamedTuple):
    """A rule or a booking, as it bears on one slot."""

    source: Rule | Booking
    gpus: frozenset[int]  # Positions among the slot's. While one of them is free, `per_gpu` is kept for it.
    per_gpu: Amount
    lend: bool
    is_active: bool = True
    whole_slot: bool = False


@dataclass(eq=False, slots=True)
class Slot:
    node: "Node"
    number: int  # 0 for a whole node that is carved up on demand.
    cpus: int
    memory_mb: int
    gpus: tuple[Gpu, ...]
    ad: Ad
    start: Expression
    rank: Expression
    reservations: tuple[Reservation, ...] = ()
    owner: str = ""  # The project that has first claim on it.
    has_evictable_caps: bool = False
    is_scavenged: bool = False
    withheld: tuple[Gpu, ...] = ()  # Those of its GPUs that are left out of `gpus`, though its ad counts them.
    traits: Hashable = None  # All that matching reads of it, apart from its ad.
    spare: Amount = field(default_factory=Amount)  # No less than what a job that takes no GPU could have of it now.

    @property
    def name(self) -> str:
        return f"slot{self.number or 1}@{self.node.name}"


@dataclass(slots=True)
class Load:
    """What claims hold on a node. It is counted for the whole node, so that changing its slots cannot overbook it."""

    cpus: int = 0
    memory_mb: int = 0
    gpus: set[str] = field(default_factory=set)
    slots: set[int] = field(default_factory=set)
    ends_by: float = 0.0  # Roughly.
    disk_mb: int = 0

    @classmethod
    def of(cls, claims: Iterable["Claim"]) -> "Load":
        load = cls()
        for claim in claims:
            load.add(claim)
        return load

    def add(self, claim: "Claim") -> None:
        self.cpus += claim.cpus
        self.memory_mb += claim.memory_mb
        self.disk_mb += claim.job.request.disk_mb or 0
        if claim.gpus:
            self.gpus.update(claim.gpus)
        self.slots.add(claim.slot)
        if (end := claim.since + (claim.asked.time_limit_s or claim.predicted_s)) > self.ends_by:
            self.ends_by = end


class Power(NamedTuple):
    """What is known of a node's draw, in watts."""

    idle_w: float | None = None
    busy_w: float | None = None  # If these are declared, the measurement is not used.
    measured_w: float | None = None
    measured_at: float = 0.0
    per_core_w: float = 0.0  # What a new task is expected to add to the measurement.
    per_gpu_w: float = 0.0


# The pauses that end with no one's help.
STOPPED = "stopped until work needs it"
BENCHMARKING = "being benchmarked"
RECLAIMED = "in its owner's hands for now"


@dataclass(eq=False, slots=True)
class Node:
    id: int
    name: str
    cpus: int = 0
    memory_mb: int = 0
    gpus: tuple[Gpu, ...] = ()
    system: str = ""
    architecture: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)  # Custom ones, as expression text.
    utc_offset_s: int = 0
    load_average: float = 0.0
    disk_free_mb: int = 0
    admins_only: bool = False
    online: bool = False
    accepting: bool = False
    kept_for: int | None = None  # The id of a wide job for which the scheduler is keeping smaller ones off.
    multi_node: bool = True  # Whether its agent can take part in a task on several nodes.
    withheld_gpus: frozenset[str] = frozenset()  # Sick, or in use outside the grid.
    pause: str = ""  # Why it is not accepting, unless it is offline or drained. It completes "It is ...".
    power: Power = field(default_factory=Power)
    is_elastic: bool = False  # It is stopped once it has been idle for long enough.
    can_stage: bool = True  # Whether its agent handles a job's files, checkpoints and dialect.
    scratch_used_mb: int = 0  # Of what its tasks have asked for.
    only_for: str = ""  # The one user whose jobs it takes, if its agent runs as that user.
    containers: tuple[str, ...] = ()  # The programs that it runs images with.
    keyboard_idle_s: int | None = None
    owner_load: float | None = None
    whole_memory_mb: int = 0  # If `memory_mb` leaves out what its owner is using.
    can_stream: bool = True

    slots: list[Slot] = field(default_factory=list)
    claims: dict["Claim", None] = field(default_factory=dict)
    load: Load = field(default_factory=Load)


@dataclass(eq=False, slots=True)
class Claim:
    job: Job
    node: Node
    cpus: int
    memory_mb: int
    since: float
    gpus: tuple[str, ...] = ()
    slot: int = 0
    borrowed: bool = False  # It began on capacity that a reservation lends.
    borrowed_gpus: bool = False  # It has GPUs that are kept for others, and could take them only by borrowing.
    eviction: str = ""  # Why it is being ended, if it is.
    is_promise: bool = False
    gang: tuple["Claim", ...] = ()  # All the claims of a task on several nodes, of which the first runs its command.
    is_streaming: bool = False  # It is being kept for one short task after another.

    # Set when it is booked.
    asked: Request = field(default_factory=Request)  # The job may be edited before the claim is released.
    predicted_s: float = 0.0
    beyond_cap: bool = False

    @property
    def leads(self) -> bool:
        """Whether it stands for its task in what is counted by the task."""
        return not self.gang or self.gang[0] is self

    @property
    def of_task(self) -> tuple["Claim", ...]:
        """This one, and any others that its task holds."""
        return self.gang or (self,)


def join(claims: Iterable[Claim]) -> None:
    """Makes them one task's, the first of them its lead."""
    gang = tuple(claims)
    for claim in gang if len(gang) > 1 else ():
        claim.gang = gang


class Start(NamedTuple):
    claim: Claim
    task_index: int
    history: History


class Plan(NamedTuple):
    starts: list[Start]
    evictions: list[Claim]  # Each holds its resources until it is released.
