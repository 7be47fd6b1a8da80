"""A relay in front of a console, which counts what really crosses the network. The benchmarks use it too."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable
from typing import Self

_PIECE_BYTES = 256 * 1024


class Meter(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, console_port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._console_port = console_port
        self._pieces: list[int] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def received(self) -> int:
        """Every byte that the console has sent through it."""
        return sum(self._pieces)

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._console_port)) as console:
            threading.Thread(target=_relay, args=[request, console, lambda size: None], daemon=True).start()
            _relay(console, request, self._pieces.append)


def _relay(source: socket.socket, target: socket.socket, count: Callable[[int], None]) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(_PIECE_BYTES):
            count(len(piece))
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)
