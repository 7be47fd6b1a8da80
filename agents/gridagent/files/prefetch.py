"""Fetching the new versions of packages before a task needs them."""

import asyncio
import logging
import random
import urllib.parse

import msgspec
from msgspec import Struct

from gridagent.console import Console, Unreachable
from gridagent.files.cache import Cache, Need
from gridagent.files.download import CannotFetch
from gridagent.files.threads import in_own_thread
from gridconsole import protocol

_MOST_NAMES = 100
_SPREAD_S = 0.5  # A whole pool hears of a new version, or reconnects, at the same moment.
log = logging.getLogger(__name__)


class _Wanted(Struct):
    packages: list[protocol.Package]


class Prefetcher:
    def __init__(self, console: Console, cache: Cache) -> None:
        self._console, self._cache = console, cache
        self.needed = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.needed.wait()
            await asyncio.sleep(random.uniform(0, _SPREAD_S))
            self.needed.clear()
            room = self._cache.limit_bytes
            for package in await self._ask():
                if package.size <= room:
                    room -= package.size
                    await self._fetch(Need.of(package))

    async def _ask(self) -> list[protocol.Package]:
        query = urllib.parse.urlencode({"held": ",".join(self._cache.package_names[:_MOST_NAMES])})
        try:
            _, answer = await in_own_thread(lambda: self._console.call("GET", f"{protocol.PACKAGES_PATH}?{query}"))
            return msgspec.convert(answer, _Wanted).packages
        except (Unreachable, msgspec.ValidationError) as error:
            log.debug("Cannot ask which packages to hold: %s", error)
            return []

    async def _fetch(self, need: Need) -> None:
        try:
            is_new = not self._cache.has(need)
            await self._cache.get(need)
            if is_new:
                self._cache.note_use(need)
        except (CannotFetch, OSError) as error:
            log.warning("Cannot fetch the package %r ahead of need: %s", need.name, error)
