"""Connections to a port of this machine, carried to a port of a task."""

import asyncio
import contextlib
import socket
from collections.abc import Callable

from gridconsole.client.streams.visit import READ_BYTES, Channel, Visit
from gridconsole.stream_protocol import Closed, OpenPort

_LAST_WORDS_S = 5.0


class Forwarder:
    def __init__(self, visit: Visit, port: int, tell: Callable[[str], None]) -> None:
        self._visit, self._port, self._tell = visit, port, tell
        self._connections: set[asyncio.Task[None]] = set()
        self._last_trouble = ""

    async def serve(self, listener: socket.socket, on_seated: Callable[[str], None]) -> None:
        """Follows the task from node to node, and ends by raising `NotRunning`."""
        async with await asyncio.start_server(self._accept, sock=listener):
            try:
                while True:
                    on_seated((await self._visit.seated()).node)
                    await self._visit.unseated()
                    if self._connections:
                        await asyncio.wait(self._connections, timeout=_LAST_WORDS_S)
            finally:
                for connection in self._connections:
                    connection.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._visit.seat is None:
            writer.close()
            return
        channel = self._visit.open(lambda call: OpenPort(call, self._port))
        self._connections.add(connection := asyncio.create_task(self._carry(channel, reader, writer)))
        connection.add_done_callback(self._connections.discard)

    async def _carry(self, channel: Channel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sending = asyncio.create_task(_send(reader, channel))
        try:
            with contextlib.suppress(OSError):
                if await self._receive(channel, writer):
                    writer.write_eof()
                    await sending
                    await channel.all_taken()
        finally:
            sending.cancel()
            self._visit.close(channel)
            writer.close()

    async def _receive(self, channel: Channel, writer: asyncio.StreamWriter) -> bool:
        """Returns whether the connection may still be open the other way."""
        while not isinstance(heard := await channel.heard.get(), Closed):
            if not heard.data:
                return True
            self._last_trouble = ""
            writer.write(heard.data)
            await writer.drain()
            channel.took(heard)
        if heard.reason != self._last_trouble:  # A browser tries many times over.
            self._last_trouble = heard.reason
            self._tell(heard.reason)
        return False


async def _send(reader: asyncio.StreamReader, channel: Channel) -> None:
    with contextlib.suppress(OSError):
        while (data := await reader.read(READ_BYTES)) and await channel.write(data):
            pass
    await channel.write(b"")
