"""A line to one running task, and the shells and connections on it."""

import asyncio
import itertools
from collections.abc import Callable

from gridconsole.client.errors import GridError
from gridconsole.client.streams.caller import Caller
from gridconsole.stream_protocol import IN, WINDOW_BYTES, Closed, Data, Message, Notice, Roster, Seat, Taken, Unwanted

READ_BYTES = 64 * 1024
ENDED_UNHEARD = "The task has ended. Its last output may be missing."


class NotRunning(GridError):
    """The task has ended, or was ended before it began."""


class Channel:
    """One shell or connection. What the task sends waits in `heard`, which its window keeps short."""

    def __init__(self, call: int, send: Callable[[Message], None]) -> None:
        self.call, self.send = call, send
        self.heard = asyncio.Queue[Data | Closed]()
        self._allowance = WINDOW_BYTES
        self._has_room = asyncio.Event()
        self._is_read = True

    async def write(self, data: bytes) -> bool:
        """Nothing ends the stream. Returns whether anything still reads it."""
        while self._is_read and self._allowance <= 0:
            self._has_room.clear()
            await self._has_room.wait()
        if self._is_read:
            self._allowance -= len(data)
            self.send(Data(self.call, IN, data))
        return self._is_read

    async def all_taken(self) -> None:
        """Returns once the task has been given all that was written."""
        while self._is_read and self._allowance < WINDOW_BYTES:
            self._has_room.clear()
            await self._has_room.wait()

    def took(self, data: Data) -> None:
        self.send(Taken(self.call, data.stream, len(data.data)))

    def hear(self, message: Data | Taken | Unwanted | Closed) -> None:
        if isinstance(message, Taken):
            self._allowance += message.size
        elif not isinstance(message, Data):
            self._is_read = False
        if isinstance(message, Data | Closed):
            self.heard.put_nowait(message)
        self._has_room.set()


class Visit(Caller):
    def __init__(self, job_id: int, task: int | None, tell: Callable[[str], None]) -> None:
        """With no task named, it is to the first that is running."""
        super().__init__(job_id)
        self._task, self._tell = task, tell
        self._calls = itertools.count()
        self._channels: dict[int, Channel] = {}
        self._changed = asyncio.Event()
        self._told = ""
        self.seat: Seat | None = None

    async def seated(self) -> Seat:
        """Waits for the task to be running, and says why meanwhile."""
        while self.seat is None:
            if (roster := self.roster) and (roster.is_finished or not roster.queued):
                raise NotRunning(self._why_not(roster))
            if roster and roster.why and roster.why != self._told:
                self._told = roster.why
                self._tell(f"Job {self.job_id} is waiting. {roster.why}")
            await self._next_roster()
        if not self.seat.can_stream:
            raise GridError(
                f"Node {self.seat.node} takes no shells or ports: it runs Windows, or its agent is too old."
            )
        return self.seat

    async def unseated(self) -> None:
        seat = self.seat
        while self.seat is seat:
            await self._next_roster()

    async def _next_roster(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _why_not(self, roster: Roster) -> str:
        if roster.is_finished:
            return f"Job {self.job_id} {'was' if roster.state == 'cancelled' else 'has'} {roster.state}."
        return f"Task {self._task} of job {self.job_id} is not running."

    def open(self, request: Callable[[int], Message]) -> Channel:
        """`request` is given the channel's number."""
        assert self.seat
        call, attempt = next(self._calls), self.seat.attempt
        channel = Channel(call, lambda message: self.send(attempt, message) if call in self._channels else None)
        self._channels[call] = channel
        channel.send(request(call))
        return channel

    def close(self, channel: Channel) -> None:
        channel.send(Closed(channel.call))
        self._channels.pop(channel.call, None)

    def on_roster(self, roster: Roster) -> None:
        if self.seat and all(each.attempt != self.seat.attempt for each in roster.seats):
            self._close_all(ENDED_UNHEARD)
            self._task, self.seat = self.seat.task, None
        self.seat = self.seat or next((each for each in roster.seats if self._task in (None, each.task)), None)
        self._changed.set()

    def on_refusal(self, attempt: int, why: str) -> None:
        self._close_all(why)

    def _close_all(self, reason: str) -> None:
        while self._channels:
            call, channel = self._channels.popitem()
            channel.hear(Closed(call, reason=reason))

    def on_message(self, attempt: int, message: Message) -> None:
        if isinstance(message, Notice):
            self._tell(message.text)
        elif isinstance(message, Data | Taken | Unwanted | Closed) and (channel := self._channels.get(message.call)):
            channel.hear(message)
            if isinstance(message, Closed):
                del self._channels[message.call]
