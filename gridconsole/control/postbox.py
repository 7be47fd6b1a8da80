"""Agents' messages on their way from a web process to their pools' controllers.

Heartbeats that follow closely go together, which spares both ends most of what each would cost. While results keep
coming, news of a start goes with the next. Any other message goes at once, behind those that were waiting, so a node's
are never reordered.
"""

import asyncio
import contextlib
import math

import msgspec
from redis import RedisError

from gridconsole import bus
from gridconsole.control.wire import Envelope
from gridconsole.pools import inbox
from gridconsole.protocol import Report, State

GATHER_S = 0.1
_MOST_BYTES = 128 * 1024


class Postbox:
    """One pool's."""

    def __init__(self, pool_id: int) -> None:
        self._channel = inbox.channel(pool_id)
        self._waiting: list[msgspec.Raw] = []
        self._size, self._result_at = 0, -math.inf
        self._turn = asyncio.Lock()
        self._gathering: asyncio.Task[None] | None = None

    async def post(self, envelope: Envelope) -> None:
        self._waiting.append(encoded := msgspec.Raw(msgspec.msgpack.encode(envelope)))
        self._size += len(encoded)
        if self._can_wait(envelope) and self._gathering and self._size < _MOST_BYTES:
            return
        self._gathering = self._gathering or asyncio.create_task(self._gather())
        await self._empty()

    def _can_wait(self, envelope: Envelope) -> bool:
        if not isinstance(report := envelope.message, Report):
            return isinstance(report, State)
        if report.results:
            self._result_at = envelope.received_at
        return not report.results and 0 <= envelope.received_at - self._result_at < GATHER_S

    async def _gather(self) -> None:
        try:
            await asyncio.sleep(GATHER_S)
            while self._waiting:
                await self._empty()
                await asyncio.sleep(GATHER_S)
        finally:
            self._gathering = None

    async def _empty(self) -> None:
        async with self._turn:
            waiting, self._waiting, self._size = self._waiting, [], 0
            with contextlib.suppress(RedisError):
                if waiting:
                    await bus.async_client().publish(self._channel, msgspec.msgpack.encode(waiting))
