"""Output and stored files over HTTP, with `Range` support."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Protocol

from django.db import connection
from django.http import HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from gridconsole.formats.text import one_line

TEXT = "text/plain; charset=utf-8"
BINARY = "application/octet-stream"
_BUFFERED_BYTES = 1024**2
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))", re.ASCII)


class Content(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        """Iterating must not touch the database."""


def _wanted(header: str, size: int) -> tuple[int, int] | None:
    """None for the whole stream, which HTTP lets a server send for a range that it does not understand."""
    match = _RANGE.fullmatch(header.strip())
    if not match:
        return None
    first, last, suffix = match.groups()
    if suffix:
        return (max(0, size - int(suffix)), size) if size else None
    if last and int(last) < int(first):
        return None
    return int(first), min(size, int(last) + 1) if last else size


async def _in_threads(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Django would read a synchronous iterator whole before sending any of it."""
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece


def as_attachment(response: HttpResponseBase, filename: str, content_type: str) -> HttpResponseBase:
    """A browser saves it, and never shows or runs it."""
    response["Content-Type"] = content_type
    response["Content-Disposition"] = content_disposition_header(True, one_line(filename)) or "attachment"
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response


def download(output: Content | None, range_header: str, filename: str, content_type: str = TEXT) -> HttpResponseBase:
    size = output.size if output else 0
    wanted = _wanted(range_header, size)
    start, stop = wanted or (0, size)
    if wanted and start >= size:
        return JsonResponse(
            {"detail": f"Range: starts past the end of the {size} bytes so far"},
            status=HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE,
            headers={"Content-Range": f"bytes */{size}"},
        )
    pieces = output.read(start, stop) if output else iter(())
    response: HttpResponseBase
    if stop - start <= _BUFFERED_BYTES:
        response = HttpResponse(b"".join(pieces))
    else:
        response = StreamingHttpResponse(_in_threads(pieces))
        if not connection.in_atomic_block:
            connection.close()  # Django would keep it to the last byte, and a few slow readers would empty the pool.
    as_attachment(response, filename, content_type)
    response["Content-Length"] = stop - start
    response["Accept-Ranges"] = "bytes"
    if wanted:
        response.status_code = HTTPStatus.PARTIAL_CONTENT
        response["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    return response
