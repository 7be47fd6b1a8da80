"""Telling the console what has happened, and repeating it until the console has committed it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

from gridagent.attempt import Attempt
from gridagent.claim import Claim
from gridagent.duties import together
from gridagent.link import Link
from gridconsole import protocol
from gridconsole.protocol import Outcome, Report, Started

_BATCH_S = 0.01
_REPEAT_AFTER_S = 2.0
_REPORT_BYTES = protocol.MAX_MESSAGE_BYTES // 2
_RESULT_OVERHEAD_BYTES = 100


class Reporter:
    """Starts and results. The first goes at once; those that follow closely are batched.

    A failure on a real GPU waits until the console has been sent a fresh reading, so that it can blame the device.
    """

    def __init__(
        self,
        claims: Mapping[int, Claim],
        link: Link,
        real_gpus: frozenset[str],
        send_readings: Callable[[set[str]], Awaitable[None]],
    ) -> None:
        self._claims = claims
        self._link = link
        self._real_gpus = real_gpus
        self._send_readings = send_readings
        self._readings_needed = asyncio.Event()
        self.needed = asyncio.Event()

    def repeat(self, *, everything: bool) -> None:
        cutoff = time.monotonic() - (0 if everything else _REPEAT_AFTER_S)
        for claim in self._claims.values():
            for attempt in claim.uncommitted.values():
                if attempt.reported_at is not None and attempt.reported_at <= cutoff:
                    attempt.reported_at = None
                    self.needed.set()

    async def run(self) -> None:
        await together(self._send_reports(), self._read_gpus_of_failures())

    def _awaits_readings(self, claim: Claim, attempt: Attempt) -> bool:
        has_failed = attempt.ended is not None and attempt.ended.outcome is Outcome.FAILED
        return has_failed and not attempt.were_gpus_read and not self._real_gpus.isdisjoint(claim.setup.work.gpus)

    async def _read_gpus_of_failures(self) -> None:
        while True:
            await self._readings_needed.wait()
            self._readings_needed.clear()
            failures = {
                attempt: claim.setup.work.gpus
                for claim in self._claims.values()
                for attempt in claim.uncommitted.values()
                if self._awaits_readings(claim, attempt)
            }
            if failures:
                await self._send_readings(set().union(*failures.values()) & self._real_gpus)
                for attempt in failures:
                    attempt.were_gpus_read = True
                self.needed.set()

    async def _send_reports(self) -> None:
        while True:
            await self.needed.wait()
            self.needed.clear()
            if self._link.connected and (report := self._collect()):
                await self._link.send(report)
                await asyncio.sleep(_BATCH_S)

    def _collect(self) -> Report | None:
        report, size, now = Report(time.time(), [], []), 0, time.monotonic()
        for claim in self._claims.values():
            for attempt in claim.uncommitted.values():
                if attempt.reported_at is not None:
                    continue
                if self._awaits_readings(claim, attempt):
                    self._readings_needed.set()
                    break  # The claim's later attempts keep their place behind it. Other claims' go ahead.
                if size > _REPORT_BYTES:
                    self.needed.set()
                    return report
                attempt.reported_at = now
                if attempt.ended and not attempt.needs_storing:
                    result = claim.result_of(attempt, attempt.ended)
                    report.results.append(result)
                    size += len(result.stdout) + len(result.stderr) + 4 * len(result.reason + attempt.ended.note)
                elif attempt.started_at is not None:
                    report.started.append(
                        Started(claim.id, attempt.id, attempt.started_at, claim.account, attempt.note)
                    )
                size += _RESULT_OVERHEAD_BYTES + 4 * (len(attempt.note) + len(claim.account))
        return report if size else None
