"""Answering the console's requests for a benchmark."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from gridagent import children
from gridagent.platforms import platform
from gridconsole.protocol import MAX_TEXT_LENGTH, Benchmark, Facts, GpuScore, Scores

TIME_LIMIT_S = 90.0  # For the machine, and again for each GPU.
T = TypeVar("T")


class _Failed(Exception):
    """Says why, as a sentence."""


class Benchmarker:
    def __init__(
        self,
        facts: Facts,
        why_unavailable: Callable[[str], str],
        on_end: Callable[[], None],
        time_limit_s: float = TIME_LIMIT_S,
    ) -> None:
        self._facts = facts
        self._why_unavailable = why_unavailable
        self._on_end = on_end
        self._time_limit_s = time_limit_s
        self._running: asyncio.Task[None] | None = None
        self.gpus_in_use: set[str] = set()
        self.scores: Scores | None = None

    def request(self, benchmark: Benchmark) -> None:
        """One that comes while another runs is dropped, since it will be repeated."""
        if self._running is None and (self.scores is None or self.scores.request != benchmark.request):
            self._running = asyncio.create_task(self._answer(benchmark))
            self._running.add_done_callback(self._ended)

    def give_way(self) -> None:
        """Work has come, so the console has called it off. It is left unanswered, to be run in full if asked again."""
        if self._running and not self._running.cancelling():
            self._running.cancel()

    def _ended(self, _: asyncio.Task[None]) -> None:
        self._running = None
        self.gpus_in_use = set()
        self._on_end()

    async def _answer(self, benchmark: Benchmark) -> None:
        if self._facts.monitor_only or self._facts.only_if_scavenged:
            self.scores = Scores(benchmark.request, time.time(), note="A monitor-only node runs no benchmarks.")
            return
        if not self._facts.can_benchmark:
            self.scores = Scores(benchmark.request, time.time(), note="A scavenged node runs no benchmarks.")
            return
        cores = min(self._facts.cpus, len(platform.usable_cores()))
        try:
            scores = await self._run(Scores, "machine", str(cores), str(self._facts.memory_mb))
        except _Failed as failure:
            scores = Scores(0, 0, note=str(failure)[:MAX_TEXT_LENGTH])
        # One at a time, since cards share their paths to the host.
        gpus = [await self._measure_gpu(uuid) for uuid in dict.fromkeys(benchmark.gpus)]
        self.scores = msgspec.structs.replace(scores, request=benchmark.request, at=time.time(), gpus=gpus)

    async def _measure_gpu(self, uuid: str) -> GpuScore:
        gpu = next((each for each in self._facts.gpus if each.uuid == uuid), None)
        if gpu is None:
            return GpuScore(uuid, note="This node does not offer it.")
        if gpu.simulated:
            return GpuScore(uuid, note="It is simulated, so there is nothing to measure.")
        if reason := self._why_unavailable(uuid):
            return GpuScore(uuid, note=reason)
        self.gpus_in_use = {uuid}
        try:
            return await self._run(GpuScore, "gpu", CUDA_VISIBLE_DEVICES=uuid, CUDA_CACHE_DISABLE="1")
        except _Failed as failure:
            return GpuScore(uuid, note=str(failure)[:MAX_TEXT_LENGTH])

    async def _run(self, answer: type[T], program: str, *arguments: str, **variables: str) -> T:
        command = children.module_command(f"gridagent.benchmarks.{program}", *arguments)
        try:
            child = await children.start(command, children.environment_without_secrets() | variables)
        except OSError as error:
            raise _Failed(f"The benchmark could not be started: {error.strerror}.") from None
        code = await child.finish(self._time_limit_s)
        if code is None:
            raise _Failed(f"The benchmark did not finish within {self._time_limit_s:g} s.")
        for line in child.lines:  # A driver may print lines of its own.
            with contextlib.suppress(msgspec.DecodeError):
                return msgspec.json.decode(line, type=answer)
        raise _Failed(" ".join([f"The benchmark {children.describe_exit(code)}.", *child.lines[-1:]]))
