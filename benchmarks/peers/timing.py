"""How every system is timed. The peers' own Pythons run this too, so it needs only the standard library."""

import math
import os
import random
import select
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

SLOTS = 2
CLIENTS = 4
TRUE = "/bin/true"
PATIENCE_S = 300
_ROUNDS = 3
_MOST_SUBMISSIONS = 3000  # For each client. What has been submitted must also be run, or removed.


@dataclass(frozen=True)
class Plan:
    folder: str
    share: float  # Of every count and time budget: less than 1 in a trial.

    @property
    def stamper(self) -> Path:
        """The job whose start is timed. It writes the clock to a pipe, so that nobody need poll while it starts."""
        return Path(self.folder, "stamper")

    @property
    def stamps(self) -> Path:
        return Path(self.folder, "stamps")

    def prepare(self) -> None:
        os.mkfifo(self.stamps)
        self.stamper.write_text(f"#!/bin/sh\nexec date +%s%N >{self.stamps}\n")
        for path, mode in ((self.folder, 0o755), (self.stamper, 0o755), (self.stamps, 0o666)):
            os.chmod(path, mode)


@dataclass
class Row:
    """What was measured through one way in. What was not stays empty."""

    system: str
    through: str
    durable: str
    output: str
    starts_ms: list[float] = field(default_factory=list)
    tasks_per_s: float | None = None
    array: str = ""  # What that rate was taken from.
    alone_per_s: float | None = None
    together_per_s: float | None = None

    @property
    def median_ms(self) -> float:
        return statistics.median(self.starts_ms)

    @property
    def p99_ms(self) -> float:
        """By nearest rank, so of fewer than 100 it is the longest."""
        return sorted(self.starts_ms)[math.ceil(0.99 * len(self.starts_ms)) - 1]


def poll(condition: Callable[[], bool]) -> None:
    """Every system that must be asked is asked at this pace."""
    pause_s, give_up_at = 0.005, time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"Still not so after {PATIENCE_S} s.")
        time.sleep(pause_s)
        pause_s = min(0.1, pause_s * 1.5)


class Way(ABC):
    """A way into a system: its command, or its library."""

    works_only_while_waiting = False

    @abstractmethod
    def submit(self, program: str, count: int = 1) -> None:
        """One job of that many tasks. Returns on being acknowledged."""

    @abstractmethod
    def wait(self) -> None:
        """Until all that was submitted has finished. Raises if any of it failed."""

    def clear(self) -> None:
        """Leaves the slots idle, by cancelling where waiting would take long."""
        self.wait()


class SlowWay(Way):
    """Into a system that would take many minutes over a whole array."""

    @abstractmethod
    def tasks_left(self) -> int:
        """Raises if a task is known to have failed."""

    def wait(self) -> None:
        poll(lambda: not self.tasks_left())


def _start_ms(way: Way, plan: Plan) -> float:
    """From just before the call that submits, to the clock as the job reads it."""
    with open(plan.stamps, "r+b", buffering=0) as stamps:
        began_ns = time.time_ns()
        way.submit(str(plan.stamper))
        if way.works_only_while_waiting:
            way.wait()
        if not select.select([stamps], [], [], PATIENCE_S)[0]:
            raise TimeoutError(f"A job has not started after {PATIENCE_S} s.")
        started_ns = int(stamps.read(64))
    way.wait()
    return (started_ns - began_ns) / 1e6


def quick_starts_ms(way: Way, plan: Plan, count: int = 300) -> list[float]:
    """After one that is not counted."""
    starts_ms = []
    for _ in range(1 + math.ceil(count * plan.share)):
        time.sleep(random.uniform(0.02, 0.08))
        starts_ms.append(_start_ms(way, plan))
    return starts_ms[1:]


def slow_starts_ms(way: Way, plan: Plan, budget_s: float) -> list[float]:
    """As many as can be begun in that time. The pauses spread them evenly over a scheduler's cycle of a second."""
    starts_ms: list[float] = []
    ends_at = time.monotonic() + budget_s * plan.share
    while not starts_ms or time.monotonic() < ends_at:
        time.sleep(random.uniform(0.05, 1.05))
        starts_ms.append(_start_ms(way, plan))
    return starts_ms


def whole_array(way: Way, plan: Plan) -> tuple[float, str]:
    """Tasks a second, from the call that submits until all are seen to have finished. A median, if time allows."""
    count, rates = round(10_000 * plan.share), list[float]()
    ends_at = time.monotonic() + 15 * plan.share
    while not rates or (len(rates) < _ROUNDS and time.monotonic() < ends_at):
        began = time.monotonic()
        way.submit(TRUE, count)
        way.wait()
        rates.append(count / (time.monotonic() - began))
    return statistics.median(rates), f"{len(rates)} x {count:,}"


def part_of_array(way: SlowWay, plan: Plan) -> tuple[float, str]:
    """Tasks a second once the first has finished, since in a whole array the wait for that would hardly count."""
    count = 1000
    way.submit(TRUE, count)
    poll(lambda: way.tasks_left() < count)
    before, began = way.tasks_left(), time.monotonic()
    time.sleep(max(4, 9 * plan.share))  # Longer than Slurm's default cycle, and a multiple of it.
    after, seconds = way.tasks_left(), time.monotonic() - began
    assert after, "The array ran out, so it is too short for this system."
    way.clear()
    return (before - after) / seconds, f"{before - after:,} in {seconds:.0f} s"


def submissions_per_s(way: Way, plan: Plan, clients: int, budget_s: float) -> float:
    """Jobs acknowledged a second, while the slots run them. A client waits for each answer."""
    is_over = Event()

    def keep_submitting() -> int:
        count = 0
        while count < _MOST_SUBMISSIONS and not is_over.is_set() and (not count or time.monotonic() < ends_at):
            way.submit(TRUE)
            count += 1
        return count

    began = time.monotonic()
    ends_at = began + budget_s * plan.share
    with ThreadPoolExecutor(clients) as threads:
        try:
            others = [threads.submit(keep_submitting) for _ in range(clients - 1)]
            count = keep_submitting() + sum(each.result() for each in others)
        finally:
            is_over.set()
    rate = count / (time.monotonic() - began)
    way.clear()
    return rate


def filled_in(row: Row, way: SlowWay, plan: Plan, starts_budget_s: float) -> Row:
    """With every measure of a batch scheduler's command."""
    row.starts_ms = slow_starts_ms(way, plan, starts_budget_s)
    row.tasks_per_s, row.array = part_of_array(way, plan)
    row.alone_per_s = submissions_per_s(way, plan, 1, budget_s=1.5)
    row.together_per_s = submissions_per_s(way, plan, CLIENTS, budget_s=1.5)
    return row
