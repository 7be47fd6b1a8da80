"""The messages that agents and the console exchange, as MessagePack over one WebSocket.

Any of them may arrive twice, late or never. Each is therefore safe to repeat, and `State` lets the controller find and
repair whatever went missing. New fields need defaults; anything else needs a new VERSION.
"""

import zlib
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

VERSION = 1
VERSION_HEADER = "Grid-Protocol"
JOIN_PATH = "agent/join"
SOCKET_PATH = "agent/socket"
OUTPUT_PATH = "agent/output"
BLOBS_PATH = "agent/blobs"
BUNDLES_PATH = "agent/bundles"
HANDED_PATH = "agent/handed"
SHARED_PATH = "agent/shared"
PACKAGES_PATH = "agent/packages"
BRIDGE_PATH = "agent/bridge"

HEARTBEAT_S = 5.0
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
INLINE_OUTPUT_BYTES = 16 * 1024
MAX_CHUNK_BYTES = 1024 * 1024
MAX_TEXT_LENGTH = 1000
MAX_WORD_LENGTH = 100
MAX_GPUS = 256
MAX_PACKET_BYTES = 128 * 1024
MAX_CHECKS = 32
MAX_LISTED_PER_GPU = 8  # Of Xids, and of processes.
MAX_VARIANT_BYTES = 64 * 1024
MAX_CACHE_KEYS = 256
SIGNALS = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "URG", "XCPU", "TSTP", "CONT", "WINCH")

# An agent is not trusted: these bounds keep whatever it says storable in either database.
Id = Annotated[int, Meta(ge=0, le=2**62)]
Amount = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Measure = Annotated[float, Meta(ge=0, le=1e12)]
Timestamp = Annotated[float, Meta(ge=0, le=1e10)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00]*\Z")]
Word = Annotated[str, Meta(max_length=MAX_WORD_LENGTH, pattern=r"^[^\x00]*\Z")]
Uuid = Annotated[str, Meta(pattern=r"^[A-Za-z0-9/-]{1,100}\Z")]
InlineBytes = Annotated[bytes, Meta(max_length=INLINE_OUTPUT_BYTES)]
StreamName = Literal["stdout", "stderr"]
STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")
BundleKind = Literal["outputs", "checkpoint"]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
PacketBytes = Annotated[bytes, Meta(max_length=MAX_PACKET_BYTES)]
CallerId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
CacheKey = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]


def cache_key(digest: str) -> str:
    """Enough of a digest to steer a job by, and too little to fetch or open anything."""
    return digest[:12]


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    LOST = "lost"  # It may have run, but through no fault of its own it has no result.
    RETURNED = "returned"  # It never started, and never will on this claim.


# From the console to an agent


class Account(Struct):
    """Whose work it is. A root agent turns this into a Unix account."""

    user_id: int
    user_name: str
    unix_name: str = ""
    unix_name_required: bool = False


class Host(Struct, array_like=True):
    name: str
    cpus: int


class Gang(Struct):
    """The nodes of a task that has several, and which of them this is.

    The first runs the command. Each other is a member: its claim is given a task that runs nothing, starts once the
    node is ready for commands from the rest, and lasts until the claim is closed.
    """

    hosts: list[Host]
    position: int


class Input(Struct, omit_defaults=True):
    """Stored bytes that are put at `path` in the task's scratch folder, or unpacked there if they are a tar archive."""

    digest: str
    size: int
    path: str
    unpack: bool = False
    executable: bool = False


class Take(Struct, omit_defaults=True):
    """A file or folder that is put at `path` in the task's scratch folder, as it is when the task starts."""

    source: str
    path: str
    executable: bool = False


class Handed(Input):
    """A result of an earlier step."""

    take: int = 0  # The position of the one that it answers, among the task's.
    kept_at: float = 0.0


class Package(Struct):
    """A tar archive that is unpacked once on each node, and only read from then on."""

    name: str
    version: str
    digest: str
    size: int

    @property
    def variable(self) -> str:
        """The one that gives a task its folder."""
        return "GRID_PACKAGE_" + "".join(each if each.isalnum() else "_" for each in self.name.upper())


class OutputFile(Struct, omit_defaults=True):
    path: str
    to: str = ""
    optional: bool = False


class Checkpointing(Struct):
    files: list[str]
    signal: str
    grace_s: int
    exit_code: int | None = None


