"""Thousands of light agents in one process. Each joins, dials and speaks as a real one does, but starts no process.

A task `sleep N` takes N seconds, and any other no time. They share the real agent's link, and so its way of redialling.
"""

import asyncio
import json
import logging
import random
import resource
import threading
import time
from collections import Counter, deque
from collections.abc import Coroutine
from dataclasses import dataclass, field
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks.scale.plain_http import request
from gridagent.config import BridgeConfig
from gridagent.console import Console
from gridagent.link import Link
from gridconsole import protocol
from gridconsole.protocol import Assign, Close, Committed, Outcome, Recall, Report, Result, Started

CPUS = 16
ASKED_AT = "ASKED_AT"  # In a job's environment: when its submitter began, so that its wait can be told at its start.
_GPUS, _WITH_GPUS_EVERY = 4, 10
_INCARNATION = "stand-in:first"
_PACKAGES_SPREAD_S = 0.5


class Tally(NamedTuple):
    connected: int
    settled: int  # Those that have also done all that follows connecting.
    running: int
    starts: int
    repeats: int  # Starts of a task that had been started before.
    waits: list[tuple[float, float]]  # When each timed job was asked for, and how long after that it started.


@dataclass
class _Books:
    started: Counter[tuple[int, int]] = field(default_factory=Counter)
    waits: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class _Claim:
    work: protocol.Work
    waiting: deque[protocol.Task] = field(default_factory=deque)
    running: Started | None = None
    timer: asyncio.TimerHandle | None = None
    uncommitted: dict[int, Result] = field(default_factory=dict)
    is_closed: bool = False

    @property
    def attempts(self) -> list[int]:
        running = [self.running.attempt] if self.running else []
        return [*self.uncommitted, *running, *(task.attempt for task in self.waiting)]


