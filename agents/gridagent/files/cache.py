"""The node's cache of inputs, checkpoints and packages: each is fetched once, and the least recently used go first."""

import asyncio
import contextlib
import errno
import heapq
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from gridagent.files.download import Abandoned, Downloader
from gridagent.files.shelves import Key, Label, Shelves, remove
from gridagent.files.threads import in_own_thread
from gridconsole import protocol

MOST_ENTRIES = 10_000  # Each fetch looks through them all, and tiny files would never reach the limit of size.


class Need(NamedTuple):
    key: Key
    size: int
    name: str  # A package's, or an input's path.

    @classmethod
    def of(cls, wanted: protocol.Input | protocol.Package) -> Self:
        if isinstance(wanted, protocol.Package):
            return cls(Key("packages", wanted.digest), wanted.size, wanted.name)
        return cls(Key("files", wanted.digest), wanted.size, wanted.path)


@dataclass
class _Fetch:
    size: int
    task: asyncio.Task[None] = field(init=False)
    waiters: int = 0
    abandoned: threading.Event = field(default_factory=threading.Event)


class Cache:
    def __init__(
        self,
        root: Path,
        limit_bytes: int,
        downloader: Downloader,
        in_use: Callable[[], set[Key]],
        on_new: Callable[[], None],
    ) -> None:
        self.shelves = Shelves(root)
        self.limit_bytes = limit_bytes
        self._downloader, self._in_use, self._on_new = downloader, in_use, on_new
        self._labels: dict[Key, Label] = {}  # The least recently used first.
        self._verified: set[Key] = set()
        self._fetches: dict[Key, _Fetch] = {}
        self._report: list[str] | None = None
        if root.exists():
            with contextlib.suppress(OSError):
                self.shelves.prepare()
                self._labels = self.shelves.load()

    @property
    def report(self) -> list[str]:
        if self._report is None:
            largest = heapq.nlargest(protocol.MAX_CACHE_KEYS, self._labels, key=lambda key: self._labels[key].size)
            self._report = sorted({protocol.cache_key(key.digest) for key in largest})
        return self._report

    @property
    def package_names(self) -> list[str]:
        """The most recently used first."""
        return list(dict.fromkeys(name for label in reversed(self._labels.values()) for name in label.names))

    def has(self, need: Need) -> bool:
        return need.key in self._verified and self.shelves.path(need.key).exists()

    def note_use(self, need: Need) -> None:
        label = self._labels[need.key] = self._labels.pop(need.key)
        if need.key.shelf == "packages" and need.name not in label.names:
            label.names.append(need.name)
            self.shelves.label(need.key, label)
        self.shelves.touch(need.key)

    async def get(self, need: Need) -> None:
        """Raises `CannotFetch`, or `OSError` for trouble with this node's disk."""
        while not self.has(need):
            if not (fetch := self._fetches.get(need.key)):
                fetch = self._fetches[need.key] = _Fetch(need.size)
                fetch.task = asyncio.create_task(self._fetch(need, fetch.abandoned))
                # Its waiters may all have left by the time it fails, and asyncio would log that as a crash.
                fetch.task.add_done_callback(lambda task: task.cancelled() or task.exception())
            fetch.waiters += 1
            try:
                await asyncio.shield(fetch.task)
            finally:
                fetch.waiters -= 1
                if not fetch.waiters:
                    fetch.abandoned.set()

    async def _fetch(self, need: Need, abandoned: threading.Event) -> None:
        key = need.key
        try:
            self.shelves.prepare()
            if label := self._labels.get(key):  # It is from before this agent started, or has been tampered with.
                if key not in self._verified and await in_own_thread(lambda: self.shelves.is_intact(key, label)):
                    self._verified.add(key)
                    return
                _remove_soon(self._evict(key))
            self.trim()
            fresh = await in_own_thread(lambda: self._download(need, abandoned))
            self._labels[key], self._report = fresh, None
            self._verified.add(key)
            self.trim()  # A package may be much larger than its archive.
            self._on_new()
        except Abandoned:
            pass
        except OSError as error:
            # Others share the disk, so it can fill before the cache does. `get` tries again in the room that is made.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not (evicted := self._evict_unused(need.size or 1)):
                raise
            await in_own_thread(lambda: remove(*evicted))
        finally:
            del self._fetches[key]

    def _download(self, need: Need, abandoned: threading.Event) -> Label:
        self._downloader.fetch(need.key.digest, need.size, self.shelves.part(need.key), abandoned)
        label = self.shelves.shelve(need.key)
        self.shelves.label(need.key, label)
        return label

    def trim(self) -> None:
        """Makes room for what is being fetched too. What is in use stays, even if that is more than the limit."""
        excess = sum(each.size for each in self._labels.values()) - self.limit_bytes
        excess += sum(each.size for key, each in self._fetches.items() if key not in self._labels)
        with contextlib.suppress(OSError):
            unfinished = set(self.shelves.parts.iterdir()) - set(map(self.shelves.part, self._fetches))
            if excess + sum(each.stat().st_size for each in unfinished) > 0:
                for part in unfinished:
                    part.unlink()
                _remove_soon(*self._evict_unused(excess))
            if len(self._labels) > MOST_ENTRIES:
                _remove_soon(*self._evict_smallest(len(self._labels) - MOST_ENTRIES * 9 // 10))

    def _evict_smallest(self, count: int) -> list[Path]:
        """They cost the least to fetch again, and a flood of them must not push out a large package."""
        kept = self._in_use() | self._fetches.keys()
        unused = [key for key in self._labels if key not in kept]
        return list(map(self._evict, heapq.nsmallest(count, unused, key=lambda key: self._labels[key].size)))

    def _evict_unused(self, size: int) -> list[Path]:
        kept, evicted = self._in_use() | self._fetches.keys(), []
        for key in [each for each in self._labels if each not in kept]:
            if size <= 0:
                break
            size -= self._labels[key].size
            evicted.append(self._evict(key))
        return evicted

    def _evict(self, key: Key) -> Path:
        """Returns what is left to remove."""
        del self._labels[key]
        self._verified.discard(key)
        self._report = None
        return self.shelves.unshelve(key)


def _remove_soon(*paths: Path) -> None:
    if paths:
        threading.Thread(target=remove, args=paths, daemon=True).start()
