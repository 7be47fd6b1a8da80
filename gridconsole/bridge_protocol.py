"""What a bridge and the console exchange, as MessagePack over HTTP. The bridge makes every request.

A bridge says `Hello`, and then sends numbered reports of what has changed. If the console finds one out of turn, the
bridge says `Hello` again and sends everything. New fields need defaults.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gridconsole.formats.accounting.records import Record
from gridconsole.protocol import MAX_GPUS, Amount, Gpu, Measure, Staging, Text, Timestamp, Uuid, Variant, Word

NODES = "nodes"  # The source that lists machines. Every other source is a queue of jobs.
MAX_JOBS_PER_REPORT = 200
MAX_ITEMS_PER_REPORT = 2000
MAX_READ_BYTES = 1024 * 1024
MAX_NAMED = 60
RESERVATION_MARK = '"a reservation rule of gridconsole"'  # In a clause of START, so that it can be put in words.

_NO_NUL = r"^[^\x00]*\Z"
Line = Annotated[str, Meta(max_length=200, pattern=_NO_NUL)]
LongText = Annotated[str, Meta(max_length=32_768, pattern=_NO_NUL)]
Indices = Annotated[str, Meta(max_length=600_000, pattern=r"^[-0-9,:]+\Z")]
QuotedPath = Annotated[str, Meta(max_length=12_288, pattern=r"^[!-~]*\Z")]  # Percent-encoded, as it need not be UTF-8.
Scheduler = Literal["htcondor", "slurm"]
TaskState = Literal["queued", "blocked", "held", "running", "completed", "failed", "cancelled"]
ENDED = ("completed", "failed", "cancelled")


def folder_of(job_id: int, tag: str) -> str:
    """Where a bridge keeps a submitted job's files, within its account's home."""
    return f"gridconsole/job-{job_id}-{tag[-6:]}"


# Jobs


class Place(Struct, frozen=True, array_like=True):
    """What a task holds on one node."""

    node: Line
    cpus: Amount
    memory_mb: Amount
    gpus: Amount
    gpu_uuids: Annotated[tuple[Uuid, ...], Meta(max_length=MAX_GPUS)] = ()  # Empty if the scheduler does not say.


class Run(Struct, frozen=True, omit_defaults=True):
    started_at: Timestamp
    places: Annotated[tuple[Place, ...], Meta(min_length=1, max_length=20_000)]
    ended_at: Timestamp | None = None
    exit_code: Amount | None = None
    cpu_s: Measure | None = None
    peak_memory_mb: Amount | None = None
    output: tuple[QuotedPath, QuotedPath] = ("", "")
    output_is_guessed: bool = False


class Tasks(Struct, frozen=True, omit_defaults=True):
    """Some of a job's tasks that stand alike. One with a `run` is alone."""

    indices: Indices
    state: TaskState
    reason: Text = ""
    run: Run | None = None


class JobFacts(Struct, frozen=True, omit_defaults=True):
    """Amounts are for each node of a task."""

    account: Word
    submitted_at: Timestamp
    name: Line = ""
    queue: Word = ""
    tag: Word = ""
    nodes: Amount = 1
    cpus: Amount = 1
    memory_mb: Amount | None = None
    gpus: Amount = 0
    gpu_model: Line = ""
    time_limit_s: Amount | None = None
    max_running: Amount | None = None
    command: Text = ""
    cwd: Text = ""
    requirements: LongText = ""
    why: Word = ""  # The key of a `Diagnosis`.
    is_recalled: bool = False  # From history, which knows less than the queue did.


class JobNews(Struct, frozen=True):
    key: Word  # The scheduler's id for the whole array or cluster.
    facts: JobFacts | None
    tasks: tuple[Tasks, ...]


class Finding(Struct, frozen=True):
    kind: Literal["requirements", "start", "resource", "busy", "reservation", "node", "limit"]
    text: Text
    lasting: bool
    count: Amount = 0  # Of the nodes that it rules out, of which some are named.
    nodes: Annotated[tuple[Line, ...], Meta(max_length=MAX_NAMED)] = ()


