"""A pool's unfinished work as its controller remembers it. Times are seconds since the epoch."""

from dataclasses import dataclass, field

from gridconsole import protocol
from gridconsole.classad import Expression
from gridconsole.control.parking import Parking, Span, Standing
from gridconsole.jobs.models import Job
from gridconsole.pools.gpu_status import GpuStatus
from gridconsole.protocol import Check, Close, Facts, Result, Scores, Usage
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.ranges import History


@dataclass(eq=False, slots=True, kw_only=True)
class LiveJob(scheduling.Job):
    task_count: int
    retries: int
    is_held: bool
    is_cancelled: bool
    completed: int
    failed: int
    started_at: float | None
    finished_at: float | None
    running: int = 0
    typical_s: float | None = None
    open_claims: set["LiveClaim"] = field(default_factory=set)
    parking: Parking = field(default_factory=Parking)
    start_after: float | None = None
    after_any: bool = False
    cancel_if_stranded: bool = False
    is_stranded: bool = False
    periodic: dict[str, Expression] = field(default_factory=dict)  # By action: hold, release or remove.
    held_at: float = 0.0  # When `periodic` last held a task.
    checkpoints: bool = False
    has_groups: bool = False  # True of any staged job, until a look has found none.
    can_reopen: bool = False  # A job of workers, which a call would start again. A hold keeps it unfinished.

    @property
    def is_finished(self) -> bool:
        is_waiting = self.tasks.count or self.parked or (self.is_held and self.can_reopen)
        return not self.open_claims and (self.is_cancelled or not is_waiting)

    @property
    def parked(self) -> int:
        """Queued tasks that are not in line."""
        return self._count(Standing.BLOCKED) + self._count(Standing.HELD) if self.parking else 0

    @property
    def cancelled(self) -> int:
        return self.remaining if self.is_cancelled else self._count(Standing.CANCELLED)

    def _count(self, standing: Standing) -> int:
        """One that is still running counts as that."""
        if not (count := self.parking.counts[standing]) or standing is Standing.BLOCKED:
            return count
        spans = (claim.parked_span for claim in self.open_claims)
        return count - sum(span is not None and span.standing == standing for span in spans)

    @property
    def remaining(self) -> int:
        """Tasks that are queued, or that were cancelled."""
        return self.task_count - self.running - self.completed - self.failed

    @property
    def state(self) -> Job.State:
        if self.is_cancelled:
            return Job.State.CANCELLED
        if self.is_finished:
            ended_well = Job.State.COMPLETED if self.completed else Job.State.CANCELLED
            return Job.State.FAILED if self.failed else ended_well
        if self.is_held or (not self.running and 0 < self._count(Standing.HELD) == self.remaining - self.cancelled):
            return Job.State.HELD
        return Job.State.RUNNING if self.running else Job.State.QUEUED


@dataclass(eq=False, slots=True, kw_only=True)
class LiveNode(scheduling.Node):
    heard_at: float
    incarnation: str
    credential_digest: str | None = None
    is_held_back: bool = False  # Drained or stopped.
    is_mirrored: bool = False  # Another scheduler runs it, and says what its size and state are.
    is_console_host: bool = False
    quarantined: bool = False
    moving_to: int | None = None
    epoch_offset: int = 0
    admins_only_if_shared: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    reported: Facts | None = None  # As the agent last sent them, before they were checked.
    # The socket on which this controller last had the node's full state. Until it has had one, nothing is sent.
    connection: str | None = None
    rests_until: float | None = None
    facts: Facts | None = None
    usage: Usage | None = None
    open_claims: set["LiveClaim"] = field(default_factory=set)
    busy_at: float | None = None
    gpu_statuses: list[GpuStatus] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    cpu_power_w: float | None = None
    scores: Scores | None = None
    benchmark_request: int = 0
    benchmark_answered: int = 0
    cached: list[str] = field(default_factory=list)
    standing: protocol.Standing | None = None  # As its agent last said.
    rule_name: str = ""  # Of its scavenging rule.
    refusal: str = ""  # Why nothing starts under that rule now.

    @property
    def failing_check(self) -> str:
        return next((f"{each.name}: {each.text or 'it failed'}" for each in self.checks if not each.passed), "")

    @property
    def is_monitor_only(self) -> bool:
        return bool(self.facts and self.facts.monitor_only)

    @property
    def can_benchmark(self) -> bool:
        return bool(self.facts and self.facts.can_benchmark) and not self.is_monitor_only

    @property
    def is_benchmarking(self) -> bool:
        return self.can_benchmark and self.benchmark_request > self.benchmark_answered

    @property
    def is_in_service(self) -> bool:
        is_resting = self.is_held_back or self.quarantined or self.rests_until is not None or self.is_benchmarking
        is_unfit = self.moving_to or self.failing_check or self.is_monitor_only or self.refusal
        return self.connection is not None and not (is_resting or is_unfit)


