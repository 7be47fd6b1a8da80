"""Lets only a few requests at a time begin.

Each runs in a thread. In a rush, hundreds of those would leave the event loop no turn at the GIL, so agents' heartbeats
would go unread and their nodes be taken for offline. One that lasts while the process has time to spare is only waiting
for something, and stops counting. So does any after two seconds.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from gridconsole.ui.body_limit import Message, Receive, Send

AT_ONCE = 8
LOOK_AFTER_S = 0.1
_MOST_LOOKS = 20
_BUSY = 0.7


class Turnstile:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._places = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        await self._places.acquire()
        place = asyncio.create_task(_while_it_may_be_at_work())
        place.add_done_callback(lambda _: self._places.release())
        try:
            await self._application(scope, receive, send)
        finally:
            place.cancel()


async def _while_it_may_be_at_work() -> None:
    for _ in range(_MOST_LOOKS):
        used_s, began = time.process_time(), time.monotonic()
        await asyncio.sleep(LOOK_AFTER_S)
        if time.process_time() - used_s < _BUSY * (time.monotonic() - began):
            return
