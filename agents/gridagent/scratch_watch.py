"""Holding tasks to the scratch space that they asked for."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Mapping

from gridagent import processes
from gridagent.claim import Claim
from gridagent.platforms import host
from gridconsole.formats.quantities import exact_size_mb

_INTERVAL_S = 1.0
_LARGEST_SHARE_OF_TIME = 0.05


class ScratchWatch:
    def __init__(self, claims: Mapping[int, Claim]) -> None:
        self._claims = claims
        self.needed = asyncio.Event()

    @property
    def used_mb(self) -> int:
        running = [(each.running, each.setup.work.disk_mb) for each in self._claims.values()]
        return sum(min(attempt.scratch_mb, limit_mb) for attempt, limit_mb in running if attempt and limit_mb)

    async def run(self) -> None:
        pause_s = _INTERVAL_S
        while True:
            await self.needed.wait()
            await asyncio.sleep(pause_s)
            began = time.monotonic()
            if not (watched := [each for each in self._claims.values() if each.setup.work.disk_mb]):
                self.needed.clear()
            for claim in watched:
                await _check(claim)
            pause_s = max(_INTERVAL_S, (time.monotonic() - began) / _LARGEST_SHARE_OF_TIME)


async def _check(claim: Claim) -> None:
    attempt, limit_mb = claim.running, claim.setup.work.disk_mb
    if not (attempt and limit_mb and claim.runner):
        return
    with contextlib.suppress(OSError, ValueError):
        attempt.scratch_mb = await _measure_mb(claim.setup.scratch)
    if attempt.scratch_mb <= limit_mb:
        return
    tree = (await asyncio.to_thread(processes.descendants, [claim.runner.pid]))[claim.runner.pid]
    if claim.alive:
        claim.catch_up()
    if claim.running is attempt:  # What was measured may already be the next task's.
        reason = f"Ended at its disk limit of {exact_size_mb(limit_mb)}; it was using {attempt.scratch_mb} MiB."
        claim.end(attempt, reason)
        processes.kill_all(tree)


async def _measure_mb(folder: str) -> int:
    """`du` follows no link, counts a hard link once, and copes with any depth. The job cannot replace this folder."""
    if sys.platform == "win32":
        return await asyncio.to_thread(host.folder_bytes, folder) // 1024**2
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    du = await asyncio.create_subprocess_exec("du", "-skx", folder, stdin=nothing, stdout=pipe, stderr=nothing)
    output, _ = await du.communicate()
    return int(output.partition(b"\t")[0]) // 1024
