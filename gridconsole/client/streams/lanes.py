"""Calls, and the lanes that they wait in. A lane is one consumer's, and closes while that is behind."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from gridconsole.stream_protocol import Answer


@dataclass(eq=False, slots=True)
class Call:
    id: int  # Lower ones go first.
    lane: "Lane"
    head: bytes  # What it may have in common with the next.
    rest: bytes
    shared: Sequence[str] = ()
    has_begun: bool = False
    is_settled: bool = False
    copies: int = 0  # How many workers have it now.
    losses: int = 0
    sent_at: float = 0.0


class Lane:
    """Its methods are called in the master's event loop."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, Call]] = []  # A heap.

    def put(self, call: Call) -> None:
        heapq.heappush(self.waiting, (call.id, call))

    def take(self) -> Call:
        return heapq.heappop(self.waiting)[1]

    def purge(self) -> None:
        self.waiting = [each for each in self.waiting if not self.drops(each[1])]
        heapq.heapify(self.waiting)

    @property
    def open_count(self) -> int:
        """How many of the waiting calls may go now."""
        return len(self.waiting)

    def drops(self, call: Call) -> bool:
        """Whether it has been cancelled. It is then never asked about again."""
        return False

    def begins(self, call: Call) -> bool:
        """It is about to be sent for the first time. False drops it."""
        return True

    def settle(self, call: Call, answer: Answer, task: int) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """No more are to be settled just now."""
