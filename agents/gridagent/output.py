"""Sending running tasks' output to the console."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from http import HTTPStatus

from gridagent.attempt import Attempt, Stream
from gridagent.claim import Claim
from gridagent.console import Console, Unreachable
from gridagent.link import Link
from gridagent.reporting import Reporter
from gridconsole import protocol
from gridconsole.protocol import StreamName, Tail

_SHOW_INTERVAL_S = 0.2
_RETRY_S = 1.0


class OutputSender:
    """Stores output over HTTP once there is a chunk's worth, and meanwhile shows the rest over the socket."""

    def __init__(self, claims: Mapping[int, Claim], link: Link, console: Console, reporter: Reporter) -> None:
        self._claims = claims
        self._link = link
        self._console = console
        self._reporter = reporter
        self.needed = asyncio.Event()

    def repeat(self) -> None:
        for _, _, _, stream in self._streams():
            stream.shown = 0
            self.needed.set()

    def _streams(self) -> Iterator[tuple[Claim, Attempt, StreamName, Stream]]:
        for claim in list(self._claims.values()):
            for attempt in list(claim.uncommitted.values()):
                for name, stream in list(attempt.streams.items()):
                    if attempt.id in claim.uncommitted:
                        yield claim, attempt, name, stream

    async def run(self) -> None:
        while True:
            await self.needed.wait()
            self.needed.clear()
            try:
                backlog = await self._send_round()
            except Unreachable:
                await asyncio.sleep(_RETRY_S)
                backlog = True
            if backlog:
                self.needed.set()
            else:
                await self._rest()

    async def _rest(self) -> None:
        """Lets output gather, but not while a finished task's result is waiting for it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHOW_INTERVAL_S):
                while not any(attempt.ended and stream.needs_storing for _, attempt, _, stream in self._streams()):
                    await asyncio.sleep(_SHOW_INTERVAL_S / 10)

    async def _send_round(self) -> bool:
        """One chunk of each stream, so that a flood cannot hold up the others. Returns whether more is due."""
        backlog = False
        for claim, attempt, name, stream in self._streams():
            if stream.needs_storing:
                backlog |= await self._store(attempt, name, stream)
            if attempt is claim.running and not stream.needs_storing and stream.shown < stream.size:
                stream.shown = stream.size
                await self._link.send(Tail(claim.setup.work.job_id, attempt.id, name, stream.stored, stream.read()))
        return backlog

    async def _store(self, attempt: Attempt, name: StreamName, stream: Stream) -> bool:
        path = f"{protocol.OUTPUT_PATH}/{attempt.id}/{name}/{stream.stored}"
        data = stream.read(protocol.MAX_CHUNK_BYTES)
        status, answer = await asyncio.to_thread(self._console.call, "POST", path, data, "application/octet-stream")
        if status not in (HTTPStatus.OK, HTTPStatus.GONE):
            raise Unreachable(answer.get("detail"))
        stream.mark_stored(answer["stored"] if status == HTTPStatus.OK else stream.size)
        if attempt.ended and not attempt.needs_storing:
            attempt.reported_at = None
            self._reporter.needed.set()
        return stream.needs_storing and (attempt.ended is not None or len(data) == protocol.MAX_CHUNK_BYTES)
