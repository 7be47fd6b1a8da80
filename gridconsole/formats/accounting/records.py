"""What every accounting log is read into."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

LAST_MOMENT = 2**33
_CLOCKS_AGREE_TO_S = 86400


class Outcome(IntEnum):
    """The numbers are stored."""

    UNKNOWN = 0
    COMPLETED = 1
    FAILED = 2
    CANCELLED = 3
    TIMEOUT = 4
    OUT_OF_MEMORY = 5
    NODE_FAIL = 6
    PREEMPTED = 7
    REQUEUED = 8
    RUNNING = 9
    PENDING = 10

    @property
    def word(self) -> str:
        return self.name.lower()


UNFINISHED = (Outcome.RUNNING, Outcome.PENDING)


class Record(Struct, gc=False):
    """One attempt of a job or of an array's task, or one that never ran. What the log does not say is None, or empty.

    Times are seconds since the epoch. Amounts are for all of the job's nodes together.
    """

    job: str  # Its id, without the task's index.
    task: int | None = None
    outcome: Outcome = Outcome.UNKNOWN
    ran: bool = True  # If not, it has no start, run time or usage.
    submitted: float | None = None
    eligible: float | None = None  # When holds and dependencies let it go.
    started: float | None = None
    ended: float | None = None
    run_s: float | None = None  # Without the time that it spent suspended.
    time_limit_s: float | None = None
    took_default: bool | None = None  # Its time limit was the queue's, not one that it asked for.
    cpus: int | None = None  # Allocated.
    requested_cpus: int | None = None
    nodes: int | None = None
    gpus: float | None = None  # Allocated, or requested if it never ran.
    memory_mb: float | None = None  # Requested.
    cpu_s: float | None = None  # Processor time that it used.
    peak_memory_mb: float | None = None
    gpu_busy: float | None = None  # Its GPUs' mean utilisation, from 0 to 1.
    units: float | None = None  # Service units, where the log says what was charged.
    exit_code: int | None = None
    attempts: int = 1  # More, where the log has one entry for all of a job's runs.
    pool: str = ""  # Or cluster.
    queue: str = ""
    project: str = ""
    user: str = ""
    name: str = ""


def check_run_time(run_s: float | None, since: float | None, until: float | None) -> None:
    """Schedulers now and then log a negative time as a huge one, which would outweigh every other job."""
    if run_s and run_s > (until or LAST_MOMENT) - (since or 0) + _CLOCKS_AGREE_TO_S:
        raise ValueError(f"has a run time of {run_s / 86400:,.0f} days, which is more than its dates allow")


class BadRow(NamedTuple):
    line: int
    cause: str


class UnreadableLog(ValueError):
    """The whole file is refused. The message names the cause, and what to do."""


@dataclass
class Log:
    """Iterating reads on through the file, once."""

    format: str
    entries: Iterator[Record | BadRow]
    # What the file says of its site, if anything.
    zone: str | None = None
    cpus: int | None = None
    nodes: int | None = None

    def __iter__(self) -> Iterator[Record | BadRow]:
        return self.entries