class TimeWarning(Struct):
    signal: str
    before_s: int
    to: Literal["command", "children"]


class Workers(Struct):
    idle_s: int


class Terminal(Struct):
    idle_s: int


class Staging(Struct, omit_defaults=True):
    """All that a job wants around its command. It needs `can_stage`, and jobs store it. `JobRequest` explains each."""

    dialect: str = ""
    placeholders: bool = False
    arguments: list[str] = []
    stdin: str = ""
    stdout: str = ""
    stderr: str = ""
    append: bool = False
    inputs: list[Input] = []
    takes: list[Take] = []
    packages: list[Package] = []
    outputs: list[OutputFile] = []
    keep_changed: bool = False
    keep_stdout: bool = False
    results_to: str = ""
    checkpoint: Checkpointing | None = None
    time_warning: TimeWarning | None = None
    has_groups: bool = False
    workers: Workers | None = None  # These two need `can_stream`.
    terminal: Terminal | None = None


class Variant(Struct, omit_defaults=True):
    """How one task differs from its job. `env`, `inputs` and `takes` add to the job's, and the rest replace it."""

    command: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    inputs: list[Input] | None = None
    takes: list[Take] | None = None
    outputs: list[OutputFile] | None = None
    results_to: str | None = None
    resume_from: Input | None = None  # Its latest checkpoint, to be unpacked in its working folder.
    handed: list[Handed] = []  # What earlier steps kept, of all that it takes. The agent asks at `HANDED_PATH`.


class Work(Struct):
    """What every task on a claim has in common."""

    job_id: int
    account: Account
    command: list[str]
    script: str
    env: dict[str, str]
    cwd: str
    cwd_required: bool
    cpus: int
    memory_mb: int
    time_limit_s: int | None
    stream_limit_bytes: int
    umask: int | None = None
    gpus: list[str] = []  # Their UUIDs.
    gang: Gang | None = None
    staging: Staging | None = None
    disk_mb: int | None = None
    image: str = ""  # A container's. It needs one of `Facts.containers` that can run it.
    attributes: dict[str, str] = {}  # The job's, for a node that has a `Scavenging` rule, as expression text.
    # The rest come only with `staging`.
    name: str = ""
    queue: str = ""
    project: str = ""
    part_of: int | None = None

    @property
    def is_for_member(self) -> bool:
        return self.gang is not None and self.gang.position > 0


class Task(Struct, array_like=True):
    attempt: int
    index: int
    number: int


class Assign(Struct, tag=True):
    """Run these in turn. The first assignment to a claim carries its work."""

    claim: int
    tasks: list[Task]
    work: Work | None = None
    variants: dict[int, Variant] = {}  # By attempt.


class Recall(Struct, tag=True):
    """Give back whichever of these have not started."""

    claim: int
    attempts: list[int]


class Close(Struct, tag=True):
    """End whatever runs on the claim, give back the rest of these attempts, and take no more."""

    claim: int
    attempts: list[int]
    will_resume: bool = False  # The running task is to go on elsewhere or later, so it may checkpoint first.


class SetTimeLimit(Struct, tag=True):
    claim: int
    time_limit_s: int | None


class Committed(Struct, tag=True):
    """These results are on disk, or unwanted, so the agent may forget them."""

    claim: int
    attempts: list[int]


Command = Assign | Recall | Close | SetTimeLimit | Committed


class Orders(Struct, tag=True):
    epoch: int
    incarnation: str
    commands: list[Command]


class Resync(Struct, tag=True):
    """Asks for a `State` now."""


class Relay(Struct, tag=True):
    """A packet between two nodes of a gang, which web passes on unread. It also goes from an agent to the console."""

    claim: Id  # On the node that is sending or receiving this message.
    peer: Amount  # The other node's position.
    packet: PacketBytes


class Stream(Struct, tag=True, omit_defaults=True):
    """A packet between a task and one of its owner's callers, either way. It needs `can_stream`."""

    claim: Id
    attempt: Id
    caller: CallerId
    line: Amount = 0
    packet: PacketBytes = b""
    refusal: Text = ""  # From a node: that line is no more.
    gone_for_s: float | None = None  # From web: the caller has gone, and is to be forgotten unless it is back by then.


