"""The ends of relayed streams. A reader that is slow holds back the writer, and no other stream."""

import contextlib
import os
import select
import socket
from dataclasses import dataclass, field

from gridconsole.line_protocol import Line
from gridconsole.stream_protocol import WINDOW_BYTES, Data, OfBytes, Taken, Unwanted

_READ_BYTES = 64 * 1024
_MOST_LAST_READS = 64  # More than a pipe or a terminal holds. What outlives a command cannot keep us reading.


@dataclass(eq=False)
class Source:
    line: Line
    call: int
    stream: int
    descriptor: int
    allowance: int = WINDOW_BYTES

    @property
    def events(self) -> int | None:
        return select.POLLIN if self.allowance > 0 else None

    def pass_on(self) -> bytes | None:
        """What there was to read, which is empty at the end."""
        try:
            data = os.read(self.descriptor, _READ_BYTES)
        except BlockingIOError:
            return None
        except OSError:  # This is how a terminal ends, and a connection that is reset.
            data = b""
        self.allowance -= len(data)
        self.line.send(Data(self.call, self.stream, data))
        return data

    def close(self) -> None:
        os.close(self.descriptor)


@dataclass(eq=False)
class Sink:
    line: Line
    call: int
    stream: int
    descriptor: int
    is_socket: bool = False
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
        except OSError:
            has_reader = False
        if not has_reader:
            self.line.send(Unwanted(self.call, self.stream))
        return not has_reader or (self.at_end and not self.unwritten)

    def close(self) -> None:
        if not self.is_socket:
            os.close(self.descriptor)
            return
        with socket.socket(fileno=self.descriptor) as connection, contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)  # Its source has the socket open too.


class Ends:
    """Those that are open, by call and stream."""

    def __init__(self) -> None:
        self._sources: dict[tuple[int, int], Source] = {}
        self._sinks: dict[tuple[int, int], Sink] = {}

    def __len__(self) -> int:
        return len(self._sources) + len(self._sinks)

    def add(self, end: Source | Sink) -> None:
        os.set_blocking(end.descriptor, False)
        if isinstance(end, Source):
            self._sources[end.call, end.stream] = end
        else:
            self._sinks[end.call, end.stream] = end

    def awaited(self) -> dict[int, int]:
        """The events to poll each descriptor for."""
        ends: list[Source | Sink] = [*self._sources.values(), *self._sinks.values()]
        return {end.descriptor: events for end in ends if (events := end.events) is not None}

    def serve(self, ready: dict[int, int]) -> bool:
        """Returns whether anything was read."""
        sources = [(key, source) for key, source in self._sources.items() if source.descriptor in ready]
        for key, source in sources:
            if source.pass_on() == b"":
                self._sources.pop(key).close()
        for key, sink in list(self._sinks.items()):
            if (events := ready.get(sink.descriptor)) and sink.serve(has_reader=events == select.POLLOUT):
                self._sinks.pop(key).close()
        return bool(sources)

    def receive(self, message: OfBytes) -> None:
        key = message.call, message.stream
        match message:
            case Data(data=data) if sink := self._sinks.get(key):
                sink.add(data)
            case Taken(size=size) if source := self._sources.get(key):
                source.allowance += size
            case Unwanted() if source := self._sources.pop(key, None):
                source.close()

    def drain(self, call: int) -> None:
        """Passes on what a command left unread, whether or not its reader is ready for it."""
        for source in [each for each in self._sources.values() if each.call == call]:
            for _ in range(_MOST_LAST_READS):
                if not source.pass_on():
                    break

    def close(self, call: int | None = None) -> None:
        for ends in (self._sources, self._sinks):
            for key in [key for key in ends if call in (None, key[0])]:
                ends.pop(key).close()
