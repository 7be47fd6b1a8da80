"""Fetching the large inputs that a worker's calls name, into the same cache as any other file."""

import asyncio
from collections.abc import Awaitable, Callable

from gridagent.files.cache import Need
from gridagent.files.download import CannotFetch
from gridagent.files.shelves import Key
from gridagent.files.supply import Supply
from gridagent.journal import Fetched
from gridconsole.protocol import MAX_TEXT_LENGTH

_MOST_AT_ONCE = 8  # A runner asks again for the rest.


class SharedFetcher:
    def __init__(self, supply: Supply, ask_size: Callable[[str], Awaitable[int]], tell: Callable[[Fetched], None]):
        self._supply, self._ask_size, self._tell = supply, ask_size, tell
        self._fetching: dict[str, asyncio.Task[None]] = {}

    def want(self, digest: str) -> None:
        if digest not in self._fetching and len(self._fetching) < _MOST_AT_ONCE:
            self._fetching[digest] = asyncio.create_task(self._fetch(digest))

    async def _fetch(self, digest: str) -> None:
        problem = ""
        try:
            # The console is asked even if the cache has it, since it may be there for someone else's job.
            size = await self._ask_size(digest)
            await self._supply.provide(Need(Key("files", digest), size, digest))
        except (CannotFetch, OSError) as error:
            problem = f"The node cannot fetch a shared input: {str(error).rstrip('.')}."[:MAX_TEXT_LENGTH]
        finally:
            del self._fetching[digest]
        self._tell(Fetched(digest, problem))

    def close(self) -> None:
        for task in self._fetching.values():
            task.cancel()