class Diagnosis(Struct, frozen=True, omit_defaults=True):
    """Why jobs of one kind wait."""

    summary: Text
    needs_action: bool = False
    public_summary: Text = ""  # If the summary quotes the job.
    node_count: Amount = 0
    suited: Finding | None = None
    findings: Annotated[tuple[Finding, ...], Meta(max_length=50)] = ()


# Machines and settings


class Slot(Struct, frozen=True, array_like=True):
    name: Line
    kind: Word
    state: Word
    cpus: Amount
    memory_mb: Amount
    gpus: Amount
    job: Word = ""


class NodeFacts(Struct, frozen=True, omit_defaults=True):
    name: Line
    state: Word  # In the scheduler's words.
    cpus: Amount
    memory_mb: Amount
    gpus: Annotated[tuple[Gpu, ...], Meta(max_length=MAX_GPUS)] = ()
    used: tuple[Amount, Amount, Amount] = (0, 0, 0)  # Cores, memory and GPUs.
    host: Line = ""
    online: bool = True
    stopped: bool = False  # To save power.
    draining: bool = False
    unavailable: Line = ""  # Any other cause that keeps work off it. It completes "It is ...".
    reason: Line = ""
    system: Word = ""
    architecture: Word = ""
    load_average: Measure = 0.0
    attributes: Annotated[tuple[tuple[Word, LongText], ...], Meta(max_length=100)] = ()
    slots: Annotated[tuple[Slot, ...], Meta(max_length=4096)] = ()
    start: LongText = ""


class Limits(Struct, frozen=True, omit_defaults=True):
    """A Slurm QOS."""

    name: Word
    min_cpus: Amount | None = None
    max_cpus: Amount | None = None
    max_running_per_user: Amount | None = None
    max_queued_per_user: Amount | None = None


class Partition(Struct, frozen=True, omit_defaults=True):
    name: Word
    state: Word = "UP"
    is_default: bool = False
    max_time_s: Amount | None = None
    default_time_s: Amount | None = None
    exclusive: bool = False
    priority_tier: Amount = 1
    accounts: Annotated[tuple[Word, ...], Meta(max_length=1000)] = ()
    limits: Limits | None = None


class Reservation(Struct, frozen=True, omit_defaults=True):
    name: Word
    starts_at: Timestamp
    ends_at: Timestamp
    nodes: tuple[Line, ...] = ()
    users: Text = ""
    accounts: Text = ""
    is_maintenance: bool = False


class Settings(Struct, frozen=True, omit_defaults=True):
    partitions: Annotated[tuple[Partition, ...], Meta(max_length=1000)] = ()
    reservations: Annotated[tuple[Reservation, ...], Meta(max_length=1000)] = ()
    has_limits: bool = False  # Whether there is an accounting database to hold them.
    enforces_limits: bool = False


class SetupCheck(Struct, frozen=True):
    name: Word
    passed: bool
    text: Text  # If it failed: what is missing, and how to grant it.


# From a bridge to the console


class Hello(Struct):
    incarnation: Word  # It changes when the record of which orders were begun may have been lost.
    allows_control: bool
    runs_as: Word
    agent_version: Word


class Cursor(Struct, frozen=True):
    """History has been read between these times."""

    since: Timestamp
    until: Timestamp


class Standing(Struct, frozen=True):
    """Closes a poll of a source."""

    title: Line
    age_s: Measure | None  # None if the poll failed or came back partial.
    took_s: Measure
    next_in_s: Measure
    problem: Text = ""
    history: Cursor | None = None
    history_problem: Text = ""


