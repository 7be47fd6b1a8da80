"""What every caller does: keep a line to each task that it has business with. It runs in one event loop."""

import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn

from gridconsole.line_protocol import Line
from gridconsole.stream_protocol import FromCaller, Message, Parcel, Roster, ToCaller

_SPEAK_UP_EVERY_S = 30.0


class _Numbered(NamedTuple):
    number: int
    line: Line


class Caller:
    def __init__(self, job_id: int) -> None:
        self.job_id = job_id
        self.roster: Roster | None = None
        self.news = asyncio.Event()  # Set it to have `attend` called, and what has been sent go out.
        self._lines: dict[int, _Numbered] = {}  # By attempt.
        self._line_numbers = itertools.count()
        self._outbox: deque[FromCaller] = deque()
        self._speak_up_at = time.monotonic() + _SPEAK_UP_EVERY_S

    def on_roster(self, roster: Roster) -> None:
        raise NotImplementedError

    def on_message(self, attempt: int, message: Message) -> None:
        raise NotImplementedError

    def on_refusal(self, attempt: int, why: str) -> None:
        """What was under way on that line is lost. To send again opens another."""
        raise NotImplementedError

    def attend(self, now: float) -> float:
        """Returns when to be called again, at the latest. What it raises ends `speak`."""
        return math.inf

    def send(self, attempt: int, message: Message) -> None:
        if attempt not in self._lines:
            number = next(self._line_numbers)
            line = Line(lambda packet: self._outbox.append(Parcel(attempt, number, packet)))
            self._lines[attempt] = _Numbered(number, line)
        self._lines[attempt].line.send(message)
        self.news.set()

    def hear(self, message: ToCaller) -> None:
        self.news.set()
        if isinstance(message, Roster):
            self.roster = message
            for attempt in self._lines.keys() - {seat.attempt for seat in message.seats}:
                del self._lines[attempt]
            self.on_roster(message)
        elif (known := self._lines.get(message.attempt)) and known.number == message.line:
            if message.refusal:
                del self._lines[message.attempt]
                self.on_refusal(message.attempt, message.refusal)
            elif heard := known.line.receive(message.packet):
                self.on_message(message.attempt, heard)

    def speak_up(self, *, after_break: bool = False) -> None:
        self._speak_up_at = time.monotonic() + _SPEAK_UP_EVERY_S
        for _, line in self._lines.values():
            line.speak_up(repeat=after_break)

    async def speak(self, transmit: Callable[[FromCaller], Awaitable[None]]) -> NoReturn:
        loop = asyncio.get_running_loop()
        while True:
            due_at = self.attend(now := time.monotonic())
            self.news.clear()
            if now >= self._speak_up_at:
                self.speak_up()
            for _, line in self._lines.values():
                line.flush(now)
                due_at = min(due_at, line.repeat_at or due_at)
            timer = loop.call_later(min(due_at, self._speak_up_at) - now, self.news.set)
            try:
                while self._outbox:
                    await transmit(self._outbox.popleft())
                await self.news.wait()
            finally:
                timer.cancel()
