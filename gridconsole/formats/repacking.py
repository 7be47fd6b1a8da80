"""Turning a tar or zip archive into the one tar that its files always give."""

import io
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from typing import IO

from gridconsole.formats import archives
from gridconsole.formats.archives import ArchiveError, Limits
from gridconsole.formats.quantities import format_bytes

_MAX_LINK_BYTES = 4096
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")  # The second is an empty one's.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile inflates the others with no bound on memory.
_FINDERS_FOLDER = "__MACOSX/"
_FINDERS_FILES = ("._", ".DS_Store")
_PROGRAMS_FOLDER = "bin"


def repack(file: IO[bytes], target: IO[bytes], limits: Limits = archives.LIMITS, *, unwrap: bool = False) -> None:
    """With `unwrap`, an archive of one folder gives that folder's contents. Raises `ArchiveError`."""
    file.seek(0)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as converted:
        if file.read(4) in _ZIP_STARTS:
            _zip_as_tar(file, converted, limits)
            file = converted
        try:
            archives.unpack(file, folder, limits)
        except OSError as error:
            raise ArchiveError(f"it could not be unpacked ({error.strerror or error})") from None
        archives.pack_folder(_unwrapped(folder) if unwrap else folder, target, limits=limits)


def _unwrapped(folder: str) -> str:
    with os.scandir(folder) as entries:
        top = [each for each in entries if not each.name.startswith(_FINDERS_FILES)]
        is_wrapper = len(top) == 1 and top[0].is_dir(follow_symlinks=False) and top[0].name != _PROGRAMS_FOLDER
    return top[0].path if is_wrapper else folder


def is_packed(file: IO[bytes], limits: Limits = archives.LIMITS, *, unwrap: bool = False) -> bool:
    """Whether its headers are as `repack` would write them, so that there is no need to read the rest."""
    folders: set[tuple[str, ...]] = {()}
    at_top = 0
    last: tuple[str, ...] = ()
    try:
        for member in archives.members(file, limits, compressed=False):
            parts = tuple(member.name.split("/"))
            has_history = member.mtime or member.uid or member.gid or member.uname or member.gname
            is_plain = member.mode in (0o644, 0o755) and not (member.islnk() or member.issparse())
            if has_history or not is_plain or parts <= last or parts[:-1] not in folders:
                return False
            last = parts
            at_top += len(parts) == 1 and not member.name.startswith(_FINDERS_FILES)
            if member.isdir():
                folders.add(parts)
    except ArchiveError:
        return False
    return at_top > 1 or not unwrap


def _zip_as_tar(file: IO[bytes], target: IO[bytes], limits: Limits) -> None:
    """Names and links are left for `archives.unpack` to judge."""
    try:
        with zipfile.ZipFile(file) as source, tarfile.TarFile(fileobj=target, mode="w", encoding="utf-8") as tar:
            entries = [each for each in source.infolist() if not each.filename.startswith(_FINDERS_FOLDER)]
            if len(entries) > limits.members or sum(each.file_size for each in entries) > limits.size:
                raise ArchiveError(f"it has more than {limits.members:,} files, or {format_bytes(limits.size)}")
            for entry in entries:
                _add(tar, source, entry)
    except ArchiveError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError) as error:
        raise ArchiveError(f"it is a damaged zip archive ({error})") from None


def _add(tar: tarfile.TarFile, source: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    if entry.flag_bits & 1:
        raise ArchiveError("it is a zip archive with a password")
    if entry.compress_type not in _ZIP_METHODS:
        raise ArchiveError("it is a zip archive that is damaged, or compressed by another method than Deflate")
    member, mode = tarfile.TarInfo(entry.filename.replace("\\", "/")), entry.external_attr >> 16  # Windows writes \.
    member.mode = mode & 0o777
    with source.open(entry) as data:
        if member.name.endswith("/"):
            member.type = tarfile.DIRTYPE
        elif stat.S_ISLNK(mode):
            member.type, member.linkname = tarfile.SYMTYPE, data.read(_MAX_LINK_BYTES).decode()
        else:
            member.size = entry.file_size
        tar.addfile(member, data if member.size else io.BytesIO())
