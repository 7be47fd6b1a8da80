"""Messages between two runners, in order and once each, however the relay treats its packets."""

from collections import deque
from collections.abc import Callable

import msgspec
from msgspec import Struct

_MOST_IN_FLIGHT = 16
_FIRST_PATIENCE_S = 0.5
_LONGEST_PATIENCE_S = 4.0


class Run(Struct, array_like=True, tag=0):
    call: int
    command: bytes


class Data(Struct, array_like=True, tag=1):
    call: int
    stream: int
    data: bytes  # Empty at the stream's end.


class Taken(Struct, array_like=True, tag=2):
    """So much more of the stream may be sent."""

    call: int
    stream: int
    size: int


class Unwanted(Struct, array_like=True, tag=3):
    """Nothing reads the stream any more."""

    call: int
    stream: int


Message = Run | Data | Taken | Unwanted


class _Packet(Struct, array_like=True):
    received: int  # How many messages its sender has had.
    number: int = 0
    message: Message | None = None


_PACKETS = msgspec.msgpack.Decoder(_Packet)


class Line:
    def __init__(self, transmit: Callable[[bytes], None]) -> None:
        self._transmit = transmit
        self._unconfirmed: deque[Message] = deque()
        self._confirmed = self._in_flight = self._received = 0
        self._owes_receipt = False
        self._patience_s = _FIRST_PATIENCE_S
        self.repeat_at: float | None = None

    def send(self, message: Message) -> None:
        self._unconfirmed.append(message)

    def receive(self, data: bytes) -> Message | None:
        """The next message, if this packet has it. One that comes early is dropped, and will be repeated."""
        try:
            packet = _PACKETS.decode(data)
        except msgspec.DecodeError:
            return None
        if 0 < (newly := packet.received - self._confirmed) <= len(self._unconfirmed):
            for _ in range(newly):
                self._unconfirmed.popleft()
            self._confirmed, self._in_flight = packet.received, max(0, self._in_flight - newly)
            self._patience_s, self.repeat_at = _FIRST_PATIENCE_S, None
        if packet.message is None:
            return None
        self._owes_receipt = True
        if packet.number != self._received:
            return None
        self._received += 1
        return packet.message

    def flush(self, now: float) -> None:
        if self.repeat_at is not None and now >= self.repeat_at:
            self._in_flight, self.repeat_at = 0, None
            self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)
        while self._in_flight < min(len(self._unconfirmed), _MOST_IN_FLIGHT):
            self._put(_Packet(self._received, self._confirmed + self._in_flight, self._unconfirmed[self._in_flight]))
            self._in_flight += 1
        if self._owes_receipt:
            self._put(_Packet(self._received))
        if self._unconfirmed and self.repeat_at is None:
            self.repeat_at = now + self._patience_s

    def _put(self, packet: _Packet) -> None:
        self._owes_receipt = False
        self._transmit(msgspec.msgpack.encode(packet))