@dataclass(eq=False, slots=True)
class LiveClaim:
    id: int
    job: LiveJob
    node: LiveNode
    booking: scheduling.Claim
    progress_at: float
    attempts: dict[int, "LiveAttempt"] = field(default_factory=dict)  # In the order that they were sent.
    retired: bool = False  # It gets no more tasks, and those that have not started are wanted back.
    tasks_sent: int = 0
    output_bytes: int = 0
    gang: "LiveGang | None" = None

    @property
    def is_member(self) -> bool:
        """Whether it only holds its node for a gang. Its one attempt then has the claim's id, and is not stored."""
        return not self.booking.leads

    @property
    def must_close(self) -> bool:
        """An evicted gang's members outlast the command, which could otherwise fail of losing them."""
        is_evicted = bool(self.booking.eviction) and not self.is_member
        return self.job.is_cancelled or is_evicted or bool(self.parked_span or (self.gang and self.gang.results))

    @property
    def parked_span(self) -> Span | None:
        """Where its running task is, if that has been held or cancelled."""
        if not self.job.parking or self.is_member:
            return None
        running = (each for each in self.attempts.values() if each.started_at is not None)
        return next(filter(None, (self.job.parking.at(each.index) for each in running)), None)

    def close_order(self) -> Close:
        span = self.parked_span
        will_resume = span.standing == Standing.HELD if span else bool(self.booking.eviction)
        return Close(self.id, list(self.attempts), will_resume and not (self.job.is_cancelled or self.is_member))

    @property
    def unstarted(self) -> list[int]:
        return [attempt.id for attempt in self.attempts.values() if attempt.started_at is None]


@dataclass(eq=False, slots=True)
class LiveGang:
    """The claims of one attempt on several nodes. They open together and close together."""

    claims: list[LiveClaim]
    is_setting_up: bool = False  # The lead has certainly not been sent the command.
    is_closing: bool = False
    results: dict[LiveClaim, Result] = field(default_factory=dict)  # In the order that they came.

    def __post_init__(self) -> None:
        for claim in self.claims:
            claim.gang = self

    @property
    def lead(self) -> LiveClaim:
        return self.claims[0]

    @property
    def members(self) -> list[LiveClaim]:
        return self.claims[1:]

    def give_members_their_parts(self) -> None:
        (whole,) = self.lead.attempts.values()
        for each in self.members:
            each.attempts[each.id] = LiveAttempt(each.id, each, whole.index, whole.history, whole.sent_at)


@dataclass(eq=False, slots=True)
class LiveAttempt:
    id: int
    claim: LiveClaim
    index: int
    history: History  # The task's, before this attempt.
    sent_at: float
    started_at: float | None = None
    account: str = ""
    note: str = ""
    suspension: str = ""
    released_from: Span | None = None  # A hold that was lifted while the attempt was being ended for it.

    @property
    def number(self) -> int:
        return self.history.attempts + 1