class StandIn:
    def __init__(self, url: str, name: str, number: int, books: _Books) -> None:
        self._name, self._books = name, books
        self._console = Console(BridgeConfig(url, Path(), name, None, False, 0, 0, 0))  # It reads only the address.
        self._console.credential = f"the credential of a stand-in, {name}"
        self.link = Link(self._console, self._on_message)
        count = _GPUS * (number % _WITH_GPUS_EVERY == 0)
        gpus = [protocol.Gpu(f"GPU-{name}-{index}", "NVIDIA A100-SXM4-80GB", 81920) for index in range(count)]
        attributes = {"Rack": f'"r{number // 40 + 1}"'}
        self._facts = protocol.Facts(CPUS, 64 * 1024, 10**6, "Linux", "x86_64", "0.1.0", "", gpus, attributes)
        self.has_asked = False
        self.claims: dict[int, _Claim] = {}
        self._errands: set[asyncio.Task[None]] = set()

    def join(self, token: str) -> None:
        body = json.dumps({"name": self._name, "token": token}).encode()
        status, answer = self._console.call("POST", protocol.JOIN_PATH, body)
        assert status == 200, answer

    async def run(self) -> None:
        self._soon(self.link.run())
        await asyncio.sleep(random.uniform(0, protocol.HEARTBEAT_S))
        while True:
            await self.link.send(self._state())
            self._report([], [each for claim in self.claims.values() for each in claim.uncommitted.values()])
            await asyncio.sleep(protocol.HEARTBEAT_S)

    def _soon(self, errand: Coroutine[None, None, None]) -> None:
        self._errands.add(task := asyncio.create_task(errand))
        task.add_done_callback(self._errands.discard)

    def _state(self) -> protocol.State:
        """Every reading changes every time."""
        load = round(len(self.claims) + random.random(), 2)
        usage = protocol.Usage(100 * load / (CPUS + 1), random.randrange(4096), random.randrange(900_000, 10**6), load)
        readings = [
            protocol.GpuReading(gpu.uuid, False, use, 800 * use, 35 + use // 2, 90, False, 60 + 3 * use, 400, 0, 0, 0)
            for gpu in self._facts.gpus
            for use in [random.randrange(100)]
        ]
        held = {key: protocol.ClaimState(each.attempts, each.work.time_limit_s) for key, each in self.claims.items()}
        return protocol.State(_INCARNATION, self._facts, usage, held, protocol.Health(readings))

    def _report(self, started: list[Started], results: list[Result]) -> None:
        if started or results:
            self._soon(self.link.send(Report(time.time(), started, results)))

    async def _ask_for_packages(self) -> None:
        """A real agent does whenever it connects."""
        await asyncio.sleep(random.uniform(0, _PACKAGES_SPREAD_S))
        await request(f"{self._console.url}/{protocol.PACKAGES_PATH}?held=", "GET", self._console.headers)
        self.has_asked = True

    def _on_message(self, message: protocol.ToAgent) -> None:
        if isinstance(message, protocol.Resync):
            self._soon(self.link.send(self._state()))
            running = [claim.running for claim in self.claims.values() if claim.running]
            self._report(running, [each for claim in self.claims.values() for each in claim.uncommitted.values()])
        elif isinstance(message, protocol.Refresh):
            self._soon(self._ask_for_packages())
        elif isinstance(message, protocol.Orders):
            results = [result for command in message.commands for result in self._obey(command)]
            self._report([], results)

    def _obey(self, command: protocol.Command) -> list[Result]:
        if isinstance(command, Assign) and command.work:
            self.claims.setdefault(command.claim, _Claim(command.work))
        claim, results = self.claims.get(command.claim), []
        match command:
            case Assign(tasks=tasks) if claim and not claim.is_closed:
                claim.waiting.extend(tasks)
                self._start_next(command.claim, claim, [])
            case Assign(tasks=tasks):
                results = [Result(command.claim, task.attempt, Outcome.RETURNED) for task in tasks]
            case Recall(attempts=attempts) | Close(attempts=attempts):
                results = self._give_back(command.claim, claim, attempts)
            case Committed(attempts=attempts) if claim:
                for attempt in attempts:
                    claim.uncommitted.pop(attempt, None)
        if claim and isinstance(command, Close):
            claim.is_closed = True
            results += self._end(claim, Outcome.CANCELLED)
        if claim and claim.is_closed and not claim.attempts:
            del self.claims[command.claim]
        return results

    def _give_back(self, claim_id: int, claim: _Claim | None, attempts: list[int]) -> list[Result]:
        unstarted = set(attempts)
        if claim:
            claim.waiting = deque(task for task in claim.waiting if task.attempt not in unstarted)
            unstarted -= set(claim.attempts)
        return [Result(claim_id, attempt, Outcome.RETURNED) for attempt in unstarted]

    def _start_next(self, claim_id: int, claim: _Claim, results: list[Result]) -> None:
        started = []
        if claim.waiting and not claim.running:
            task, work, now = claim.waiting.popleft(), claim.work, time.time()
            started.append(claim_started := Started(claim_id, task.attempt, now, "nobody"))
            claim.running = claim_started
            self._books.started[work.job_id, task.index] += 1
            if asked_at := work.env.get(ASKED_AT):
                self._books.waits.append((float(asked_at), now - float(asked_at)))
            claim.timer = asyncio.get_running_loop().call_later(
                float(work.command[1]) if work.command[0] == "sleep" else 0,
                lambda: self._start_next(claim_id, claim, self._end(claim, Outcome.COMPLETED)),
            )
        self._report(started, results)

    def _end(self, claim: _Claim, outcome: Outcome) -> list[Result]:
        if (began := claim.running) is None or claim.timer is None:
            return []
        claim.timer.cancel()
        claim.running = None
        result = Result(began.claim, began.attempt, outcome, began.at, time.time(), 0, account=began.account)
        claim.uncommitted[began.attempt] = result
        return [result]


class Crowd:
    """It lives in a process of its own, and is called from the benchmark's."""

    def __init__(self, url: str) -> None:
        logging.getLogger("gridagent").setLevel(logging.ERROR)
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self._url, self._books, self._loop = url, _Books(), uvloop.new_event_loop()
        self._all: list[StandIn] = []
        self._runs: list[object] = []
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def add(self, pool: str, count: int, token: str | None) -> None:
        """Without a token, they have joined before."""
        for number in range(count):
            self._all.append(stand_in := StandIn(self._url, f"{pool}-{number:04}", number, self._books))
            if token:
                stand_in.join(token)

    def dial(self) -> None:
        self._runs = [asyncio.run_coroutine_threadsafe(each.run(), self._loop) for each in self._all]

    def tally(self) -> Tally:
        async def count() -> Tally:
            running = sum(claim.running is not None for each in self._all for claim in each.claims.values())
            starts, connected = self._books.started.total(), sum(each.link.connected for each in self._all)
            settled, repeats = sum(each.has_asked for each in self._all), starts - len(self._books.started)
            return Tally(connected, settled, running, starts, repeats, list(self._books.waits))

        return asyncio.run_coroutine_threadsafe(count(), self._loop).result()


class Host(BaseManager):
    Crowd: type[Crowd]


Host.register("Crowd", Crowd)
