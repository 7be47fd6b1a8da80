"""The agent's record of one attempt, from its start until the console has committed its result."""

import time
from collections import deque
from dataclasses import dataclass, field

from gridagent.bundle import Bundle
from gridagent.journal import Ended
from gridagent.platforms import host
from gridconsole.protocol import INLINE_OUTPUT_BYTES, MAX_TEXT_LENGTH, BundleKind, GpuReading, Outcome, StreamName


class Stream:
    """Output that the console has not stored yet. It stays in the journal, so an outage costs no memory."""

    def __init__(self, journal: int) -> None:
        self._journal = journal
        self._spans: deque[tuple[int, int]] = deque()
        self.size = 0
        self.stored = 0
        self.shown = 0

    @property
    def needs_storing(self) -> bool:
        return self.size - self.stored > INLINE_OUTPUT_BYTES

    def add(self, position: int, length: int) -> None:
        self._spans.append((position, length))
        self.size += length

    def read(self, most: int = INLINE_OUTPUT_BYTES) -> bytes:
        data = bytearray()
        for position, length in self._spans:
            if len(data) == most:
                break
            data += host.read_at(self._journal, min(length, most - len(data)), position)
        return bytes(data)

    def mark_stored(self, up_to: int) -> None:
        while self._spans and self.stored < up_to:
            position, length = self._spans.popleft()
            taken = min(length, up_to - self.stored)
            self.stored += taken
            if taken < length:
                self._spans.appendleft((position + taken, length - taken))


@dataclass(slots=True)
class GpuUse:
    readings: int = 0
    percent_total: float = 0.0
    peak_memory_mb: int | None = None

    @property
    def percent(self) -> float | None:
        return round(self.percent_total / self.readings, 1) if self.readings else None

    def add(self, reading: GpuReading) -> None:
        if reading.utilisation_percent is not None:
            self.readings += 1
            self.percent_total += reading.utilisation_percent
        if reading.memory_used_mb is not None:
            self.peak_memory_mb = max(reading.memory_used_mb, self.peak_memory_mb or 0)


@dataclass(eq=False, slots=True)
class Attempt:
    id: int
    started_at: float | None = None
    note: str = ""
    streams: dict[StreamName, Stream] = field(default_factory=dict)
    peak_memory_mb: int | None = None
    gpu_use: GpuUse = field(default_factory=GpuUse)
    ended: Ended | None = None
    reported_at: float | None = None
    were_gpus_read: bool = False  # Since it ended.
    scratch_mb: int = 0
    bundles: dict[BundleKind, Bundle] = field(default_factory=dict)  # Those still to be uploaded.
    refusals: dict[BundleKind, str] = field(default_factory=dict)
    were_outputs_dropped: bool = False

    @property
    def age_s(self) -> float:
        return time.time() - (self.started_at or 0)

    @property
    def needs_storing(self) -> bool:
        return bool(self.bundles) or any(stream.needs_storing for stream in self.streams.values())

    def verdict(self, ended: Ended) -> tuple[Outcome, str, str]:
        """Its outcome, reason and note, given what became of its uploads."""
        outcome, reason, notes = ended.outcome, ended.reason, [self.note, ended.note]
        if cause := self.refusals.get("checkpoint"):
            notes.append(f"Its latest checkpoint was not stored: {cause}.")
        if cause := self.refusals.get("outputs"):
            outcome, reason = Outcome.FAILED, f"{reason} Its outputs were not stored: {cause}.".lstrip()
        elif self.were_outputs_dropped:
            outcome, reason = Outcome.CANCELLED, "Cancelled while its outputs were being stored."
        return outcome, reason[:MAX_TEXT_LENGTH], " ".join(filter(None, notes))[:MAX_TEXT_LENGTH]
