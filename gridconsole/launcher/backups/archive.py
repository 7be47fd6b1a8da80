"""The backup file: a tar archive that is written and read in one pass, a member at a time.

    gridconsole-backup   FORMAT, in digits
    files/NAME           A stored file. Of two with one name, the later counts.
    rows/MODEL/NUMBER    Some rows of a table: see `tables.py`.
    settings/NAME        A file of the data folder.
    contents.json        A `Contents`
    sha256               Of the name, size and bytes of every member before it

A change that an earlier version would misread needs a new FORMAT, and the earlier ones must stay readable.
"""

import contextlib
import hashlib
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from click import ClickException

from gridconsole.formats.text import counted

FORMAT = 1
_HEADER = "gridconsole-backup"
_CONTENTS = "contents.json"
_DIGEST = "sha256"
_HELD_IN_MEMORY_BYTES = 8 * 1024**2
# A backup that someone has compressed is read as it is, so each decompressor's complaint is here too.
_UNREADABLE = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)


class Part(StrEnum):
    FILES = "files"
    ROWS = "rows"
    SETTINGS = "settings"


class Member(NamedTuple):
    part: Part
    name: str
    content: IO[bytes]


class Contents(msgspec.Struct):
    version: str  # Of the gridconsole that made it.
    taken_at: datetime
    migrations: list[tuple[str, str]]  # Those that the database had applied, each with its app.
    rows: int
    files: int

    @property
    def summary(self) -> str:
        amounts = f"{counted(self.rows, 'row')} and {counted(self.files, 'stored file')}"
        return f"{amounts}, as of {self.taken_at:%Y-%m-%d %H:%M:%S} UTC"


class _Digest:
    def __init__(self) -> None:
        self._sha = hashlib.sha256()

    def add(self, name: str, content: IO[bytes]) -> int:
        """Returns the content's size, and leaves it at its start."""
        size = content.seek(0, io.SEEK_END)
        self._sha.update(os.fsencode(f"{name}\0{size}\0"))
        content.seek(0)
        while data := content.read(1024**2):
            self._sha.update(data)
        content.seek(0)
        return size

    @property
    def value(self) -> bytes:
        return self._sha.hexdigest().encode()


@contextlib.contextmanager
def _copy_of(source: IO[bytes]) -> Iterator[IO[bytes]]:
    """One that can seek, and that neither grows nor vanishes."""
    with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY_BYTES) as copy:
        shutil.copyfileobj(source, copy)
        yield copy


def _forget_members(tar: tarfile.TarFile) -> None:
    """It would keep a note of each, and a console may store millions of files."""
    tar.members.clear()  # type: ignore[attr-defined]


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._tar = tarfile.TarFile(fileobj=file, mode="w")
        self._digest = _Digest()
        self._add(_HEADER, io.BytesIO(b"%d\n" % FORMAT))

    def add(self, part: Part, name: str, source: IO[bytes]) -> int:
        """Returns its size. If `source` fails, nothing of it is added."""
        with _copy_of(source) as content:
            return self._add(f"{part}/{name}", content)

    def finish(self, contents: Contents) -> None:
        self._add(_CONTENTS, io.BytesIO(msgspec.json.encode(contents)))
        self._add(_DIGEST, io.BytesIO(self._digest.value))
        self._tar.close()

    def _add(self, name: str, content: IO[bytes]) -> int:
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode, entry.mtime = self._digest.add(name, content), 0o600, int(time.time())
        self._tar.addfile(entry, content)
        _forget_members(self._tar)
        return entry.size


def is_backup(path: Path) -> bool:
    """Of any format, whole or not."""
    with contextlib.suppress(*_UNREADABLE), tarfile.open(path) as tar:
        return (first := tar.next()) is not None and first.name == _HEADER
    return False


def check(path: Path) -> Contents:
    """Reads all of it."""
    [contents] = (content.read() for name, content in _entries(path) if name == _CONTENTS)
    return msgspec.json.decode(contents, type=Contents)


def members(path: Path) -> Iterator[Member]:
    """Each is good until the next is asked for. Damage shows only after the last, so `check` first."""
    for full_name, content in _entries(path):
        part, _, name = full_name.partition("/")
        if name:
            yield Member(Part(part), name, content)


def _entries(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if not (path.is_file() and is_backup(path)):
        raise ClickException(f"{path} is not a backup made by `gridconsole backup`.")
    digest = _Digest()
    with contextlib.suppress(*_UNREADABLE), tarfile.open(path) as tar:
        while (entry := tar.next()) and _is_plain(entry) and (source := tar.extractfile(entry)):
            _forget_members(tar)
            if entry.name == _DIGEST:
                if source.read(100) == digest.value:
                    return
                break
            with _copy_of(source) as content:
                digest.add(entry.name, content)
                if entry.name == _HEADER:
                    _refuse_later_format(path, content.read(10).strip())
                yield entry.name, content
    raise ClickException(f"{path} is damaged or cut short. Copy it again, or use another backup.")


def _is_plain(entry: tarfile.TarInfo) -> bool:
    """A file whose name leads nowhere but down."""
    return entry.isreg() and entry.name.isprintable() and {"", ".", ".."}.isdisjoint(entry.name.split("/"))


def _refuse_later_format(path: Path, number: bytes) -> None:
    if number.isdigit() and int(number) > FORMAT:
        raise ClickException(
            f"{path} was made by a newer gridconsole: it is in format {int(number)}, and this one reads up to "
            f"{FORMAT}. Upgrade gridconsole first."
        )
