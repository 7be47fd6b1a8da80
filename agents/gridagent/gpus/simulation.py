"""Readings for simulated GPUs. Each mirrors the task that holds it: one busy core is a fully busy GPU."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping

import psutil

from gridagent import processes
from gridagent.claim import Claim
from gridagent.platforms import platform
from gridconsole.protocol import Gpu, GpuReading

_INTERVAL_S = 2.5
_IDLE_C, _BUSY_C, _SLOWDOWN_C = 32.0, 74.0, 90.0
_IDLE_W, _LIMIT_W = 25.0, 250.0
_WARMING = 0.25  # How much of the way to its final temperature a device gets in one interval.
_MIB = 1024**2


class SimulatedGpus:
    def __init__(self, gpus: list[Gpu], claims: Mapping[int, Claim]) -> None:
        self._gpus = gpus
        self._claims = claims
        self._readings = {gpu.uuid: _reading(gpu, 0.0, 0, _IDLE_C) for gpu in gpus}
        self._cpu_s: dict[int, float] = {}  # By runner.
        self._sampled_at = time.monotonic()

    def readings(self) -> list[GpuReading]:
        return list(self._readings.values())

    async def run(self) -> None:
        while self._gpus:
            await asyncio.sleep(_INTERVAL_S)
            await self._sample()

    async def _sample(self) -> None:
        holders = {
            uuid: claim.runner.pid
            for claim in self._claims.values()
            if claim.runner and claim.is_using_its_share
            for uuid in claim.setup.work.gpus
        }
        used = await asyncio.to_thread(_measure, set(holders.values())) if holders else {}
        now = time.monotonic()
        for gpu in self._gpus:
            runner = holders.get(gpu.uuid, 0)
            cpu_s, memory_mb = used.get(runner, (0.0, 0))
            busy = min(1.0, max(0.0, cpu_s - self._cpu_s.get(runner, 0.0)) / (now - self._sampled_at))
            before_c = self._readings[gpu.uuid].temperature_c or _IDLE_C
            temperature_c = before_c + _WARMING * (_IDLE_C + busy * (_BUSY_C - _IDLE_C) - before_c)
            self._readings[gpu.uuid] = _reading(gpu, busy, memory_mb, temperature_c)
        self._cpu_s, self._sampled_at = {runner: cpu_s for runner, (cpu_s, _) in used.items()}, now


def _reading(gpu: Gpu, busy: float, memory_mb: int, temperature_c: float) -> GpuReading:
    return GpuReading(
        gpu.uuid,
        utilisation_percent=round(100 * busy),
        memory_used_mb=min(memory_mb, gpu.memory_mb),
        temperature_c=round(temperature_c, 1),
        slowdown_c=_SLOWDOWN_C,
        power_w=round(_IDLE_W + busy * (_LIMIT_W - _IDLE_W), 1),
        power_limit_w=_LIMIT_W,
    )


def _measure(runners: Collection[int]) -> dict[int, tuple[float, int]]:
    """For each runner, the processor time of all its tasks so far, and the MiB that the present one has."""
    used = {}
    for runner, tree in processes.descendants(runners).items():
        with contextlib.suppress(psutil.Error):
            ended = psutil.Process(runner).cpu_times()
            cpu_s = ended.children_user + ended.children_system + processes.cpu_s(tree)
            used[runner] = cpu_s, sum(platform.memory_bytes(each, divide_shared=False) for each in tree) // _MIB
    return used
