"""The messages that agents and the console exchange, as MessagePack over one WebSocket.

Any of them may arrive twice, late or never. Each is therefore safe to repeat, and `State` lets the controller find and
repair whatever went missing. New fields need defaults; anything else needs a new VERSION.
"""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

VERSION = 1
VERSION_HEADER = "Grid-Protocol"
JOIN_PATH = "agent/join"
SOCKET_PATH = "agent/socket"
OUTPUT_PATH = "agent/output"

HEARTBEAT_S = 5.0
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
INLINE_OUTPUT_BYTES = 16 * 1024
MAX_CHUNK_BYTES = 1024 * 1024
MAX_TEXT_LENGTH = 1000
MAX_GPUS = 256
MAX_PACKET_BYTES = 128 * 1024

# An agent is not trusted: these bounds keep whatever it says storable in either database.
Id = Annotated[int, Meta(ge=0, le=2**62)]
Amount = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Measure = Annotated[float, Meta(ge=0, le=1e12)]
Timestamp = Annotated[float, Meta(ge=0, le=1e10)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00]*\Z")]
InlineBytes = Annotated[bytes, Meta(max_length=INLINE_OUTPUT_BYTES)]
StreamName = Literal["stdout", "stderr"]
STREAMS: tuple[StreamName, ...] = ("stdout", "stderr")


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


class Recall(Struct, tag=True):
    """Give back whichever of these have not started."""

    claim: int
    attempts: list[int]


class Close(Struct, tag=True):
    """End whatever runs on the claim, give back the rest of these attempts, and take no more."""

    claim: int
    attempts: list[int]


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
    packet: Annotated[bytes, Meta(max_length=MAX_PACKET_BYTES)]


ToAgent = Orders | Resync | Relay


# From an agent to the console


class Gpu(Struct, frozen=True):
    """A device that can be given to a task: a whole card, or one MIG instance."""

    uuid: Annotated[str, Meta(pattern=r"^[A-Za-z0-9/-]{1,100}\Z")]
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


class Usage(Struct):
    cpu_percent: Measure
    memory_used_mb: Amount
    disk_free_mb: Id
    load_average: Measure = 0.0


class ClaimState(Struct):
    attempts: list[Id]  # Waiting, running, or ended and not yet committed.
    time_limit_s: Amount | None


class State(Struct, tag=True):
    """Everything that the agent holds. Sent on connecting and as the heartbeat.

    The incarnation changes whenever the spool may have lost something (a reboot, a wiped folder). While it stays the
    same, an attempt that the agent does not know has certainly never started.
    """

    incarnation: Text
    facts: Facts
    usage: Usage
    claims: dict[Id, ClaimState]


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


FromAgent = State | Report | Tail | Relay | Gone
