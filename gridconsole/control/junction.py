"""Web's part in one caller's streams: it passes packets on unread, and says how the job stands."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Any

import msgspec
from channels.layers import get_channel_layer
from django.db import DatabaseError
from redis import RedisError

from gridconsole.accounts.models import User
from gridconsole.control import roster, wire
from gridconsole.control.relay import Place, from_database
from gridconsole.control.scaling import Scaler
from gridconsole.protocol import Stream
from gridconsole.stream_protocol import FromCaller, Parcel, Roster, ToCaller
from gridconsole.ui import live

LOOK_EVERY_S = 2.0  # A nudge may be lost.
_EXPLAIN_AFTER_S = 1.0
_EXPLAIN_EVERY_S = 5.0
_PARCELS = msgspec.msgpack.Decoder(Parcel)


class Junction:
    """The user is the job's owner."""

    def __init__(
        self,
        user: User,
        job_id: int,
        caller: str,
        deliver: Callable[[ToCaller], Awaitable[None]],
        failures_since: datetime | None = None,
    ) -> None:
        self._user, self._job_id, self._caller, self._deliver = user, job_id, caller, deliver
        self._failures_since = failures_since
        self._scaler = Scaler(job_id, caller)
        self._roster: Roster | None = None
        self._told: Roster | None = None
        self._places: dict[int, Place] = {}
        self._visited: set[int] = set()
        self._changed = asyncio.Event()
        self._why, self._explain_at = "", time.monotonic() + _EXPLAIN_AFTER_S

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[list[asyncio.Task[None]]]:
        """Gives its duties, none of which ends unless it fails. Raises `RedisError`."""
        layer, groups = get_channel_layer(), (wire.caller_group(self._job_id, self._caller), live.PAGES_GROUP)
        channel = await layer.new_channel()
        duties = [asyncio.create_task(self._listen(channel))]
        try:
            for group in groups:
                await layer.group_add(group, channel)
            duties.append(asyncio.create_task(self._watch()))
            yield duties
        finally:
            for duty in duties:
                duty.cancel()
            for group in groups:
                with contextlib.suppress(RedisError):
                    await layer.group_discard(group, channel)
            await asyncio.gather(*duties, return_exceptions=True)

    async def _listen(self, channel: str) -> None:
        while True:
            event: dict[str, Any] = await get_channel_layer().receive(channel)
            if event["type"] == "parcel":
                await self._deliver(_PARCELS.decode(event["data"]))
            elif self._job_id in event["jobs"]:
                self._changed.set()

    async def _watch(self) -> None:
        while True:
            self._changed.clear()
            with contextlib.suppress(DatabaseError):
                await self._look()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY_S if self._why or self._places else _EXPLAIN_AFTER_S):
                    await self._changed.wait()

    async def _look(self) -> None:
        seen, self._places = await from_database(roster.read)(self._job_id, self._failures_since)
        self._visited &= self._places.keys()
        if seen.seats or seen.is_finished:
            self._why, self._explain_at = "", time.monotonic() + _EXPLAIN_AFTER_S
        elif time.monotonic() >= self._explain_at:
            self._why = await from_database(roster.why_waiting)(self._user, self._job_id)
            self._explain_at = time.monotonic() + _EXPLAIN_EVERY_S
        self._roster = seen
        await self._tell()

    async def _tell(self) -> None:
        if seen := self._roster:
            failure, crowd = seen.failure or self._scaler.refusal, self._scaler.crowd
            if (news := msgspec.structs.replace(seen, why=self._why, failure=failure, crowd=crowd)) != self._told:
                self._told = news
                await self._deliver(news)

    async def accept(self, message: FromCaller) -> None:
        if not isinstance(message, Parcel):
            await self._scaler.follow(message, self._roster)
            await self._tell()
        elif place := self._places.get(message.attempt):
            self._visited.add(message.attempt)
            await _send(place, Stream(place.claim_id, message.attempt, self._caller, message.line, message.packet))

    async def say_gone(self, for_s: float) -> None:
        """Its runners forget the caller, unless it is back within that time."""
        for attempt in self._visited & self._places.keys():
            place = self._places[attempt]
            await _send(place, Stream(place.claim_id, attempt, self._caller, gone_for_s=for_s))


async def _send(place: Place, stream: Stream) -> None:
    await live.send(wire.node_group(place.node_id), wire.forward(stream))
