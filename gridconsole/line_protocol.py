"""Messages between the two ends of a relayed stream, in order and once each, however the relay treats its packets."""

from collections import deque
from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct

from gridconsole.stream_protocol import MAX_CALL_BYTES, Message, Piece

_MOST_IN_FLIGHT = 16
_LARGEST_WHOLE_BYTES = 120 * 1024
_PIECE_BYTES = 32 * 1024
_LARGEST_BYTES = 2 * MAX_CALL_BYTES
_FIRST_PATIENCE_S = 0.5
_LONGEST_PATIENCE_S = 4.0
_NOTHING = Raw(msgspec.msgpack.encode(None))


class _Packet(Struct, array_like=True):
    received: int  # How many messages its sender has had.
    number: int = 0
    message: Raw = _NOTHING


_PACKETS = msgspec.msgpack.Decoder(_Packet)
_MESSAGES: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def is_from_mid_line(packet: bytes) -> bool:
    """Whether its sender has heard from this end before."""
    try:
        return _PACKETS.decode(packet).received > 0
    except _UNREADABLE:
        return True


class Line:
    def __init__(self, transmit: Callable[[bytes], None]) -> None:
        self._transmit = transmit
        self._unconfirmed: deque[bytes] = deque()
        self._pieces = bytearray()
        self._confirmed = self._in_flight = self._received = 0
        self._owes_receipt = False
        self._patience_s = _FIRST_PATIENCE_S
        self.unconfirmed_bytes = 0
        self.repeat_at: float | None = None

    def send(self, message: Message) -> None:
        parts = [whole := msgspec.msgpack.encode(message)]
        if len(whole) > _LARGEST_WHOLE_BYTES:
            parts = [
                msgspec.msgpack.encode(Piece(whole[at : at + _PIECE_BYTES], at + _PIECE_BYTES >= len(whole)))
                for at in range(0, len(whole), _PIECE_BYTES)
            ]
        self._unconfirmed += parts
        self.unconfirmed_bytes += sum(map(len, parts))

    def receive(self, data: bytes) -> Message | None:
        """The next message, if this packet completes it. One that comes early is dropped, and will be repeated."""
        try:
            packet = _PACKETS.decode(data)
            self._confirm(packet.received)
            if packet.message == _NOTHING:
                return None
            self._owes_receipt = True
            if packet.number != self._received:
                return None
            self._received += 1  # Even if it is of a kind that only a later version knows.
            message = _MESSAGES.decode(packet.message)
            return self._assemble(message) if isinstance(message, Piece) else message
        except _UNREADABLE:
            return None

    def _confirm(self, received: int) -> None:
        if 0 < (newly := received - self._confirmed) <= len(self._unconfirmed):
            self.unconfirmed_bytes -= sum(len(self._unconfirmed.popleft()) for _ in range(newly))
            self._confirmed, self._in_flight = received, max(0, self._in_flight - newly)
            self._patience_s, self.repeat_at = _FIRST_PATIENCE_S, None

    def _assemble(self, piece: Piece) -> Message | None:
        if len(self._pieces) < _LARGEST_BYTES:
            self._pieces += piece.data
        if not piece.is_last:
            return None
        whole, self._pieces = self._pieces, bytearray()
        return _MESSAGES.decode(whole)

    def speak_up(self, *, repeat: bool = False) -> None:
        """The next flush shows that this end is still there and, after a break, need not wait to repeat itself."""
        self._owes_receipt = True
        if repeat:
            self._in_flight, self._patience_s, self.repeat_at = 0, _FIRST_PATIENCE_S, None

    def flush(self, now: float) -> None:
        if self.repeat_at is not None and now >= self.repeat_at:
            self._in_flight, self.repeat_at = 0, None
            self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)
        while self._in_flight < min(len(self._unconfirmed), _MOST_IN_FLIGHT):
            message = Raw(self._unconfirmed[self._in_flight])
            self._put(_Packet(self._received, self._confirmed + self._in_flight, message))
            self._in_flight += 1
        if self._owes_receipt:
            self._put(_Packet(self._received))
        if self._unconfirmed and self.repeat_at is None:
            self.repeat_at = now + self._patience_s

    def _put(self, packet: _Packet) -> None:
        self._owes_receipt = False
        self._transmit(msgspec.msgpack.encode(packet))
