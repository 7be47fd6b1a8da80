"""A caller's socket to the console, dialled again whenever it drops. Its lines take no notice."""

import asyncio
import contextlib
import random
import uuid
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from gridconsole.client.addresses import Addresses
from gridconsole.client.errors import GridError
from gridconsole.client.settings import Login
from gridconsole.client.streams.caller import Caller
from gridconsole.client.tls import is_loopback, tls_context
from gridconsole.protocol import MAX_MESSAGE_BYTES
from gridconsole.stream_protocol import SOCKET_PATH, FromCaller, ToCaller

T = TypeVar("T")
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.1, 2.0
_TELL_AFTER_FAILURES = 5
_OUR_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
_decoder: msgspec.msgpack.Decoder[ToCaller] = msgspec.msgpack.Decoder(ToCaller)


class Dialler:
    def __init__(self, login: Login, caller: Caller, tell: Callable[[str], None]) -> None:
        self._login, self._caller, self._tell = login, caller, tell
        self._addresses, self._path = Addresses(login.urls), f"{SOCKET_PATH}/{caller.job_id}/{uuid.uuid4().hex}"
        self._socket: ClientConnection | None = None
        self._failures = 0

    async def during(self, work: Awaitable[T]) -> T:
        """Keeps in touch until the work is done. Raises `GridError` if the console refuses."""
        working = asyncio.ensure_future(work)
        duties = asyncio.create_task(self._keep_dialling()), asyncio.create_task(self._caller.speak(self._transmit))
        try:
            done, _ = await asyncio.wait([working, *duties], return_when="FIRST_COMPLETED")
            if working not in done:
                done.pop().result()
            return working.result()
        finally:
            for task in (working, *duties):
                task.cancel()
            await asyncio.gather(working, *duties, return_exceptions=True)

    async def _transmit(self, message: FromCaller) -> None:
        if self._socket:
            with contextlib.suppress(ConnectionClosed):
                await self._socket.send(msgspec.msgpack.encode(message))

    async def _keep_dialling(self) -> None:
        while True:
            try:
                await self._converse(url := self._addresses.current)
            except (OSError, WebSocketException, TimeoutError) as error:
                if isinstance(error, InvalidStatus) and error.response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise self._refusal(error) from None
                self._failures += 1
                self._addresses.turn_from(url)
                if self._failures == _TELL_AFTER_FAILURES:
                    self._tell(f"Cannot reach the console at {url} ({error}). Still trying.")
            await asyncio.sleep(min(_LONGEST_RETRY_S, _FIRST_RETRY_S * self._failures) * random.uniform(0.5, 1.0))

    def _refusal(self, error: InvalidStatus) -> GridError:
        status, text = error.response.status_code, bytes(error.response.body).decode(errors="replace")
        if status not in _OUR_REFUSALS or not text or text.startswith("<"):
            url = self._addresses.current
            text = f"{url} answered {status} to a WebSocket. A proxy in front of it may be blocking them."
        return GridError(text, status, {"Authorization": text} if status == HTTPStatus.UNAUTHORIZED else None)

    async def _converse(self, url: str) -> None:
        login = self._login
        socket = self._socket = await connect(
            f"ws{url.removeprefix('http')}/{self._path}",
            additional_headers={"Authorization": f"Bearer {login.token}"},
            ssl=tls_context(url, login.ca_file),
            proxy=None if is_loopback(urlsplit(url).hostname or "") else True,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            close_timeout=1,
        )
        try:
            first = await socket.recv(decode=False)  # Web passes nothing on until it has read the roster.
            self._failures = 0
            self._caller.speak_up(after_break=True)
            self._caller.hear(_decoder.decode(first))
            while True:
                self._caller.hear(_decoder.decode(await socket.recv(decode=False)))
        finally:
            self._socket = None
            await socket.close()
