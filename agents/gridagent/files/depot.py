"""All of a node's dealings in files, as the rest of the agent sees them."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Collection

from msgspec.structs import replace

from gridagent.config import Config
from gridagent.console import Console
from gridagent.files import asking
from gridagent.files.cache import Cache
from gridagent.files.download import Downloader
from gridagent.files.prefetch import Prefetcher
from gridagent.files.shelves import Key
from gridagent.journal import Setup
from gridagent.platforms import host
from gridagent.spool import Spool

_DEFAULT_SHARE_OF_DISK = 0.1


class Depot:
    def __init__(
        self,
        config: Config,
        spool: Spool,
        console: Console,
        is_connected: Callable[[], bool],
        in_use: Callable[[], set[Key]],
        on_new: Callable[[], None],
    ) -> None:
        limit = int(shutil.disk_usage(spool.cache.parent).total * _DEFAULT_SHARE_OF_DISK)
        limit = limit if config.cache_mb is None else config.cache_mb * 1024**2
        self.console = console
        self.cache = Cache(spool.cache, limit, Downloader(console, is_connected), in_use, on_new)
        self.ask_handed = functools.partial(asking.handed, console, is_connected)
        self.ask_shared_size = functools.partial(asking.shared_size, console, is_connected)
        self.prefetcher = Prefetcher(console, self.cache)

    def equip(self, claim_id: int, setup: Setup) -> Setup:
        """Gives a claim the folders that its files pass through. Their parent is closed to the job's account."""
        shelves = self.cache.shelves
        shelves.prepare()
        folder = shelves.claims / str(claim_id)
        host.remove_tree(str(folder))
        for each in (folder, folder / "in", folder / "out"):
            each.mkdir(0o700)
        (folder / "in").chmod(0o711)
        return replace(setup, inbox=str(folder / "in"), outbox=str(folder / "out"), packages=str(shelves.packages))

    def tidy(self, claim_ids: Collection[int]) -> None:
        """Once an agent that is starting knows its claims."""
        claims = self.cache.shelves.claims
        with contextlib.suppress(OSError):
            if self.cache.shelves.is_prepared:
                for name in set(os.listdir(claims)) - set(map(str, claim_ids)):
                    host.remove_tree(str(claims / name))
                self.cache.trim()
