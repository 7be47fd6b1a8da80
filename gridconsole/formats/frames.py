"""What a worker reads and writes: a line with a word and a length, then that many bytes. See docs/workers.md."""

import re
from collections.abc import Iterator

from gridconsole.formats.quantities import format_bytes

_HEADER = re.compile(rb"\s*(ready|ok|error) +([0-9]{1,18}) *\r?\n")
_LONGEST_HEADER = 80


def call_header(size: int) -> bytes:
    return b"call %d\n" % size


class Replies:
    """Splits a worker's standard output into frames. Raises `ValueError`, in words for its author, at anything else."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        self._buffer += data
        while header := _HEADER.match(self._buffer):
            word, size = header[1].decode(), int(header[2])
            if size > self._most_bytes:
                raise ValueError(f"its answer has {size:,} bytes, and the most is {format_bytes(self._most_bytes)}")
            if len(self._buffer) < (end := header.end() + size):
                return
            payload = bytes(self._buffer[header.end() : end])
            del self._buffer[:end]
            yield word, payload
        self._buffer = self._buffer.lstrip()
        if b"\n" in self._buffer or len(self._buffer) > _LONGEST_HEADER:
            stray = self._buffer[:_LONGEST_HEADER].partition(b"\n")[0].decode(errors="replace")
            raise ValueError(
                f"it printed {stray!r} where a frame such as 'ok 5' should begin. Anything else belongs on stderr"
            )
