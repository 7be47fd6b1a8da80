"""Sending files to the console, and what that has in common with fetching them."""

import functools
import hashlib
import os
import posixpath
import stat
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

import msgspec

from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.transport import Transport
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import counted, valid_unicode

T = TypeVar("T")
Tell = Callable[[str], None]
PIECE_BYTES = 4_000_000
RETRY_PAUSES_S = (0.1, 0.5, 1, 2, 4, 8, 15, 30)
TELL_EVERY_S = 5.0
_WORTH_TELLING_BYTES = 1024**2
_MOST_STALLS = 2100  # The console may ask for the last byte again while it verifies each 512 MiB.


class Progress(msgspec.Struct):
    stored: int


class Uploaded(NamedTuple):
    digest: str
    size: int


class Patience:
    """Waits out a break for about a minute, and afresh once anything has got through."""

    def __init__(self, tell: Tell | None) -> None:
        self._tell, self.tries = tell, 0

    def wait_or_raise(self, error: Unreachable) -> None:
        if self.tries == len(RETRY_PAUSES_S):
            raise Unreachable(
                f"{str(error).removesuffix('.')}. Run it again to go on from where it stopped.", error.status
            ) from None
        if self._tell and self.tries == 1:
            self._tell(f"{str(error).removesuffix('.')}. Still trying.")
        time.sleep(RETRY_PAUSES_S[self.tries])
        self.tries += 1


class Ticker:
    """Says now and then how far a long transfer has got."""

    def __init__(self, tell: Tell | None, size: int) -> None:
        self._tell, self._size, self._told_at = tell, size, time.monotonic()

    def reach(self, done: int) -> None:
        if self._tell and done < self._size and time.monotonic() - self._told_at >= TELL_EVERY_S:
            self._tell(f"  {100 * done // self._size}% of {format_bytes(self._size)}")
            self._told_at = time.monotonic()


def _through_breaks(request: Callable[[], T], tell: Tell | None) -> T:
    patience = Patience(tell)
    while True:
        try:
            return request()
        except Unreachable as error:
            patience.wait_or_raise(error)


class TransferCalls(Transport):
    def upload(self, path: str | os.PathLike[str] | IO[bytes], *, name: str = "", tell: Tell | None = None) -> Uploaded:
        """Sends only what the console lacks of a file, or of an open one that can seek. `tell` is given the news."""
        if not isinstance(path, str | os.PathLike):
            return self._upload(path, name, tell)
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise GridError(f"Cannot send {os.fspath(path)}: it is not a plain file.")
            with open(path, "rb") as file:
                return self._upload(file, name or os.path.basename(path), tell)
        except OSError as error:
            raise GridError(f"Cannot send {os.fspath(path)}: {error.strerror or error}.") from None

    def _upload(self, file: IO[bytes], name: str, tell: Tell | None) -> Uploaded:
        sha, size, name = hashlib.sha256(), 0, valid_unicode(name)
        file.seek(0)
        while data := file.read(PIECE_BYTES):
            sha.update(data)
            size += len(data)
        digest = sha.hexdigest()

        def send(offset: int, data: bytes) -> int:
            body = iter([data])  # httpx would keep plain bytes until the garbage collector came.
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(len(data))}
            query = {"size": size, "offset": offset, "name": name[-200:]}
            return self._call(Progress, "PUT", f"/uploads/{digest}", body, headers, **query).stored

        offset, stalls, ticker = send(0, b""), 0, Ticker(tell, size)
        if tell and offset < size and (offset or size >= _WORTH_TELLING_BYTES):
            rest = f"the last {format_bytes(size - offset)} of " if offset else ""
            tell(f"Sending {rest}{name or 'a file'} ({format_bytes(size)}).")
        while offset < size:
            file.seek(max(0, offset))
            data = file.read(min(PIECE_BYTES, size - offset))
            offset, before = _through_breaks(functools.partial(send, offset, data), tell), offset
            if not data or (stalls := stalls + (offset <= before)) > _MOST_STALLS:
                raise GridError(
                    f"Cannot send {name or 'the file'}: it changed meanwhile, or the console takes no more."
                )
            ticker.reach(offset)
        return Uploaded(digest, size)

    def stage(
        self, source: str | os.PathLike[str], path: str = "", *, tell: Tell | None = None
    ) -> list[dict[str, Any]]:
        """Uploads a file or a folder, and returns the items of a job's `inputs` that put it at `path`.

        By default that is its own name. A folder's contents go at the top of scratch if `path` is `.`.
        """
        source = os.fspath(source)
        name = os.path.basename(os.path.abspath(source))
        if not os.path.isdir(source):
            return [self._stage_file(source, name if path in ("", ".") else path, tell)]
        try:
            return self._stage_folder(source, name, path or name, tell)
        except (OSError, ValueError) as error:
            raise GridError(f"Cannot send {source}: {error}.") from None

    def _stage_file(self, source: str, path: str, tell: Tell | None) -> dict[str, Any]:
        digest = self.upload(source, tell=tell).digest
        return {"digest": digest, "path": path} | (
            {"executable": True} if os.stat(source).st_mode & stat.S_IXUSR else {}
        )

    def _stage_folder(self, source: str, name: str, path: str, tell: Tell | None) -> list[dict[str, Any]]:
        from gridconsole.client.folders import contents_of  # Slow to import, and most commands have no use for them.
        from gridconsole.formats.archives import pack

        contents, say = contents_of(source), tell or (lambda text: None)
        leaving = f", leaving out {left_out}" if (left_out := contents.left_out_in_words) else ""
        say(f"Folder {name}: {counted(contents.file_count, 'file')}, {format_bytes(contents.size)}{leaving}.")
        with tempfile.TemporaryFile() as archive:
            pack(contents.rest, archive, left_out=lambda why: say(f"Left out: {why}."))
            digest = self.upload(archive, name=f"{name}/", tell=tell).digest
        large = [
            self._stage_file(entry.path, posixpath.normpath(f"{path}/{entry.name}"), tell) for entry in contents.large
        ]
        return [{"digest": digest, "path": path, "unpack": True}, *large]
