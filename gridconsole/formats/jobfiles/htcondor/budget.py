"""Limits on the work of reading, since a few short lines can ask for any amount of it."""

from gridconsole.formats.jobfiles.reading import Allowance
from gridconsole.formats.quantities import format_bytes

MAX_TASKS = 10_000_000
MAX_LISTED_TASKS = 100_000
MAX_MACRO_DEPTH = 32
MAX_INCLUDE_DEPTH = 10
MAX_VALUE_LENGTH = 256 * 1024
MAX_OPERATIONS = 5_000_000
MAX_TEXT_LENGTH = 128 * 1024**2


class Budget:
    """For one submission, with all the files that it names. Raises `ValueError`."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self._listed = self._operations = self._length = 0
        self._compiled: set[str] = set()

    def spend(self, operations: int, length: int = 0) -> None:
        self.allowance.spend(operations=operations, length=length)
        self._operations += operations
        self._length += length
        if self._operations > MAX_OPERATIONS:
            raise ValueError(f"it takes more than {MAX_OPERATIONS:,} lines and macros to read. Submit it in parts")
        if self._length > MAX_TEXT_LENGTH:
            raise ValueError(f"it expands to more than {format_bytes(MAX_TEXT_LENGTH)}. Submit it in parts")

    def compile(self, expression: str, evaluations: int = 1) -> None:
        """One that has been seen before is in a cache."""
        if expression not in self._compiled:
            self.spend(len(expression) * (2 + evaluations // 10))
            self._compiled.add(expression)

    def list_tasks(self, count: int) -> None:
        self.allowance.spend(listed_tasks=count)
        self._listed += count
        if self._listed > MAX_LISTED_TASKS:
            raise ValueError(
                f"at most {MAX_LISTED_TASKS:,} tasks may differ by more than a plain $(Process). Submit it in parts"
            )


def check_length(length: int) -> None:
    if length > MAX_VALUE_LENGTH:
        raise ValueError(f"a value may be at most {format_bytes(MAX_VALUE_LENGTH)}, with its macros expanded")
