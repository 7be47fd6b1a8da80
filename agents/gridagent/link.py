"""The agent's socket to the console, dialled again whenever it drops."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable
from http import HTTPStatus

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from gridagent.config import Refused
from gridagent.console import Console
from gridconsole import protocol

_FIRST_RETRY_S = 0.2
_LONGEST_RETRY_S = 5.0
# When a whole pool dials at once, agents that gave up in the console's queue would only lengthen it by dialling again.
# So after one timeout they wait longer, but never so long that going round dead addresses would lose them their tasks.
_FIRST_PATIENCE_S, _PATIENCE_PER_ROUND_S = 10.0, 40.0
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.UPGRADE_REQUIRED)
_decoder: msgspec.msgpack.Decoder[protocol.ToAgent] = msgspec.msgpack.Decoder(protocol.ToAgent)
log = logging.getLogger(__name__)


class Link:
    def __init__(self, console: Console, on_message: Callable[[protocol.ToAgent], None]) -> None:
        self._console = console
        self._on_message = on_message
        self._socket: ClientConnection | None = None
        self._patience_s = _FIRST_PATIENCE_S

    @property
    def connected(self) -> bool:
        return self._socket is not None

    async def send(self, message: protocol.FromAgent) -> None:
        """Drops the message if the link is down. Whatever matters is repeated until it is acknowledged."""
        if self._socket:
            with contextlib.suppress(ConnectionClosed):
                await self._socket.send(msgspec.msgpack.encode(message))

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                await self._converse(url := self._console.url)
            except (OSError, WebSocketException, TimeoutError) as error:
                if isinstance(error, InvalidStatus) and error.response.status_code in _REFUSALS:
                    raise Refused(bytes(error.response.body).decode(errors="replace")) from None
                if isinstance(error, TimeoutError):
                    self._patience_s = max(_FIRST_PATIENCE_S, _PATIENCE_PER_ROUND_S / len(self._console.addresses.all))
                failures = 1 if self._socket else failures + 1
                if failures <= len(self._console.addresses.all):
                    log.warning("No link to %s (%s). Tasks go on; still trying.", url, error)
                self._console.addresses.turn_from(url)
            self._socket = None
            pause_s = min(_LONGEST_RETRY_S, _FIRST_RETRY_S * failures)
            await asyncio.sleep(pause_s * random.uniform(0.5, 1.0))  # Spreads out a whole pool reconnecting.

    async def _converse(self, url: str) -> None:
        began = time.monotonic()
        async with connect(
            f"ws{url.removeprefix('http')}/{protocol.SOCKET_PATH}",
            additional_headers=self._console.headers,
            ssl=self._console.tls[url],
            compression=None,
            max_size=None,
            open_timeout=self._patience_s,
            close_timeout=1,
        ) as self._socket:
            log.info("Connected to %s.", url)
            self._on_message(protocol.Resync())
            self._patience_s = _FIRST_PATIENCE_S
            # Packages can wait, and a console that was slow to answer has others still to let in.
            pause_s = random.uniform(2, 6) * (time.monotonic() - began)
            asyncio.get_running_loop().call_later(pause_s, self._on_message, protocol.Refresh())
            while True:
                self._on_message(_decoder.decode(await self._socket.recv(decode=False)))
