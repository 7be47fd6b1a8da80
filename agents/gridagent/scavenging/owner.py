"""What the machine's owner is doing: how long the keyboard has been idle, and how much load is not the grid's."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from gridagent import processes
from gridagent.platforms import platform
from gridagent.platforms.cpu_time import busy_s

_RECENT_S = 1.0
_LEAST_SPAN_S = 0.1
_LASTING_S = 60.0


class Readings(NamedTuple):
    keyboard_idle_s: int = 0
    load: float = 0.0
    blind_spot: str = ""  # Why input may go unseen. The keyboard then counts as in use.


class Spending(NamedTuple):
    runner: int | None
    ended_cpu_s: float


class Owner:
    def __init__(self) -> None:
        self._input = platform.Input()
        self._spent: dict[int, float] = {}  # Processor time, by claim.
        self._spent_by_ended = 0.0
        self._samples: deque[tuple[float, float]] = deque(maxlen=64)  # Times, with the owner's processor time by each.
        self._recent = 0.0
        self._lasting = 0.0

    def measure(
        self, claims: Mapping[int, Spending], ended: Mapping[int, float]
    ) -> tuple[Readings, dict[int, list[psutil.Process]]]:
        """It is also told what each claim that has ended since came to. Returns each runner's descendants too."""
        roots = [each.runner for each in claims.values() if each.runner]
        trees = processes.descendants(roots) if roots else {}
        for claim_id, (runner, ended_cpu_s) in claims.items():
            with contextlib.suppress(psutil.Error):
                ended_cpu_s = max(
                    ended_cpu_s, processes.cpu_s([psutil.Process(runner), *trees[runner]]) if runner else 0
                )
            self._spent[claim_id] = max(ended_cpu_s, self._spent.get(claim_id, 0.0))
        self._spent_by_ended += sum(max(cpu_s, self._spent.pop(each, 0.0)) for each, cpu_s in ended.items())
        ours = time.process_time() + self._spent_by_ended + sum(self._spent.values())
        load = self._load(time.monotonic(), busy_s() - ours)
        input_at = self._input.latest_at([process for tree in trees.values() for process in tree])
        return Readings(max(0, int(time.time() - input_at)), round(load, 2), self._input.blind_spot), trees

    def _load(self, now: float, theirs_s: float) -> float:
        """Quick to rise and slow to fall. It must be seen twice, since a task that is just exiting can be missed."""
        if self._samples and now > self._samples[-1][0]:
            at, before_s = self._samples[-1]
            weight = 1 - math.exp((at - now) / _LASTING_S)
            self._lasting += weight * ((theirs_s - before_s) / (now - at) - self._lasting)
        long_enough = (each for each in reversed(self._samples) if now - each[0] >= _RECENT_S)
        at, before_s = next(long_enough, self._samples[0] if self._samples else (-math.inf, 0.0))
        earlier, self._recent = self._recent, (theirs_s - before_s) / max(now - at, _LEAST_SPAN_S)
        if len(self._samples) == 1:
            earlier = self._recent
        self._samples.append((now, theirs_s))
        return max(0.0, min(earlier, self._recent), self._lasting)
