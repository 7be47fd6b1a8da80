"""Reading stored bytes."""

import bisect
import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from django.core.files.storage import default_storage
from django.db.models import QuerySet

from gridconsole.storage.models import Blob, Piece

MAX_PIECE_BYTES = 4 * 1024**2


class Span(NamedTuple):
    offset: int
    size: int
    path: str


def spans_of(pieces: QuerySet[Piece]) -> list[Span]:
    return [Span(*row) for row in pieces.order_by("offset").values_list("offset", "size", "path")]


def read_spans(spans: list[Span], start: int, stop: int) -> Iterator[bytes]:
    """Touches only storage, and never the database."""
    for position in range(max(0, bisect.bisect_right(spans, start, key=lambda span: span.offset) - 1), len(spans)):
        span = spans[position]
        first, last = max(start, span.offset), min(stop, span.offset + span.size)
        if first >= last:
            return
        with default_storage.open(span.path) as file:
            file.seek(first - span.offset)
            data = file.read(last - first)
        if len(data) != last - first:
            raise OSError(f"The stored file {span.path} has been cut short.")
        yield data


class Stored(NamedTuple):
    """A blob, or `size` bytes of one from `offset` on."""

    digest: str
    size: int
    offset: int = 0

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        """Queries now, so that iterating touches only storage."""
        start, stop = self.offset + start, self.offset + min(stop, self.size)
        pieces = Piece.objects.filter(blob=self.digest, offset__gt=start - MAX_PIECE_BYTES, offset__lt=stop)
        return read_spans(spans_of(pieces), start, stop)


class _SpanFile(io.RawIOBase):
    def __init__(self, spans: list[Span]) -> None:
        self._spans, self._position = spans, 0
        self._size = spans[-1].offset + spans[-1].size if spans else 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = next(read_spans(self._spans, self._position, self._position + len(buffer)), b"")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_pieces(pieces: QuerySet[Piece]) -> IO[bytes]:
    return io.BufferedReader(_SpanFile(spans_of(pieces)), 256 * 1024)


def open_blob(blob: Blob) -> IO[bytes]:
    """A file that can seek."""
    return open_pieces(blob.pieces.all())
