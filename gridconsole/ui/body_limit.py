"""Refuses an oversized request before Django spools it to disk."""

import json
from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

from gridconsole.formats.quantities import format_bytes

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class BodyLimit:
    def __init__(self, application: Callable[..., Awaitable[None]], limit: int) -> None:
        self._application = application
        self._limit = limit

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > self._limit:
            await self._refuse(send)
            return
        received = 0

        async def counting_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= self._limit:
                return message
            await self._refuse(send)
            return {"type": "http.disconnect"}

        await self._application(scope, counting_receive, send)

    async def _refuse(self, send: Send) -> None:
        text = f"must be at most {format_bytes(self._limit)}"
        body = json.dumps({"detail": f"body: {text}", "fields": {"body": text}}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        headers += [(b"content-security-policy", b"default-src 'none'"), (b"x-content-type-options", b"nosniff")]
        await send({"type": "http.response.start", "status": HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "headers": headers})
        await send({"type": "http.response.body", "body": body})
