"""One output stream of a task, capped. Past the cap its end is still kept, since that is where errors are."""

import os
from collections.abc import Callable

from gridagent.journal import Output
from gridagent.platforms import host
from gridconsole.protocol import StreamName

_READ_BYTES = 64 * 1024
_KEPT_END_BYTES = 64 * 1024
_NOTICE_ROOM = 256
_MAX_PIPE_READS = 32  # More than a pipe can hold. Something that outlived the task cannot keep us reading.


class Capture:
    def __init__(
        self,
        stream: StreamName,
        limit: int,
        record: Callable[[Output], None],
        copy: Callable[[bytes], None] | None = None,
    ) -> None:
        self._copy = copy  # Gets everything, past the cap too.
        self.reader, self.writer = host.output_pipe()
        self._stream = stream
        self._record = record
        self._room = limit - _KEPT_END_BYTES - _NOTICE_ROOM
        self._beyond = 0
        self._end = b""
        self.at_end = False

    def pump(self) -> bool:
        """Reads once. Returns whether there was anything."""
        try:
            data = host.read_pipe(self.reader, _READ_BYTES)
        except BlockingIOError:
            return False
        self.at_end = not data
        if self._copy:
            self._copy(data)
        if within := data[: self._room]:
            self._room -= len(within)
            self._record(Output(self._stream, within))
        if beyond := data[len(within) :]:
            if self._beyond <= _KEPT_END_BYTES < self._beyond + len(beyond):
                self._note("output limit reached; the end will be added when the task ends")
            self._beyond += len(beyond)
            self._end = (self._end + beyond)[-_KEPT_END_BYTES:]
        return bool(data)

    def finish(self) -> None:
        for _ in range(_MAX_PIPE_READS):
            if self.at_end or not self.pump():
                break
        os.close(self.reader)
        if left_out := self._beyond - len(self._end):
            self._note(f"{left_out:,} bytes left out")
        if self._end:
            self._record(Output(self._stream, self._end))

    def _note(self, text: str) -> None:
        self._record(Output(self._stream, f"\n[gridconsole: {text}]\n".encode()))
