"""Lets only a few requests at a time begin.

Each runs in a thread. In a rush, hundreds of those would leave the event loop no turn at the GIL, so agents' heartbeats
would go unread and their nodes be taken for offline. A request counts from when its body has come until its answer
begins, but not once it lasts while the process has time to spare, nor for more than half a second.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from gridconsole.ui.body_limit import Message, Receive, Send

AT_ONCE = 8
LOOK_AFTER_S = 0.1
_MOST_LOOKS = 5
_BUSY = 0.7


class Turnstile:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._places = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        place: asyncio.Task[None] | None = None

        async def receive_in_turn() -> Message:
            nonlocal place
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                await self._places.acquire()
                place = asyncio.create_task(_while_it_may_be_at_work())
                place.add_done_callback(lambda _: self._places.release())
            return message

        def leave() -> None:
            if place:
                place.cancel()

        async def leave_and_send(message: Message) -> None:
            leave()
            await send(message)

        is_exempt = scope["path"].endswith("/healthz")  # A balancer would take a busy console for a dead one.
        try:
            await self._application(scope, receive if is_exempt else receive_in_turn, leave_and_send)
        finally:
            leave()


async def _while_it_may_be_at_work() -> None:
    for _ in range(_MOST_LOOKS):
        used_s, began = time.process_time(), time.monotonic()
        await asyncio.sleep(LOOK_AFTER_S)
        if time.process_time() - used_s < _BUSY * (time.monotonic() - began):
            return