class Report(Struct, omit_defaults=True):
    session: Word
    number: Amount
    source: Line
    jobs: Annotated[list[JobNews], Meta(max_length=MAX_JOBS_PER_REPORT)] = []
    diagnoses: Annotated[list[tuple[Word, Diagnosis | None]], Meta(max_length=MAX_ITEMS_PER_REPORT)] = []
    records: Annotated[list[Record], Meta(max_length=MAX_ITEMS_PER_REPORT)] = []
    nodes: Annotated[list[NodeFacts], Meta(max_length=MAX_ITEMS_PER_REPORT)] = []
    unlisted_nodes: Annotated[list[Line], Meta(max_length=MAX_ITEMS_PER_REPORT)] = []
    settings: Settings | None = None
    checks: Annotated[list[SetupCheck], Meta(max_length=100)] | None = None
    standing: Standing | None = None


class Outcome(Struct, omit_defaults=True):
    order: int
    state: Literal["done", "refused", "uncertain"]
    text: Text = ""
    source: Line = ""  # These two say what a submission became.
    key: Word = ""


class Asking(Struct):
    """For orders, or for reads."""

    session: Word
    outcomes: Annotated[list[Outcome], Meta(max_length=MAX_ITEMS_PER_REPORT)] = []


class Piece(Struct, omit_defaults=True):
    """Answers a `Read`."""

    ticket: Word
    size: Annotated[int, Meta(ge=0, le=2**62)] = 0  # Of the whole file.
    data: Annotated[bytes, Meta(max_length=MAX_READ_BYTES)] = b""
    problem: Text = ""
    is_absent: bool = False  # The problem is only that there is no such file, or none yet.


# From the console to a bridge


class Welcome(Struct):
    session: str
    unfinished: dict[str, dict[str, str]]  # By source and key, the indices of the tasks not yet known to have ended.
    history: dict[str, Cursor]
    diagnoses: dict[str, list[str]]
    nodes: list[str]


class Wait(Struct):
    key: str
    when: Literal["succeeded", "failed", "ended", "started"]
    by_task: bool = False
    task: int | None = None


class Submission(Struct, kw_only=True):
    """`JobRequest` explains each field."""

    id: int
    name: str
    command: list[str]
    script: str
    env: dict[str, str]
    cwd: str
    cwd_fallback: bool
    umask: int | None
    indices: str
    max_running: int | None
    hold: bool
    queue: str
    project: str
    nodes: int
    cpus: int
    memory_mb: int | None
    disk_mb: int | None
    exclusive: bool
    gpus: int
    gpu_model: str
    gpu_memory_mb: int | None
    time_limit_s: int | None
    rerunnable: bool
    retries: int
    priority: int
    resources: dict[str, int]
    requirements: str
    rank: str
    attributes: dict[str, str]
    periodic_hold: str
    periodic_release: str
    periodic_remove: str
    start_after: float | None
    after: list[Wait]
    after_any: bool
    cancel_if_stranded: bool
    staging: Staging
    groups: list[tuple[int, Variant]]  # Each from this index up to the next one's.
    # For a script in the scheduler's own language, which then reads it: the fields that its directives give.
    left_to_script: list[str] | None = None


class Order(Struct, tag=True):
    id: int


class Submit(Order):
    account: str
    tag: str
    job: Submission


class Act(Order):
    action: Literal["cancel", "hold", "release"]
    source: str
    key: str
    actor: str
    account: str = ""  # Whose rights to use. Empty for the bridge's own.
    indices: str = ""  # Empty for every task.


class Drain(Order):
    nodes: list[str]
    reason: str


class Resume(Order):
    nodes: list[str]


class SetStart(Order):
    nodes: list[str]
    clauses: str  # Added to each machine's own START. Empty takes ours away.


class SetPartition(Order):
    name: str
    settings: dict[str, str]
    is_new: bool = False
    qos: str = ""
    qos_settings: dict[str, str] = {}


class RemovePartition(Order):
    name: str


class Reserve(Order):
    reservation: Reservation


class Unreserve(Order):
    name: str


Change = Drain | Resume | SetStart | SetPartition | RemovePartition | Reserve | Unreserve
AnyOrder = Submit | Act | Change


class Read(Struct):
    ticket: str
    source: str
    account: str
    path: str
    start: int  # Negative for the file's end.
    length: int
