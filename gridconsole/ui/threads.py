"""Each request has a thread to itself, which then waits for another.

Starting one stops the event loop until the new thread has had a core and the GIL.
"""

from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import ThreadSensitiveContext

from gridconsole.ui.body_limit import Message, Receive, Send

MOST_IDLE = 16


class ReusedThreads:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._idle: list[ThreadPoolExecutor] = []

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        thread = self._idle.pop() if self._idle else ThreadPoolExecutor(max_workers=1)
        is_tidy = False  # After an exception it may still be at work, or hold a connection to the database.
        try:
            async with ThreadSensitiveContext(executor=thread):
                await self._application(scope, receive, send)
            is_tidy = True
        finally:
            if is_tidy and len(self._idle) < MOST_IDLE:
                self._idle.append(thread)
            else:
                thread.shutdown(wait=False)
