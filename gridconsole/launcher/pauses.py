"""Starting a job takes a few milliseconds, in threads that share a process. This keeps Python from holding them up."""

import gc
import sys
import time
from typing import Any

_COLLECTIONS_BETWEEN_LOOKS = 10
_GROWTH = 1.25
_SHORTEST_GAP_S = 15.0  # Or a controller that is reading its pool would set off one after another.
_NEVER = 2**30


class FullCollections:
    """One goes through every socket or waiting job, for tenths of a second in a large grid.

    Python starts one by how many objects have aged, as those of each heartbeat do. This waits for memory to grow.
    """

    def __init__(self) -> None:
        self._collections = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._blocks, self._not_before = sys.getallocatedblocks(), time.monotonic() + _SHORTEST_GAP_S
        _allow_full_after(_NEVER)

    def __call__(self, phase: str, info: dict[str, Any]) -> None:
        if phase == "stop" and info["generation"] == 2:
            self._start_afresh()
        elif phase == "stop" and info["generation"] == 1 and time.monotonic() >= self._not_before:
            self._collections += 1
            is_time_to_look = self._collections % _COLLECTIONS_BETWEEN_LOOKS == 0
            if is_time_to_look and sys.getallocatedblocks() > _GROWTH * self._blocks:
                _allow_full_after(_COLLECTIONS_BETWEEN_LOOKS)


def _allow_full_after(collections: int) -> None:
    gc.set_threshold(*gc.get_threshold()[:2], collections)


def shorten_pauses() -> None:
    """Call it once all is imported."""
    gc.freeze()
    gc.callbacks.append(FullCollections())
    # After each query a thread waits this long for a busy one, perhaps while it holds SQLite's lock. Python's is 5 ms.
    sys.setswitchinterval(0.0005)
