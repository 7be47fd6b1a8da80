"""Tar archives: packing one reproducibly, and listing or unpacking one that nobody vouches for.

A runner uses this after it has dropped its privileges, so nothing here may import anything late.
"""

import contextlib
import gzip
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, cast

from gridconsole.formats.confined import (
    NO_FOLLOW,
    NO_WAIT,
    Confined,
    UnsafePath,
    inner_name,
    is_link,
    link_stays_inside,
    shown,
)
from gridconsole.formats.quantities import format_bytes

DESTINATION_HEADER = "GRID.to"
_COPY_BYTES = 1024**2
_MAX_HEADER_BYTES = 32 * 1024
_MAX_GLOBAL_HEADERS = 100

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open}
_DAMAGE: tuple[type[Exception], ...] = (
    tarfile.TarError,
    EOFError,
    zlib.error,
    ValueError,
    IndexError,
    OverflowError,
    OSError,
)
with contextlib.suppress(ImportError):  # Python can be built without either.
    import bz2

    _DECOMPRESSORS |= {b"BZh%d1AY" % level: bz2.open for level in range(1, 10)}
with contextlib.suppress(ImportError):
    import lzma

    _DECOMPRESSORS[b"\xfd7zXZ\0"] = lzma.open
    _DAMAGE += (lzma.LZMAError,)


class ArchiveError(ValueError):
    """Says what is wrong, and with which member."""


class Limits(NamedTuple):
    members: int = 500_000
    size: int = 1024**4  # Unpacked, in bytes.


LIMITS = Limits()


class Entry(NamedTuple):
    """A file, a folder without its contents, or a link, to be packed."""

    name: str
    path: str
    to: str = ""  # Goes into its DESTINATION_HEADER.


Skip = Callable[[Entry, os.stat_result], bool]


def walk(path: str | os.PathLike[str], name: str = "", skip: Skip | None = None) -> Iterator[Entry]:
    """What is at `path` and all beneath it, in order, under `name`. With no name, only a folder's contents."""
    waiting = [Entry(inner_name(name), os.fspath(path))]
    while waiting:
        entry = waiting.pop()
        if entry.name:
            found = os.lstat(entry.path)
            is_junction = stat.S_ISDIR(found.st_mode) and is_link(found)  # Its target is always absolute.
            if is_junction or (skip and skip(entry, found)):
                continue
            yield entry
        if not entry.name or stat.S_ISDIR(found.st_mode):
            for child in sorted(os.listdir(entry.path), reverse=True):
                waiting.append(Entry(f"{entry.name}/{child}".lstrip("/"), os.path.join(entry.path, child)))


