"""Sharing a slow reading of a pool among the requests that need it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sized
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

MANY = 1000
REST = 15
LONGEST_REST_S = 10.0


class Kept(NamedTuple, Generic[T]):
    result: T
    made_at: float
    cost_s: float  # Of processor time.

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.made_at


def has_many(result: Sized) -> bool:
    return len(result) > MANY


class Reused(Generic[K, T]):
    """A large result serves for many times as long as it took to read. Do not change it."""

    def __init__(self, read: Callable[[K], T], is_large: Callable[[T], bool] = lambda _: False) -> None:
        self._read, self._is_large = read, is_large
        self._kept: dict[K, Kept[T]] = {}
        self._turns = defaultdict[K, threading.Lock](threading.Lock)

    def __call__(self, key: K) -> T:
        if (kept := self.kept(key)) is None:  # It may prove large, so the requests that come meanwhile wait to see.
            with self._turns[key]:
                if (kept := self.kept(key)) is None:
                    return self._renew(key)
        if self._is_large(kept.result):
            return self.up_to(min(REST * kept.cost_s, LONGEST_REST_S), key)
        return self._renew(key)

    def up_to(self, age_s: float, key: K) -> T:
        """Once it is older, one thread reads for the rest, which do with it meanwhile unless it is twice that old."""
        kept, turn = self.kept(key), self._turns[key]
        if kept and kept.age_s < age_s:
            return kept.result
        if not turn.acquire(blocking=kept is None or kept.age_s > 2 * age_s):
            assert kept
            return kept.result
        try:
            return newer.result if (newer := self.kept(key)) and newer is not kept else self._renew(key)
        finally:
            turn.release()

    def kept(self, key: K) -> Kept[T] | None:
        return self._kept.get(key)

    def _renew(self, key: K) -> T:
        began = time.thread_time()
        result = self._read(key)
        self._kept[key] = Kept(result, time.monotonic(), time.thread_time() - began)
        return result

    def forget(self) -> None:
        self._kept.clear()
