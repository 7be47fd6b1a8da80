"""Writing inside a folder by names that someone else chose. No link is followed, whoever put it there."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import IO, Self

from gridconsole.formats import windows

MAX_NAME_BYTES = 4096
MAX_DEPTH = 100
# Flags for `os.open` that not every system has.
BINARY: int = getattr(os, "O_BINARY", 0)
NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0)
NO_WAIT: int = getattr(os, "O_NONBLOCK", 0)
_IS_WINDOWS = sys.platform == "win32"
_NAME_SURROGATE = 0x20000000  # In the tag of a reparse point that stands for another file, unlike OneDrive's.


class UnsafePath(ValueError):
    """The message starts with the name."""


def shown(name: str) -> str:
    return repr(name if len(name) <= 200 else f"{name[:200]}...")


def slashed(name: str) -> str:
    return name.replace(os.sep, "/")


def is_link(found: os.stat_result) -> bool:
    """A junction too, which otherwise passes for a folder."""
    return stat.S_ISLNK(found.st_mode) or bool(getattr(found, "st_reparse_tag", 0) & _NAME_SURROGATE)


def is_within(folder: str, path: str) -> bool:
    """Both are real paths."""
    return os.path.normcase(os.path.join(path, "")).startswith(os.path.normcase(os.path.join(folder, "")))


def inner_name(name: str) -> str:
    """Without `.` and doubled slashes, so it is empty for the folder itself."""
    parts = [part for part in slashed(name).split("/") if part not in ("", ".")]
    if slashed(name).startswith("/") or ".." in parts or os.path.splitdrive(name)[0]:
        raise UnsafePath(f"{shown(name)} leads outside the folder")
    if "\0" in name:
        raise UnsafePath(f"{shown(name)} has a NUL byte in its name")
    if len(parts) > MAX_DEPTH or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise UnsafePath(f"{shown(name)} is more than {MAX_DEPTH} folders deep or {MAX_NAME_BYTES:,} bytes long")
    return "/".join(parts)


def link_stays_inside(name: str, target: str) -> bool:
    """`..` is allowed only at the start: after another link, there is no telling where it would lead."""
    name, target = slashed(name), slashed(target)
    parts = [part for part in target.split("/") if part not in ("", ".")]
    ups = parts.count("..")
    is_plain = bool(target) and not target.startswith("/") and "\0" not in target
    is_plain &= not (_IS_WINDOWS and any(part != ".." and windows.fault_of_name(part) for part in parts))
    return is_plain and parts[:ups] == [".."] * ups and ups <= name.count("/")


class Confined:
    """A folder, which is made if need be. What is already at a name is replaced, and never written through."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        os.makedirs(folder, exist_ok=True)
        self.path = os.path.realpath(folder)
        self._root = None if _IS_WINDOWS else os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._root is not None:
            os.close(self._root)

    @contextlib.contextmanager
    def _beside(self, name: str, *, make: bool = True) -> Iterator[tuple[int | None, str]]:
        """The descriptor of the folder that holds `name`, and its name in there. On Windows, only its whole path."""
        *folders, last = inner_name(name).split("/")
        if not last:
            raise UnsafePath(f"{shown(name)} is the folder itself")
        if self._root is None:
            yield None, self._checked_path(folders, last, name, make)
            return
        here = os.dup(self._root)
        try:
            for part in folders:
                here, outer = _enter(here, part, name, make), here
                os.close(outer)
            yield here, last
        finally:
            os.close(here)

    def _checked_path(self, folders: list[str], last: str, name: str, make: bool) -> str:
        if fault := next(filter(None, map(windows.fault_of_name, [*folders, last])), ""):
            raise UnsafePath(f"{shown(name)} cannot be a name on Windows: {fault}")
        path = self.path
        for part in folders:
            _require_folder(None, path := os.path.join(path, part), name, make)
        return os.path.join(path, last)

    def make_folder(self, name: str) -> None:
        with self._beside(name) as (here, last):
            _require_folder(here, last, name, make=True)

    def status(self, name: str) -> os.stat_result | None:
        try:
            with self._beside(name, make=False) as (here, last):
                return os.lstat(last, dir_fd=here)
        except FileNotFoundError:
            return None

    def create(self, name: str, *, executable: bool = False) -> IO[bytes]:
        with self._beside(name) as (here, last):
            _clear(here, last, name)
            mode = 0o777 if executable else 0o666
            return open(os.open(last, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode, dir_fd=here), "r+b")

    def read(self, name: str) -> IO[bytes]:
        with self._beside(name, make=False) as (here, last):
            return open(_open_unless_link(here, last, os.O_RDONLY), "rb")

    def resume(self, name: str, *, executable: bool = False) -> IO[bytes]:
        """Opens a file to read and add to. Anything but a plain file with no other name is replaced by an empty one."""
        with contextlib.suppress(OSError), self._beside(name, make=False) as (here, last):
            descriptor = _open_unless_link(here, last, os.O_RDWR)
            found = os.fstat(descriptor)
            if stat.S_ISREG(found.st_mode) and found.st_nlink == 1:
                return open(descriptor, "r+b")
            os.close(descriptor)
        return self.create(name, executable=executable)

    def symlink(self, name: str, target: str) -> None:
        if not link_stays_inside(inner_name(name), target):
            raise UnsafePath(f"{shown(name)} is a link to {shown(target)}, which leads outside the folder")
        with self._beside(name) as (here, last):
            _clear(here, last, name)
            os.symlink(target.replace("/", os.sep), last, dir_fd=here)
        # It may lead through a link that was there before.
        if not is_within(self.path, os.path.realpath(os.path.join(self.path, name))):
            self.remove(name)
            raise UnsafePath(f"{shown(name)} is a link to {shown(target)}, which leads outside the folder")

    def hard_link(self, name: str, original: str) -> None:
        with self._beside(original, make=False) as (there, first), self._beside(name) as (here, last):
            if not stat.S_ISREG(os.lstat(first, dir_fd=there).st_mode):
                raise UnsafePath(f"{shown(name)} is a hard link to {shown(original)}, which is not a plain file")
            _clear(here, last, name)
            os.link(first, last, src_dir_fd=there, dst_dir_fd=here, follow_symlinks=False)

    def rename(self, old: str, new: str) -> None:
        with self._beside(old, make=False) as (there, first), self._beside(new) as (here, last):
            os.replace(first, last, src_dir_fd=there, dst_dir_fd=here)

    def remove(self, name: str) -> None:
        with self._beside(name, make=False) as (here, last):
            _clear(here, last, name)


def _open_unless_link(here: int | None, last: str, flags: int) -> int:
    if not NO_FOLLOW and is_link(os.lstat(last)):
        raise OSError(errno.ELOOP, "It is a link", last)
    return os.open(last, flags | NO_FOLLOW | NO_WAIT, dir_fd=here)


def _is_folder(found: os.stat_result) -> bool:
    return stat.S_ISDIR(found.st_mode) and not is_link(found)


def _enter(here: int, part: str, name: str, make: bool) -> int:
    _require_folder(here, part, name, make)
    return os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)


def _require_folder(here: int | None, part: str, name: str, make: bool) -> None:
    try:
        if not _is_folder(os.lstat(part, dir_fd=here)):
            raise UnsafePath(f"{shown(name)} goes through {shown(part)}, which is a link or a file, and not a folder")
    except FileNotFoundError:
        if not make:
            raise
        with contextlib.suppress(FileExistsError):
            os.mkdir(part, dir_fd=here)


def _clear(here: int | None, last: str, name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if _is_folder(os.lstat(last, dir_fd=here)):
            raise UnsafePath(f"{shown(name)} is already a folder")
        os.unlink(last, dir_fd=here)
