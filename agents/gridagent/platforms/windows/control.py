"""The socket between an agent and a runner. Any account can dial loopback, so the agent first says a secret."""

import contextlib
import secrets
import socket
from pathlib import Path

import msgspec
import psutil

_LOOPBACK = "127.0.0.1"
_PATIENCE_S = 2.0
_SECRET_BYTES = 32
_expected = bytearray()


class Address(msgspec.Struct):
    """It is kept in the claim's folder, which jobs cannot read."""

    port: int
    secret: bytes
    runner: tuple[int, float] | None = None  # Its pid and when it began.

    @classmethod
    def read(cls, path: Path) -> "Address":
        return msgspec.json.decode(path.read_bytes(), type=cls)

    def write(self, path: Path) -> None:
        path.write_bytes(msgspec.json.encode(self))

    @property
    def is_abandoned(self) -> bool:
        """Then anyone may have taken the port."""
        try:
            return self.runner is not None and psutil.Process(self.runner[0]).create_time() != self.runner[1]
        except psutil.Error:
            return True


def listen(path: Path) -> socket.socket:
    listener = socket.socket()
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        listener.bind((_LOOPBACK, 0))
        listener.listen()
        Address(listener.getsockname()[1], secrets.token_bytes(_SECRET_BYTES)).write(path)
    except OSError:
        listener.close()
        raise
    return listener


def connect(path: Path) -> socket.socket | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if not (address := Address.read(path)).is_abandoned:
            connection = socket.create_connection((_LOOPBACK, address.port), _PATIENCE_S)
            connection.sendall(address.secret)
            connection.setblocking(False)
            return connection
    return None


def expect(secret: bytes) -> None:
    _expected[:] = secret


def accept(listener: socket.socket) -> socket.socket | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_agent:
        connection = unless_agent.enter_context(listener.accept()[0])
        connection.settimeout(_PATIENCE_S)
        if secrets.compare_digest(connection.recv(_SECRET_BYTES), bytes(_expected)):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            unless_agent.pop_all()
            return connection
    return None
