"""A web process hears once what has changed, for all of its open pages, and nudges each at most four times a second."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection

from channels.layers import get_channel_layer
from redis import RedisError

from gridconsole.ui import live

GAP_S = 0.25
_RETRY_S = 0.5
_followers: set["Follower"] = set()


class Follower:
    """Of one job, or with none, of everything."""

    def __init__(self, job_id: int | None, nudge: Callable[[], Awaitable[None]]) -> None:
        self._job_id, self._is_due = job_id, asyncio.Event()
        self._nudging = asyncio.create_task(self._keep_nudging(nudge))
        _followers.add(self)

    def hear(self, job_ids: Collection[int]) -> None:
        if self._job_id is None or self._job_id in job_ids:
            self._is_due.set()

    def leave(self) -> None:
        _followers.discard(self)
        self._nudging.cancel()

    async def _keep_nudging(self, nudge: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._is_due.wait()
            self._is_due.clear()
            await nudge()
            await asyncio.sleep(GAP_S)


async def spread() -> None:
    """For as long as the process lasts."""
    layer = get_channel_layer()
    while True:
        with contextlib.suppress(RedisError):
            await layer.group_add(live.PAGES_GROUP, channel := await layer.new_channel())
            while True:
                job_ids = set((await layer.receive(channel))["jobs"])
                for follower in _followers:
                    follower.hear(job_ids)
        await asyncio.sleep(_RETRY_S)