class Benchmark(Struct, tag=True):
    """Measure the machine and these GPUs. It is repeated until `Scores` answers it, and needs `can_benchmark`."""

    request: int
    gpus: list[str]


class Upgrade(Struct, tag=True):
    """Become this build, fetched from the console. It may be repeated, and needs `can_upgrade`."""

    request: int
    build: str


class Refresh(Struct, tag=True):
    """A package has a new version, so ask at `PACKAGES_PATH` what is worth fetching. It needs `can_stage`."""


class Scavenging(Struct, frozen=True):
    """When the node is its owner's, as expressions for the agent to evaluate. `formats/scavenging.py` has the rest."""

    name: str
    start: str
    suspend: str
    resume: str
    preempt: str
    kill: str
    attributes: tuple[tuple[str, str], ...] = ()  # Those of the node that they read.
    opens_monitor: bool = False  # It names this node, which may therefore work though it was started only to monitor.

    @property
    def digest(self) -> str:
        return f"{zlib.crc32(msgspec.msgpack.encode(self)):08x}"


class Scavenge(Struct, tag=True):
    """Keep to this rule, or to none. It is repeated until `Standing.rule` agrees, and needs `can_scavenge`."""

    rule: Scavenging | None


ToAgent = Orders | Resync | Relay | Stream | Benchmark | Upgrade | Refresh | Scavenge


# From an agent to the console


class Gpu(Struct, frozen=True):
    """A device that can be given to a task: a whole card, or one MIG instance."""

    uuid: Uuid
    model: Text
    memory_mb: Amount
    capability: Measure | None = None
    simulated: bool = False


class Facts(Struct):
    cpus: Amount
    memory_mb: Amount
    disk_mb: Id
    system: Text
    architecture: Text
    agent_version: Text
    shared_account: Text  # The one account that every job runs as, or empty when each user gets their own.
    gpus: Annotated[list[Gpu], Meta(max_length=MAX_GPUS)] = []
    attributes: Annotated[dict[Text, Text], Meta(max_length=100)] = {}  # Names to expression text.
    utc_offset_s: Annotated[int, Meta(ge=-86400, le=86400)] = 0
    multi_node: bool = False  # Whether it knows `Gang` and `Relay`.
    cpu_model: Word = ""
    monitor_only: bool = False
    can_benchmark: bool = False
    can_upgrade: bool = False
    agent_build: Word = ""  # A digest of its code.
    failed_upgrade: Id = 0  # The request that it last tried and failed.
    upgrade_note: Text = ""  # Why that failed, or why it cannot be upgraded.
    can_stage: bool = False
    can_stream: bool = False
    can_scavenge: bool = False  # Whether it knows `Scavenge` and, if it only monitors, is allowed to obey it.
    only_if_scavenged: bool = False  # It was started only to monitor, and does so unless a rule names it.
    whole_memory_mb: Amount = 0  # If `memory_mb` leaves out what the machine's owner is using.
    containers: Word = ""  # The programs that it can run images with, separated by commas.
    isolation: Word = ""  # What holds its tasks, in words.


class Usage(Struct):
    cpu_percent: Measure
    memory_used_mb: Amount
    disk_free_mb: Id
    load_average: Measure = 0.0
    scratch_used_mb: Id = 0  # By tasks that asked for disk, up to what they asked for.
    keyboard_idle_s: Amount | None = None
    owner_load: Measure | None = None  # Cores that are busy with anything but the grid's work.


class Outsider(Struct, omit_defaults=True):
    """A process on a GPU that is not one of the grid's tasks. Its user and program are empty if they are hidden."""

    pid: Amount
    user: Word = ""
    program: Word = ""
    memory_mb: Amount | None = None


class Xid(Struct, frozen=True, array_like=True):
    code: Amount
    at: Timestamp


class GpuReading(Struct, omit_defaults=True):
    """What the driver says of a device, unjudged. None is unknown. A MIG instance has its card's health."""

    uuid: Uuid
    is_lost: bool = False  # The driver says that it is gone, or has stopped answering for it.
    utilisation_percent: Measure | None = None
    memory_used_mb: Amount | None = None
    temperature_c: Measure | None = None
    slowdown_c: Measure | None = None  # Where the card begins to protect itself.
    is_slowed_by_heat: bool = False
    power_w: Measure | None = None  # A card's is shared evenly among its MIG instances, as is its limit.
    power_limit_w: Measure | None = None
    ecc_corrected: Id | None = None  # These three are over the card's life.
    ecc_uncorrected: Id | None = None
    retired: Amount | None = None  # Pages retired, or rows remapped.
    retirement_pending: bool = False
    retirement_failed: bool = False
    needs_reset: bool = False  # The driver's own advice: reset it, or reboot.
    xids: Annotated[list[Xid], Meta(max_length=MAX_LISTED_PER_GPU)] = []  # The latest of each code, oldest first.
    outsiders: Annotated[list[Outsider], Meta(max_length=MAX_LISTED_PER_GPU)] = []


