"""Finding the files in a bundle, so that each can be listed and sent alone."""

import hashlib
import stat
import tarfile
from typing import IO

from gridconsole.formats import archives
from gridconsole.formats.confined import shown
from gridconsole.results.models import ResultFile

LIMITS = archives.Limits(members=100_000)
_READ_BYTES = 1024**2


def check(file: IO[bytes]) -> None:
    for _ in archives.members(file, compressed=False):
        pass


def index(file: IO[bytes]) -> list[ResultFile]:
    """Raises `ArchiveError`. Of two members with one name, the later stands."""
    found: dict[str, ResultFile] = {}
    for member in archives.members(file, LIMITS, compressed=False):
        row = _row(member, found)
        found[row.name] = row
    parents = {name[:end] for name in found for end, letter in enumerate(name) if letter == "/"}
    if clash := next((name for name in parents if name in found and found[name].kind != ResultFile.Kind.FOLDER), None):
        raise archives.ArchiveError(f"{shown(clash)} has files beneath it, and is not a folder")
    rows = [found[name] for name in sorted(found.keys() - parents)]
    digests: dict[int, str] = {}  # By offset, so that hard links to one file cost nothing.
    for row in sorted(rows, key=lambda row: row.offset):
        if row.kind == ResultFile.Kind.FILE:
            row.digest = digests[row.offset] = digests.get(row.offset) or _digest(file, row)
    return rows


def _row(member: tarfile.TarInfo, earlier: dict[str, ResultFile]) -> ResultFile:
    if member.issparse():
        raise archives.ArchiveError(f"{shown(member.name)} is stored as a sparse file")
    row = ResultFile(name=_storable(member.name), kind=ResultFile.Kind.FILE, offset=member.offset_data, size=0)
    row.executable = bool(member.mode & stat.S_IXUSR) and (member.isreg() or member.islnk())
    row.to = _storable(member.pax_headers.get(archives.DESTINATION_HEADER, ""))[:4096]
    if member.isdir():
        row.kind = ResultFile.Kind.FOLDER
    elif member.issym():
        row.kind, row.target = ResultFile.Kind.LINK, _storable(member.linkname)
    elif member.islnk():
        original = earlier[_storable(member.linkname)]
        row.offset, row.size = original.offset, original.size
    else:
        row.size = member.size
    return row


def _storable(name: str) -> str:
    """A byte that is not UTF-8 is written as %E9, so that two names which differ in it stay two."""
    return "".join(
        f"%{ord(each) & 0xFF:02X}" if each == "\0" or "\ud800" <= each <= "\udfff" else each for each in name
    )


def _digest(file: IO[bytes], row: ResultFile) -> str:
    sha = hashlib.sha256()
    file.seek(row.offset)
    for done in range(0, row.size, _READ_BYTES):
        sha.update(file.read(min(_READ_BYTES, row.size - done)))
    return sha.hexdigest()
