"""A socket stays open only while whatever admitted it still holds.

Each web process asks the database about all of its sockets at once, so neither Redis nor their number matters.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django import db

from gridconsole.control.relay import from_database
from gridconsole.ui.body_limit import Message, Receive, Send

RECHECK_EVERY_S = 5.0
Pass = TypeVar("Pass", bound=Hashable)
log = logging.getLogger(__name__)


class Doorkeeper(Generic[Pass]):
    def __init__(self, still_good: Callable[[Collection[Pass]], Collection[Pass]]) -> None:
        self._still_good = still_good
        self._holders: dict[asyncio.Event, Pass] = {}
        self._rounds: asyncio.Task[None] | None = None

    async def until_lapsed(self, held: Pass) -> None:
        self._holders[lapsed := asyncio.Event()] = held
        if self._rounds is None or self._rounds.done():
            self._rounds = asyncio.create_task(self._make_rounds())
        try:
            await lapsed.wait()
        finally:
            del self._holders[lapsed]

    async def _make_rounds(self) -> None:
        while self._holders:
            await asyncio.sleep(RECHECK_EVERY_S)
            try:
                # A copy, since one admitted meanwhile may be newer than the read.
                await self._check(dict(self._holders))
            except db.Error:
                continue  # Running work must outlast an outage, during which nothing can be revoked anyway.
            except Exception:
                log.exception("Could not check who may keep a socket open")

    async def _check(self, holders: dict[asyncio.Event, Pass]) -> None:
        good = await from_database(self._still_good)(set(holders.values()))
        for lapsed, held in holders.items():
            if held not in good:
                lapsed.set()


class AdmittedSocket(AsyncWebsocketConsumer):
    """Once it has been closed from this end, it handles nothing more but its disconnection."""

    _is_closed = False
    _watch: asyncio.Task[None] | None = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        async def receive_all_but_data() -> Message:
            """Channels would make a task for each message, which costs more than a heartbeat's own work."""
            while (message := await receive())["type"] == "websocket.receive":
                await self.dispatch(message)
            return message

        try:
            await super().__call__(scope, receive_all_but_data, send)
        finally:
            if self._watch:
                self._watch.cancel()

    async def dispatch(self, message: Message) -> None:
        # Channels would first queue on the one thread that all sockets share, to tidy connections that we do not use.
        if not self._is_closed or message["type"] == "websocket.disconnect":
            await getattr(self, get_handler_name(message))(message)

    async def admit(self, groups: list[str], doorkeeper: Doorkeeper[Pass], held: Pass) -> None:
        async def close_once_lapsed() -> None:
            await doorkeeper.until_lapsed(held)
            await self.shut("What admitted this socket is no longer valid.")

        self.groups = groups
        for group in groups:
            await self.channel_layer.group_add(group, self.channel_name)
        await self.accept()
        self._watch = asyncio.create_task(close_once_lapsed())

    async def pass_on(self, **data: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # It has just closed, as it is about to hear.
            await self.send(**data)

    async def shut(self, reason: str = "") -> None:
        self._is_closed = True
        with contextlib.suppress(OSError, RuntimeError):  # The other end was first.
            await self.close(reason=reason)
