"""What passes between the agent and a runner: a claim's files, and the framing of its journal and socket.

The journal is the spool. A runner appends to it before and after each task, so results and output outlast the agent,
and a task with no `Begun` record has certainly not run.
"""

import struct
from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from gridconsole import protocol
from gridconsole.protocol import Amount, Digest, Id, Measure, Outcome, PacketBytes, StreamName, Text, Timestamp

SETUP_FILE = "setup"
JOURNAL_FILE = "journal"
SOCKET_FILE = "socket"
SUSPENSION_FILE = "suspension"
GRACE_S = 5.0  # Between SIGTERM and SIGKILL.
MOST_UNSENT_BYTES = 4 * 1024**2  # Beyond this, packets for a socket are dropped, to be repeated later.
_LENGTH = struct.Struct("!I")

T = TypeVar("T")


class Container(Struct):
    program: str  # The path of Apptainer or Podman.
    store: str  # A folder in which each account keeps its images.
    gpus: list[str]  # Those of the claim that are real.


class Setup(Struct):
    work: protocol.Work
    node_name: str
    cores: list[int]
    scratch: str
    uid_range: tuple[int, int]
    boot_id: str
    # These are folders, and come only with `work.staging`.
    inbox: str = ""  # Has a link, named by digest, to each cached file that the claim's tasks need.
    outbox: str = ""  # Where the runner leaves each `Bundle`.
    packages: str = ""
    cgroup: str = ""  # The folder of the claim's own, if the agent was given any.
    is_scavenged: bool = False
    knows_pause: bool = False  # A runner from an earlier build would not survive that instruction.
    container: Container | None = None  # Comes with `work.image`.
    takes_callers: bool = False  # A runner from an earlier build knows no `Stream`.

    @property
    def has_remarks(self) -> bool:
        """Otherwise its runner has nothing to say but `Ring`, and sends any byte instead."""
        return self.takes_callers or self.work.gang is not None


class Ready(Struct, array_like=True, tag=0):
    """Always first, and written before any of the job's code has run, so it alone can be trusted."""

    pid: Id
    uid: Id
    account: Text


class Begun(Struct, array_like=True, tag=1):
    attempt: Id
    at: Timestamp
    note: Text


class Output(Struct, array_like=True, tag=2):
    """`data` comes last, so that it is also the last bytes of its frame and can be read back in place."""

    stream: StreamName
    data: bytes


class Ended(Struct, array_like=True, tag=3):
    attempt: Id
    at: Timestamp
    outcome: Outcome
    exit_code: Amount | None = None
    reason: Text = ""
    cpu_s: Measure | None = None
    note: Text = ""  # Adds to the one in `Begun`.
    largest_process_mb: Amount | None = None  # A bound, since it may include the size of the runner.


Record = Ready | Begun | Output | Ended


class End(Struct, tag=True):
    """Tells a runner to end an attempt, and what to record. With no attempt named, all its work ends."""

    attempt: int | None
    outcome: Outcome
    reason: str
    checkpoint_within_s: float = 0.0  # The longest that it may take to checkpoint first, whatever its job asks for.


class Pause(Struct, tag=True):
    """While its task is suspended, a runner stops that task's clock and starts no other."""

    is_on: bool


class Packet(Struct, tag=True):
    """To or from the runner at another position in the gang."""

    peer: Amount
    data: PacketBytes


class Ring(Struct, tag=True):
    """There is more in the journal."""


class Wanted(Struct, tag=True):
    """A worker's call needs this file in the claim's inbox. It is repeated until it is `Fetched`."""

    digest: Digest


class Fetched(Struct, tag=True):
    digest: str
    problem: str


Instruction = (
    protocol.Assign | protocol.Recall | protocol.SetTimeLimit | protocol.Stream | End | Packet | Pause | Fetched
)
Remark = Packet | Ring | protocol.Stream | Wanted


def frame(message: Record | Instruction | Remark) -> bytes:
    body = msgspec.msgpack.encode(message)
    return _LENGTH.pack(len(body)) + body


class Frames(Generic[T]):
    """Splits a byte stream into messages. Raises `msgspec.DecodeError` at anything else."""

    def __init__(self, decoder: msgspec.msgpack.Decoder[T]) -> None:
        self._decoder = decoder
        self._buffer = bytearray()
        self.consumed = 0

    def feed(self, data: bytes) -> Iterator[T]:
        self._buffer += data
        while len(self._buffer) >= _LENGTH.size:
            size = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if size > protocol.MAX_MESSAGE_BYTES:
                raise msgspec.DecodeError("the frame is too large")
            if len(self._buffer) < size:
                return
            message = self._decoder.decode(self._buffer[_LENGTH.size : size])
            del self._buffer[:size]
            self.consumed += size
            yield message


SETUPS = msgspec.msgpack.Decoder(Setup)
RECORDS: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
INSTRUCTIONS: msgspec.msgpack.Decoder[Instruction] = msgspec.msgpack.Decoder(Instruction)
REMARKS: msgspec.msgpack.Decoder[Remark] = msgspec.msgpack.Decoder(Remark)
