"""Lets only a few requests at a time begin.

Each runs in a thread. In a rush, hundreds of those would leave the event loop no turn at the GIL, so agents' heartbeats
would go unread and their nodes be taken for offline. One that lasts is probably waiting, and stops counting.
"""

import asyncio
from collections.abc import Awaitable, Callable

from gridconsole.ui.body_limit import Message, Receive, Send

AT_ONCE = 8
COUNTS_FOR_S = 0.1


class Turnstile:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._places = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        await self._places.acquire()
        loop = asyncio.get_running_loop()
        place = loop.create_future()
        place.add_done_callback(lambda _: self._places.release())
        timer = loop.call_later(COUNTS_FOR_S, place.cancel)
        try:
            await self._application(scope, receive, send)
        finally:
            timer.cancel()
            place.cancel()
