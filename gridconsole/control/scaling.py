"""Keeping a job's workers in step with what its callers want."""

import contextlib
import time

from django.db import DatabaseError

from gridconsole.control.relay import from_database
from gridconsole.stream_protocol import Load, Roster
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal
from gridconsole.workers import meter, services

_ASK_AGAIN_S = 2.0
_NUDGE_EVERY_S = 0.9


class Scaler:
    """For one caller."""

    def __init__(self, job_id: int, caller: str) -> None:
        self._job_id, self._caller = job_id, caller
        self._asked: tuple[int, Roster] | None = None
        self._asked_at = 0.0
        self._nudged_at = time.monotonic()
        self._has_grown = False
        self.crowd = 0
        self.refusal = ""  # Why the job has no worker, and can have none.

    async def follow(self, load: Load, roster: Roster | None) -> None:
        if roster and not roster.most_workers:
            return
        self.crowd, now = await meter.record(self._job_id, self._caller, load), time.monotonic()
        if (load.answered or load.waiting) and now >= self._nudged_at + _NUDGE_EVERY_S:
            self._nudged_at = now
            await live.send(live.output_group(self._job_id), live.changed([self._job_id]))
        if roster is None or roster.state == "cancelled":
            return
        wanted = min(roster.most_workers, load.wanted + self.crowd)
        if load.is_last or load.is_closing or (wanted, roster) != self._asked or now >= self._asked_at + _ASK_AGAIN_S:
            self._asked, self._asked_at = (wanted, roster), now
            with contextlib.suppress(DatabaseError):
                await self._resize(wanted, load, roster)

    async def _resize(self, wanted: int, load: Load, roster: Roster) -> None:
        live_count = len(roster.seats) + roster.queued
        if wanted > live_count and (load.waiting or load.running) and not roster.failure:
            try:
                await from_database(services.grow)(self._job_id, wanted)
                self._has_grown = True
            except Refusal as refusal:
                self.refusal = "" if live_count else f"Job {self._job_id} cannot have a worker: {refusal}"
        elif load.is_closing and roster.queued:
            await from_database(services.shrink)(self._job_id, 0)
        elif self._has_grown and roster.queued and max(1, wanted) < live_count:
            # One stays, so that calls which come later have not lost their place in line.
            await from_database(services.shrink)(self._job_id, max(1, wanted))
