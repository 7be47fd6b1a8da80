"""The two folders through which files pass between agent and runner, and keeping in touch while they do."""

import contextlib
import hashlib
import io
import itertools
import os
import time
from collections.abc import Callable, Iterable
from typing import IO, Any, cast

from gridagent.bundle import Bundle
from gridagent.journal import Setup
from gridagent.platforms import host
from gridagent.runner.identity import Identity
from gridconsole.formats import archives
from gridconsole.formats.confined import NO_WAIT
from gridconsole.protocol import BundleKind

COPY_BYTES = 1024**2
TROUBLES = (OSError, ValueError)  # The latter covers a bad archive and an unsafe path.
_DRAFT = "draft"
_ATTEND_EVERY_S = 0.05


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


class _AttendedReader(io.FileIO):
    attend: Callable[[], None]

    def readinto(self, buffer: Any) -> int | None:
        self.attend()
        return super().readinto(buffer)


class _HashingWriter:
    def __init__(self, file: IO[bytes], attend: Callable[[], None]) -> None:
        self._file, self._attend, self.tell = file, attend, file.tell
        self.hash = hashlib.sha256()

    def write(self, data: bytes) -> int:
        self._attend()
        self.hash.update(data)
        return self._file.write(data)


class Transfers:
    """Made before privileges are dropped: no path leads the job's account to either folder."""

    def __init__(self, setup: Setup, identity: Identity) -> None:
        self._inbox = host.HeldFolder(setup.inbox)
        self._outbox = host.HeldFolder(setup.outbox, identity.uid)
        self._serials = itertools.count()
        self._attended_at = 0.0
        self.serve_agent: Callable[[], None] = lambda: None

    def attend(self) -> None:
        """Called throughout slow work. The agent takes a freshly touched outbox as a sign of life."""
        if time.monotonic() - self._attended_at >= _ATTEND_EVERY_S:
            self._attended_at = time.monotonic()
            self._outbox.touch()
            self.serve_agent()

    def read(self, path: str, *, cached: bool = False) -> IO[bytes]:
        raw = _AttendedReader((self._inbox.open if cached else os.open)(path, os.O_RDONLY | NO_WAIT))
        raw.attend = self.attend
        return io.BufferedReader(raw)

    def open_cached(self, digest: str) -> IO[bytes]:
        """Unlike `read`, it hears no instruction meanwhile."""
        return open(self._inbox.open(digest, os.O_RDONLY), "rb")

    def send(
        self, attempt: int, kind: BundleKind, entries: Iterable[archives.Entry], left_out: Callable[[str], None]
    ) -> Bundle:
        """It gets its name only once it is whole."""
        draft = self._outbox.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        try:
            with open(draft, "wb") as file:
                writer = _HashingWriter(file, self.attend)
                archives.pack(entries, cast(IO[bytes], writer), keep_times=kind == "checkpoint", left_out=left_out)
        except TROUBLES:
            self._outbox.unlink(_DRAFT)
            raise
        bundle = Bundle(attempt, kind, next(self._serials), writer.hash.hexdigest())
        self._outbox.rename(_DRAFT, bundle.name)
        return bundle

    def withdraw(self, bundle: Bundle) -> None:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # On Windows, while the agent deletes it too.
            self._outbox.unlink(bundle.name)
