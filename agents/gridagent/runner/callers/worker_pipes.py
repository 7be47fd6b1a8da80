"""A worker's standard input and output."""

import contextlib
import os
import select
from collections.abc import Iterator

from gridconsole.formats import frames
from gridconsole.stream_protocol import MAX_CALL_BYTES

_READ_BYTES = 64 * 1024


class WorkerPipes:
    def __init__(self) -> None:
        self.its_stdin, writer = os.pipe()
        reader, self.its_stdout = os.pipe()
        for descriptor in (writer, reader):
            os.set_blocking(descriptor, False)
        self._writer: int | None = writer
        self._reader: int | None = reader
        self._unwritten = memoryview(b"")
        self._replies = frames.Replies(MAX_CALL_BYTES)
        self._poller = select.poll()
        self._poller.register(reader, select.POLLIN)

    @property
    def is_at_end(self) -> bool:
        return self._reader is None

    def awaited(self) -> dict[int, int]:
        writing = {self._writer: select.POLLOUT} if self._unwritten and self._writer is not None else {}
        return writing if self._reader is None else {**writing, self._reader: select.POLLIN}

    def call(self, head: bytes, rest: bytes) -> None:
        self._unwritten = memoryview(b"".join((frames.call_header(len(head) + len(rest)), head, rest)))
        self.write()

    def write(self) -> None:
        with contextlib.suppress(BlockingIOError):
            try:
                while self._unwritten and self._writer is not None:
                    self._unwritten = self._unwritten[os.write(self._writer, self._unwritten) :]
            except BrokenPipeError:
                self.end_input()

    def has_spoken(self, within_s: float) -> bool:
        return self._reader is not None and bool(self._poller.poll(within_s * 1000))

    def read(self) -> Iterator[tuple[str, bytes]]:
        """Once it has spoken. Raises `ValueError` at what is not a frame."""
        assert self._reader is not None
        if not (data := os.read(self._reader, _READ_BYTES)):
            self.end_output()
        return self._replies.feed(data)

    def end_input(self) -> None:
        if self._writer is not None:
            os.close(self._writer)
            self._writer = None

    def end_output(self) -> None:
        if self._reader is not None:
            os.close(self._reader)
            self._reader = None
