"""Agents' messages on their way from a web process to their pools' controllers.

Heartbeats and news of starts that follow closely go together, which spares both ends most of what each would cost. Any
other message goes at once, behind those that were waiting, so a node's are never reordered.
"""

import asyncio
import contextlib

import msgspec
from redis import RedisError

from gridconsole import bus
from gridconsole.control.wire import Envelope
from gridconsole.pools import inbox
from gridconsole.protocol import Report, State

GATHER_S = 0.1
_MOST_BYTES = 128 * 1024


def _can_wait(envelope: Envelope) -> bool:
    """A result cannot, since it frees room."""
    message = envelope.message
    return isinstance(message, State) or (isinstance(message, Report) and not message.results)


class Postbox:
    """One pool's."""

    def __init__(self, pool_id: int) -> None:
        self._channel = inbox.channel(pool_id)
        self._waiting: list[msgspec.Raw] = []
        self._size = 0
        self._turn = asyncio.Lock()
        self._gathering: asyncio.Task[None] | None = None

    async def post(self, envelope: Envelope) -> None:
        self._waiting.append(encoded := msgspec.Raw(msgspec.msgpack.encode(envelope)))
        self._size += len(encoded)
        if self._gathering and _can_wait(envelope) and self._size < _MOST_BYTES:
            return
        self._gathering = self._gathering or asyncio.create_task(self._gather())
        await self._empty()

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
