"""Everything that the agent reports about the machine's health. The console does the judging."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping

from gridagent.benchmarks.session import Benchmarker
from gridagent.checks import DEFAULT_FOLDER, Checks
from gridagent.claim import Claim
from gridagent.config import Config
from gridagent.duties import together
from gridagent.gpus.monitor import INTERVAL_S, GpuMonitor
from gridagent.gpus.outsiders import OwnWork
from gridagent.gpus.simulation import SimulatedGpus
from gridagent.rapl import Rapl
from gridconsole.protocol import Facts, GpuReading, Health

_FIRST_RESULTS_PATIENCE_S = 10.0


class HealthProbes:
    def __init__(
        self, config: Config, name: str, facts: Facts, claims: Mapping[int, Claim], on_gpus_freed: Callable[[], None]
    ) -> None:
        self._claims = claims
        self._on_gpus_freed = on_gpus_freed
        self.changed = asyncio.Event()  # Something that the console should not wait for the heartbeat to hear.
        real = [gpu.uuid for gpu in facts.gpus if not gpu.simulated]
        self._has_gpus = bool(facts.gpus)
        self.real_gpus = frozenset(real)
        self.monitor = GpuMonitor(real, self._own_work, self.changed.set)
        self.benchmarker = Benchmarker(facts, self._why_unavailable, self._on_benchmark_end)
        self._simulated = SimulatedGpus([gpu for gpu in facts.gpus if gpu.simulated], claims)
        folder = config.check_dir or DEFAULT_FOLDER
        self._checks = Checks(folder, config.check_every, config.check_time_limit, name, self.changed.set)
        self._rapl = Rapl()

    async def run(self) -> None:
        await together(self.monitor.run(), self._simulated.run(), self._checks.run(), self._meter_gpus())

    async def _meter_gpus(self) -> None:
        while self._has_gpus:
            await asyncio.sleep(INTERVAL_S)
            readings = {each.uuid: each for each in self._gpu_readings()}
            for claim in self._claims.values():
                # A younger task's reading may date from before it began.
                if claim.running and claim.running.age_s > INTERVAL_S and not claim.suspension.reason:
                    for reading in filter(None, map(readings.get, claim.setup.work.gpus)):
                        claim.running.gpu_use.add(reading)

    def _gpu_readings(self) -> list[GpuReading]:
        return [*self.monitor.readings(), *self._simulated.readings()]

    async def first_results(self) -> None:
        """Not for long, since the console may be about to give up on this node's tasks."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_RESULTS_PATIENCE_S):
                await self._checks.has_run.wait()
                await self.monitor.first_readings()

    def read(self) -> Health:
        return Health(self._gpu_readings(), self._checks.results(), self._rapl.power_w(), self.benchmarker.scores)

    def _claimed_gpus(self) -> set[str]:
        return {uuid for claim in self._claims.values() if claim.is_using_its_share for uuid in claim.setup.work.gpus}

    def _own_work(self) -> OwnWork:
        claims = [claim for claim in self._claims.values() if claim.alive]
        return OwnWork(
            roots={os.getpid(), *(claim.runner.pid for claim in claims if claim.runner)},
            scratches={claim.setup.scratch for claim in claims},
            gpus=self._claimed_gpus() | self.benchmarker.gpus_in_use,
        )

    def _why_unavailable(self, uuid: str) -> str:
        """The memory test takes nearly all that is free, which would make anyone else's program fail."""
        reading = next((each for each in self.monitor.readings() if each.uuid == uuid), None)
        if uuid in self._claimed_gpus():
            return "A task was using it."
        if reading and reading.outsiders:
            return "It was in use outside the grid."
        return "The driver has lost it." if reading and reading.is_lost else ""

    def _on_benchmark_end(self) -> None:
        self.changed.set()
        self._on_gpus_freed()
