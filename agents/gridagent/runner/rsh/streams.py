"""The two ends of a relayed stream. A reader that is slow holds back the writer, and no other stream."""

import os
import select
from dataclasses import dataclass, field

from gridagent.runner.rsh.line import Data, Line, Taken, Unwanted

_READ_BYTES = 64 * 1024
_WINDOW_BYTES = 128 * 1024  # Small, since Redis holds that much of every stream while web catches up.


@dataclass(eq=False)
class Source:
    line: Line
    call: int
    stream: int
    descriptor: int
    allowance: int = _WINDOW_BYTES

    @property
    def events(self) -> int | None:
        return select.POLLIN if self.allowance > 0 else None

    def serve(self) -> bool:
        """Returns whether it has finished."""
        try:
            data = os.read(self.descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        self.allowance -= len(data)
        self.line.send(Data(self.call, self.stream, data))
        return not data


@dataclass(eq=False)
class Sink:
    line: Line
    call: int
    stream: int
    descriptor: int
    unwritten: bytearray = field(default_factory=bytearray)
    at_end: bool = False

    @property
    def events(self) -> int:
        """With none asked for, it is woken only by its reader going."""
        return select.POLLOUT if self.unwritten or self.at_end else 0

    def add(self, data: bytes) -> None:
        self.unwritten += data
        self.at_end = not data

    def serve(self, *, has_reader: bool) -> bool:
        """Returns whether it has finished."""
        try:
            if has_reader and self.unwritten:
                size = os.write(self.descriptor, self.unwritten)
                del self.unwritten[:size]
                self.line.send(Taken(self.call, self.stream, size))
        except BlockingIOError:
            pass
        except BrokenPipeError:
            has_reader = False
        if not has_reader:
            self.line.send(Unwanted(self.call, self.stream))
        return not has_reader or (self.at_end and not self.unwritten)
