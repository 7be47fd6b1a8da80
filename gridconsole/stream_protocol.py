"""What travels on a relayed stream: between two runners of a gang, or between a runner and a caller.

    caller ──WebSocket── web ── Redis ── web ── agent ── runner ── a terminal, a port or a worker

A caller is the job's owner: `grid shell`, `grid forward`, a `GridExecutor`, or a REST request that makes calls.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gridconsole.protocol import Amount, Digest, Id, PacketBytes, Text

SOCKET_PATH = "streams"  # Then the job's id, and one that the caller makes up and keeps when it dials again.
TETHER_S = 10  # How long a tethered job outlasts its last caller.
MAX_CALL_BYTES = 64 * 1024**2  # And as much for its answer.
MAX_WORKERS = 4096
WINDOW_BYTES = 128 * 1024  # Of one stream. Small, since Redis holds that much of each while web catches up.
NEVER_READY = "The worker could not start."  # How a runner begins the reason for such an attempt.
IN, OUT, ERR = range(3)

Extent = Annotated[int, Meta(ge=0, le=0xFFFF)]


# On a line. Each command, shell or connection on it has a number of its own, `call`.


class Run(Struct, array_like=True, tag=0):
    call: int
    command: bytes


class Data(Struct, array_like=True, tag=1):
    call: int
    stream: int
    data: bytes  # Empty at the stream's end.


class Taken(Struct, array_like=True, tag=2):
    """So much more of the stream may be sent."""

    call: int
    stream: int
    size: int


class Unwanted(Struct, array_like=True, tag=3):
    """Nothing reads the stream any more."""

    call: int
    stream: int


class Piece(Struct, array_like=True, tag=4):
    """Part of a message that is too large for a packet."""

    data: bytes
    is_last: bool


class Hello(Struct, array_like=True, tag=5):
    """A runner's first message to a caller, whose later packets then show that it expects to be remembered."""


class Size(Struct, array_like=True):
    rows: Extent
    columns: Extent


class OpenShell(Struct, array_like=True, tag=6):
    call: int
    command: list[str]  # If empty, it is the task's own, which a job with a `Terminal` is waiting to start.
    size: Size | None  # With none, it gets pipes and no terminal.
    term: str


class OpenPort(Struct, array_like=True, tag=7):
    call: int
    port: Extent


class Resize(Struct, array_like=True, tag=8):
    call: int
    size: Size


class Signal(Struct, array_like=True, tag=9):
    call: int
    name: Literal["INT", "QUIT", "TERM", "USR1", "USR2"]


class Closed(Struct, array_like=True, tag=10):
    """A runner's last word on a shell or a connection. From a caller, it hangs up."""

    call: int
    exit_code: int | None = None
    reason: str = ""


class Notice(Struct, array_like=True, tag=11):
    text: str


class Calls(Struct, array_like=True, tag=12):
    """For a worker, which is given `head` and then each call's own bytes, once it has the files in `shared`."""

    head: bytes
    shared: list[Digest]
    calls: list[tuple[int, bytes]]


class Answer(Struct, array_like=True):
    id: int
    # "lost" is when its worker died of it, "evicted" when that was moved, and "refused" when it could not be given it.
    # These three have the reason for their data.
    kind: Literal["ok", "error", "lost", "evicted", "refused"]
    data: bytes


class Answers(Struct, array_like=True, tag=13):
    answers: list[Answer]
    busy_s: float  # What those took.
    returned: list[int]  # These never began. If there are any, it wants no more until it says that it is `Hungry`.
    is_last: bool = False  # The worker has ended, and any other call that it was sent never began.


class Hungry(Struct, array_like=True, tag=14):
    pass


class Dismiss(Struct, array_like=True, tag=15):
    """The worker is to leave, when it has answered or at once."""

    at_once: bool


OfBytes = Data | Taken | Unwanted
OfShells = OpenShell | Resize | Signal | Notice
Message = Run | OfBytes | Piece | Hello | OfShells | OpenPort | Closed | Calls | Answers | Hungry | Dismiss


# Between a caller and web


class Parcel(Struct, array_like=True, tag=0):
    """A packet of one of the caller's lines, to or from an attempt's runner."""

    attempt: Id
    line: Amount
    packet: PacketBytes
    refusal: Text = ""  # From a node: that line is no more.


class Load(Struct, array_like=True, tag=1):
    """How a caller's calls stand. From this, web decides how many workers the job should have."""

    waiting: Amount
    running: Amount
    wanted: Amount  # How many workers it could have kept busy since it last said.
    answered: Annotated[dict[Amount, Amount], Meta(max_length=MAX_WORKERS)]  # Since then, by task.
    is_last: bool = False
    is_closing: bool = False  # The job is its own, and is to have no more workers.


class Seat(Struct, frozen=True):
    """A running attempt."""

    attempt: int
    task: int
    node: str
    can_stream: bool = True
    is_draining: bool = False


class Roster(Struct, tag=2, array_like=True):
    """The job as web last saw it. It is sent on connecting and at each change."""

    seats: list[Seat]
    state: str
    is_finished: bool
    queued: int
    most_workers: int
    why: str = ""  # Why nothing is running, once that has lasted.
    failure: str = ""  # Why it cannot have workers.
    crowd: int = 0  # The calls that other callers have under way.
    is_abandoned: bool = False  # It was cancelled for want of a caller.


FromCaller = Parcel | Load
ToCaller = Parcel | Roster
