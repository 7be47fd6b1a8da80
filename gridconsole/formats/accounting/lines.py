"""A file's lines, unpacked if need be, within limits."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO

from gridconsole.formats.accounting.records import UnreadableLog

MAX_LINE = 4 * 1024**2  # Characters. Also of an entry that spans several lines.
MAX_EXPANSION = 500  # Logs shrink 5 to 100 times.
_ALWAYS_ALLOWED = 32 * 1024**2
_PIECE = 64 * 1024
_OTHER_FILES = {
    (b"PK\x03\x04",): "a workbook or a zip archive. Save the sheet as CSV UTF-8, or unpack the archive",
    (b"\xd0\xcf\x11\xe0",): "a workbook. Save the sheet as CSV UTF-8",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "packed with bzip2, xz or zstd. Unpack it, or use gzip",
}

Lines = Iterator[tuple[int, str]]


def numbered_lines(file: IO[bytes]) -> Lines:
    """Without their ends. The file must be seekable."""
    return enumerate(chain.from_iterable(_pieces(file)), 1)


def _pieces(file: IO[bytes]) -> Iterator[list[str]]:
    text = io.TextIOWrapper(_unpacked(file), encoding="utf-8-sig", errors="replace")
    rest, size, count = "", 0, 0
    try:
        while piece := text.read(_PIECE):
            if not size:
                _check_is_text(piece)
            size += len(piece)
            if size > _ALWAYS_ALLOWED and size > MAX_EXPANSION * file.tell():
                raise UnreadableLog(f"The file unpacks to over {MAX_EXPANSION} times its size. Import it unpacked.")
            lines = (rest + piece).split("\n")
            if len(lines[0]) > MAX_LINE:
                raise UnreadableLog(f"Line {count + 1:,} is longer than {MAX_LINE:,} characters. Remove or split it.")
            rest = lines.pop()
            count += len(lines)
            yield lines
    except EOFError:
        raise UnreadableLog("The gzip file is cut short. Copy or pack it again, and import that.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UnreadableLog(f"The gzip file is damaged ({error}). Copy or pack it again, and import that.") from None
    finally:
        if not file.closed:
            text.detach()  # Or it would close the caller's file.
    if rest:
        yield [rest]


def _unpacked(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    start = file.read(8)
    file.seek(0)
    for marks, what in _OTHER_FILES.items():
        if start.startswith(marks):
            raise UnreadableLog(f"The file is {what}.")
    return gzip.GzipFile(fileobj=file, mode="rb") if start.startswith(b"\x1f\x8b") else file


def _check_is_text(start: str) -> None:
    if start[257:262] == "ustar":
        raise UnreadableLog("The file is a tar archive. Unpack it, and import the logs in it.")
    if "\0" in start[:200]:
        raise UnreadableLog("The file is not UTF-8 text. If it is UTF-16 (“Unicode text”), save it as CSV UTF-8.")
