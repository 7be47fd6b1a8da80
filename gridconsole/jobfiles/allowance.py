"""How much reading a web request may do. `grid submit` reads on the user's own machine, and may do far more."""

import time

from gridconsole.formats.jobfiles.reading import Allowance, JobFileError
from gridconsole.formats.quantities import format_bytes

MAX_JOB_FILE_BYTES = 512 * 1024
MAX_LISTED_TASKS = 5_000
MAX_STEPS = 500
MAX_EDGES = 5_000
MAX_OPERATIONS = 300_000
MAX_TEXT_LENGTH = 16 * 1024**2
MAX_CPU_S = 3  # For what the counts underrate, such as long expressions and patterns.
_SPENDS_BETWEEN_LOOKS = 16


def _too_much(what: str) -> JobFileError:
    return JobFileError(f"{what}, which is more than the console reads for you. Use `grid submit FILE`")


def check_job_file(data: bytes) -> None:
    if len(data) > MAX_JOB_FILE_BYTES:
        raise _too_much(f"it is over {format_bytes(MAX_JOB_FILE_BYTES)}")


class RequestAllowance(Allowance):
    def __init__(self) -> None:
        self._operations = self._length = self._listed_tasks = self._spends = 0
        self._began = time.thread_time()

    def spend(self, *, operations: int = 0, length: int = 0, listed_tasks: int = 0) -> None:
        self._operations += operations
        self._length += length
        self._listed_tasks += listed_tasks
        if self._listed_tasks > MAX_LISTED_TASKS:
            raise _too_much(f"it lists over {MAX_LISTED_TASKS:,} tasks one by one")
        if self._operations > MAX_OPERATIONS:
            raise _too_much(f"it comes to over {MAX_OPERATIONS:,} lines, macros and files")
        if self._length > MAX_TEXT_LENGTH:
            raise _too_much(f"it expands to over {format_bytes(MAX_TEXT_LENGTH)}")
        self._spends += 1
        is_due = operations > _SPENDS_BETWEEN_LOOKS or self._spends % _SPENDS_BETWEEN_LOOKS == 0
        if is_due and time.thread_time() - self._began > MAX_CPU_S:
            raise _too_much(f"it takes over {MAX_CPU_S} s to work out")

    def check_graph(self, steps: int, edges: int = 0) -> None:
        if steps > MAX_STEPS:
            raise _too_much(f"it makes over {MAX_STEPS:,} jobs")
        if edges > MAX_EDGES:
            raise _too_much(f"it has over {MAX_EDGES:,} dependencies")