class Check(Struct):
    """The latest result of one of the site's scripts."""

    name: Word
    passed: bool
    text: Text = ""


class GpuScore(Struct, omit_defaults=True):
    uuid: Uuid
    memory_gbps: Measure | None = None  # Bytes read plus bytes written, in a copy within the device.
    host_gbps: Measure | None = None
    tested_mb: Amount = 0  # How much of its memory the pattern test covered.
    wrong_words: Id = 0  # Those that did not read back as written.
    note: Text = ""  # Why something was not measured.


class Scores(Struct, omit_defaults=True):
    request: Id
    at: Timestamp
    cpu: Measure | None = None
    cpu_all: Measure | None = None
    memory_gbps: Measure | None = None
    gpus: Annotated[list[GpuScore], Meta(max_length=MAX_GPUS)] = []
    note: Text = ""  # Why something was not measured.


class Health(Struct, omit_defaults=True):
    gpus: Annotated[list[GpuReading], Meta(max_length=MAX_GPUS)] = []
    checks: Annotated[list[Check], Meta(max_length=MAX_CHECKS)] = []
    cpu_power_w: Measure | None = None  # Processors and memory, through RAPL.
    scores: Scores | None = None  # The latest that this agent has measured.


class ClaimState(Struct):
    attempts: list[Id]  # Waiting, running, or ended and not yet committed.
    time_limit_s: Amount | None
    suspension: Text = ""  # Why its task is suspended, if it is.


class Standing(Struct):
    """How the node stands under its `Scavenging` rule."""

    rule: Word  # Its digest.
    refusal: Text = ""  # Why nothing may start now, if so. It follows "because".


class State(Struct, tag=True):
    """Everything that the agent holds. Sent on connecting and as the heartbeat.

    The incarnation changes whenever the spool may have lost something (a reboot, a wiped folder). While it stays the
    same, an attempt that the agent does not know has certainly never started. Its part before a colon changes
    only when the agent's state folder is new.
    """

    incarnation: Text
    facts: Facts
    usage: Usage
    claims: dict[Id, ClaimState]
    health: Health | None = None
    cached: Annotated[list[CacheKey], Meta(max_length=MAX_CACHE_KEYS)] = []  # The largest, if there are more.
    standing: Standing | None = None


class Started(Struct, array_like=True):
    claim: Id
    attempt: Id
    at: Timestamp
    account: Text = ""
    note: Text = ""


class Result(Struct, array_like=True):
    """How an attempt ended. It carries the end of each stream; anything before that was stored over HTTP first."""

    claim: Id
    attempt: Id
    outcome: Outcome
    started_at: Timestamp | None = None
    ended_at: Timestamp | None = None
    exit_code: Amount | None = None
    reason: Text = ""
    account: Text = ""
    note: Text = ""
    cpu_s: Measure | None = None
    peak_memory_mb: Amount | None = None
    stdout: InlineBytes = b""
    stdout_size: Amount = 0
    stderr: InlineBytes = b""
    stderr_size: Amount = 0
    is_evicted: bool = False  # The agent ended it for the machine's owner, as `reason` says.
    suspended_s: Measure = 0.0
    gpu_percent: Measure | None = None  # How busy its GPUs were, on average.
    peak_gpu_memory_mb: Amount | None = None  # Of the fullest.


class Report(Struct, tag=True):
    sent_at: Timestamp
    started: list[Started]
    results: list[Result]


class Tail(Struct, tag=True):
    """A running attempt's output from `offset` on, too little yet to be worth storing."""

    job_id: Id
    attempt: Id
    stream: StreamName
    offset: Amount
    data: InlineBytes


class Gone(Struct, tag=True):
    """The socket is closing."""


FromAgent = State | Report | Tail | Relay | Stream | Gone
