"""A least-recently-used cache of what is made from a text, bounded by the total length of the texts."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

Made = TypeVar("Made")

_ENTRY_OVERHEAD = 32


class TextCache(Generic[Made]):
    """A bound on the number of entries would let a few thousand long expressions hold gigabytes."""

    def __init__(self, make: Callable[[str], Made], capacity: int) -> None:
        self._make = make
        self._room = capacity
        self._entries: OrderedDict[str, Made] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, text: str) -> Made:
        with self._lock:
            if text in self._entries:
                self._entries.move_to_end(text)
                return self._entries[text]
        made = self._make(text)
        with self._lock:
            if text not in self._entries:
                self._entries[text] = made
                self._room -= len(text) + _ENTRY_OVERHEAD
            while self._room < 0:
                evicted, _ = self._entries.popitem(last=False)
                self._room += len(evicted) + _ENTRY_OVERHEAD
        return made
