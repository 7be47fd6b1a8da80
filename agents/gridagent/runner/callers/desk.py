"""Gives a worker its callers' calls, one at a time, and gives back those that it cannot begin soon.

The queue is here and not in the worker's pipe, so that a slow call holds up no other, and a death has one culprit.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gridagent.runner.callers.shared import SharedFiles
from gridagent.runner.callers.worker_pipes import WorkerPipes
from gridconsole.line_protocol import Line
from gridconsole.stream_protocol import Answer, Answers, Calls, Hungry

_GATHER_S = 0.01  # How long an answer waits for the next ones, when its caller has more calls here.
_GATHER_BYTES = 64 * 1024
_REPLY_SOON_S = 0.001
_SHORTEST_STALL_S, _LONGEST_STALL_S = 0.05, 0.25
_MOST_UNCONFIRMED_BYTES = 8 * 1024**2
_SMOOTHING = 0.2


@dataclass(eq=False)
class _Tray:
    """What is to go back to one caller."""

    line: Line
    answers: list[Answer] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    size: int = 0
    busy_s: float = 0.0
    send_at: float = 0.0
    calls_here: int = 0

    def send(self, *, is_last: bool = False) -> None:
        if self.answers or self.returned or is_last:
            self.line.send(Answers(self.answers, self.busy_s, self.returned, is_last))
            self.answers, self.returned, self.size, self.busy_s = [], [], 0, 0.0


class _Call(NamedTuple):
    tray: _Tray
    id: int
    head: bytes
    rest: bytes


class Desk:
    def __init__(self, pipes: WorkerPipes, shared: SharedFiles) -> None:
        self._pipes, self._shared = pipes, shared
        self._trays: dict[Line, _Tray] = {}
        self._turned_away: dict[Line, None] = {}
        self._queue: deque[_Call] = deque()
        self._running: _Call | None = None
        self._typical_s = 0.0
        self.is_ready = self.is_paused = self.is_closed = False
        self.changed_at = time.monotonic()  # When the worker last began or ended anything.
        self.begun = self.answered = 0
        self.longest_s = 0.0

    @property
    def is_in_call(self) -> bool:
        return self._running is not None

    @property
    def is_in_call_for_nobody(self) -> bool:
        return self._running is not None and self._running.tray.line not in self._trays

    @property
    def _stalls_at(self) -> float:
        return self.changed_at + min(_LONGEST_STALL_S, max(_SHORTEST_STALL_S, 3 * self._typical_s))

    def _takes_calls(self, now: float) -> bool:
        is_stalled = self._running is not None and now >= self._stalls_at
        is_away = self.is_paused or self.is_closed or self._pipes.is_at_end
        return self.is_ready and not (is_away or is_stalled or self._shared.ask_at)

    def deadlines(self) -> list[float]:
        sending = [tray.send_at for tray in self._trays.values() if tray.answers]
        return [*sending, *self._shared.ask_at.values(), *([self._stalls_at] if self._queue else ())]

    def take(self, line: Line, batch: Calls) -> None:
        tray = self._trays.get(line) or self._trays.setdefault(line, _Tray(line))
        if problem := self._shared.want(batch.shared):
            tray.answers += [Answer(call_id, "refused", problem.encode()) for call_id, _ in batch.calls]
        elif self._takes_calls(time.monotonic()) and line not in self._turned_away:
            self._queue += [_Call(tray, call_id, batch.head, rest) for call_id, rest in batch.calls]
            tray.calls_here += len(batch.calls)
            self._begin_next()
        else:
            self._turn_away(tray, [call_id for call_id, _ in batch.calls])

    def forget(self, line: Line) -> None:
        self._turned_away.pop(line, None)
        if (tray := self._trays.pop(line, None)) and tray.calls_here:
            self._queue = deque(call for call in self._queue if call.tray is not tray)

    def _turn_away(self, tray: _Tray, call_ids: list[int]) -> None:
        tray.returned += call_ids
        self._turned_away[tray.line] = None

    def _give_back(self) -> None:
        while self._queue:
            call = self._queue.popleft()
            call.tray.calls_here -= 1
            self._turn_away(call.tray, [call.id])

    def _begin_next(self) -> None:
        if self._running or not self._queue:
            return
        tray = self._queue[0].tray
        if self.is_closed or tray.size + tray.line.unconfirmed_bytes > _MOST_UNCONFIRMED_BYTES:
            self._give_back()
            return
        call = self._running = self._queue.popleft()
        self.begun, self.changed_at = self.begun + 1, time.monotonic()
        self._pipes.call(call.head, call.rest)

    def serve(self) -> None:
        """Stays with a worker whose calls are short for a while. Raises `ValueError` if that breaks the rules."""
        self._pipes.write()
        until, patience_s = time.monotonic() + _GATHER_S, 0.0
        while self._pipes.has_spoken(patience_s):
            for word, data in self._pipes.read():
                self._hear(word, data)
            if time.monotonic() >= until:
                break
            patience_s = _REPLY_SOON_S if self._queue else 0.0

    def _hear(self, word: str, data: bytes) -> None:
        if word == "ready" and not self.is_ready:
            self.is_ready, self.changed_at = True, time.monotonic()
        elif not self.is_ready:
            raise ValueError(data.decode(errors="replace") if word == "error" else "its first frame must be 'ready 0'")
        elif self._running and word != "ready":
            self.answered += 1
            self._answer("ok" if word == "ok" else "error", data)
            self._begin_next()
        else:
            raise ValueError(f"it sent {word!r} out of turn. It says 'ready' once, and then answers each call once")

    def _answer(self, kind: Literal["ok", "error", "lost", "evicted"], data: bytes) -> None:
        assert self._running
        tray, now = self._running.tray, time.monotonic()
        took_s, self.changed_at = now - self.changed_at, now
        self._typical_s += _SMOOTHING * (took_s - self._typical_s)
        self.longest_s = max(self.longest_s, took_s)
        if not tray.answers:
            tray.send_at = now + _GATHER_S
        tray.answers.append(Answer(self._running.id, kind, data))
        tray.size, tray.busy_s, tray.calls_here = tray.size + len(data), tray.busy_s + took_s, tray.calls_here - 1
        self._running = None

    def flush(self) -> None:
        now = time.monotonic()
        self._shared.ask(now)
        if self._queue and (self.is_closed or now >= self._stalls_at):
            self._give_back()
        for tray in self._trays.values():
            if tray.returned or not tray.calls_here or tray.size >= _GATHER_BYTES or now >= tray.send_at:
                tray.send()
        if self._turned_away and self._takes_calls(now):
            for line in [each for each in self._turned_away if each.unconfirmed_bytes <= _MOST_UNCONFIRMED_BYTES]:
                line.send(Hungry())
                del self._turned_away[line]

    def conclude(self, kind: Literal["lost", "evicted"], reason: str) -> None:
        self.is_closed = True
        if self._running:
            self._answer(kind, reason.encode())
        self._give_back()
        for tray in self._trays.values():
            tray.send(is_last=True)