def pack(
    entries: Iterable[Entry],
    target: IO[bytes],
    *,
    limits: Limits = LIMITS,
    keep_times: bool = False,
    left_out: Callable[[str], None] | None = None,
) -> int:
    """Writes an uncompressed tar, and returns how many members it has. The same files give the same bytes.

    A link that leads outside, or a socket or the like, is an error, unless there is a `left_out` to be told of it.
    """
    tally = _Tally(limits)
    with tarfile.TarFile(fileobj=target, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar:
        tar.copybufsize = _COPY_BYTES  # type: ignore[attr-defined]
        for entry in entries:
            try:
                member = _describe(entry, keep_times)
            except UnsafePath as error:
                if left_out is None:
                    raise ArchiveError(str(error)) from None
                left_out(str(error))
                continue
            tally.add(member)
            _add(tar, member, entry.path)
    return tally.members


def pack_folder(folder: str | os.PathLike[str], target: IO[bytes], skip: Skip | None = None, **options: Any) -> int:
    return pack(walk(folder, skip=skip), target, **options)


def _describe(entry: Entry, keep_times: bool) -> tarfile.TarInfo:
    found, member = os.lstat(entry.path), tarfile.TarInfo(inner_name(entry.name))
    member.mode = 0o755 if found.st_mode & stat.S_IXUSR else 0o644
    member.mtime = int(found.st_mtime) if keep_times else 0
    member.pax_headers = {DESTINATION_HEADER: entry.to} if entry.to else {}
    if stat.S_ISREG(found.st_mode):
        member.size = found.st_size
    elif stat.S_ISDIR(found.st_mode):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    elif stat.S_ISLNK(found.st_mode):
        member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o755, os.readlink(entry.path)
        _check_link(member)
    else:
        raise UnsafePath(f"{shown(entry.name)} is not a file, a folder or a link")
    return member


def _add(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    if not member.isreg():
        tar.addfile(member)
        return
    with open(os.open(path, os.O_RDONLY | NO_FOLLOW | NO_WAIT), "rb") as file:
        try:
            tar.addfile(member, file)
        except OSError as error:
            if error.errno is None:  # This is how tarfile says that the file ended early.
                raise ArchiveError(f"{shown(member.name)} changed while it was being read") from None
            raise


def members(file: IO[bytes], limits: Limits = LIMITS, *, compressed: bool = True) -> Iterator[tarfile.TarInfo]:
    """Each is checked, and has a plain relative name. `file` must be able to seek. Raises `ArchiveError`."""
    with _as_archive_errors():
        for _, member in _checked_members(file, limits, compressed):
            yield member


def unpack(file: IO[bytes], folder: str | os.PathLike[str], limits: Limits = LIMITS) -> int:
    """Returns the bytes unpacked. After an `ArchiveError` or `OSError`, what came before it is left in the folder.

    Of a member's owner and mode, only whether it is executable is kept.
    """
    size = 0
    with _as_archive_errors(), Confined(folder) as inside:
        for tar, member in _checked_members(file, limits, compressed=True):
            if member.isdir():
                inside.make_folder(member.name)
            elif member.issym():
                inside.symlink(member.name, member.linkname)
            elif member.islnk():
                inside.hard_link(member.name, member.linkname)
            else:
                with inside.create(member.name, executable=bool(member.mode & stat.S_IXUSR)) as copy:
                    shutil.copyfileobj(cast(IO[bytes], tar.extractfile(member)), copy, _COPY_BYTES)
                    copy.flush()
                    if 0 < member.mtime < 2**33:
                        whole = copy.fileno() if os.utime in os.supports_fd else os.path.join(inside.path, member.name)
                        os.utime(whole, (member.mtime, member.mtime))
                size += member.size
    return size


@contextlib.contextmanager
def _as_archive_errors() -> Iterator[None]:
    try:
        yield
    except ArchiveError:
        raise
    except UnsafePath as error:
        raise ArchiveError(str(error)) from None
    except _DAMAGE as error:
        if type(error) is not gzip.BadGzipFile and isinstance(error, OSError) and not _is_bzip2_damage(error):
            raise
        raise ArchiveError(f"it is not a tar archive, or is damaged ({error})") from None


def _is_bzip2_damage(error: OSError) -> bool:
    return error.args == ("Invalid data stream",)


class _Tally:
    def __init__(self, limits: Limits) -> None:
        self._limits, self.members, self._size = limits, 0, 0

    def add(self, member: tarfile.TarInfo) -> None:
        self.members += 1
        self._size += member.size
        if self.members > self._limits.members:
            raise ArchiveError(f"it has more than {self._limits.members:,} files")
        if self._size > self._limits.size:
            raise ArchiveError(f"its files come to more than {format_bytes(self._limits.size)}")


class _Watched:
    """What tarfile reads from. Left alone, it would read a header of any size, and take a damaged one for the end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.allowance: int | None = _MAX_HEADER_BYTES
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if self.allowance is not None:
            self.allowance -= size
            if size < 0 or self.allowance < 0:
                raise ArchiveError(f"a member's header is longer than {format_bytes(_MAX_HEADER_BYTES)}")
        self.last_read = self._file.read(size)
        return self.last_read


def _decompressed(file: IO[bytes], may_be_compressed: bool) -> IO[bytes]:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK\3\4"):
        raise ArchiveError("it is a zip archive, and not a tar archive")
    for magic, decompress in _DECOMPRESSORS.items():
        if may_be_compressed and start.startswith(magic):
            return cast(IO[bytes], decompress(file))
    return file


def _checked_members(
    file: IO[bytes], limits: Limits, compressed: bool
) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    plain = _decompressed(file, compressed)
    watched, tally, files = _Watched(plain), _Tally(limits), set[str]()
    tar = tarfile.TarFile(fileobj=cast(IO[bytes], watched), encoding="utf-8")
    while member := tar.next():
        watched.allowance = None
        tar.members.clear()  # type: ignore[attr-defined]
        if member.size < 0 or len(tar.pax_headers or ()) > _MAX_GLOBAL_HEADERS:
            raise tarfile.ReadError("a header makes no sense")
        tally.add(member)
        _check(member, files)
        if member.name:
            yield tar, member
        watched.allowance = _MAX_HEADER_BYTES
    if watched.last_read != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it ends too soon")
    plain.read(_COPY_BYTES)  # A decompressor checks its sum only at the very end.


def _check(member: tarfile.TarInfo, earlier_files: set[str]) -> None:
    member.name = inner_name(member.name)
    if not member.name and not member.isdir():
        raise UnsafePath("a member has no name")
    earlier_files.discard(member.name)
    if member.issym():
        _check_link(member)
    elif member.islnk():
        member.linkname = inner_name(member.linkname)
        if member.linkname not in earlier_files:
            raise UnsafePath(f"{shown(member.name)} is a hard link to a file that is not in the archive")
    elif member.isreg():
        earlier_files.add(member.name)
    elif not member.isdir():
        raise UnsafePath(f"{shown(member.name)} is not a file, a folder or a link")


def _check_link(member: tarfile.TarInfo) -> None:
    if not link_stays_inside(member.name, member.linkname):
        raise UnsafePath(f"{shown(member.name)} is a link to {shown(member.linkname)}, which leads outside the folder")
