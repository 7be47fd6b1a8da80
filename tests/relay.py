"""A stretch of network between a client and a console, which counts bytes and can break. The benchmarks use it too."""

import contextlib
import socket
import socketserver
import threading
import weakref
from collections.abc import Iterator


class _Connection(socketserver.BaseRequestHandler):
    server: "Relay"

    def handle(self) -> None:
        if self.server.is_refusing:
            return
        with (
            contextlib.suppress(ConnectionRefusedError),
            socket.create_connection(("127.0.0.1", self.server.target_port)) as console,
        ):
            if not self.server.takes_on(self.request, console):
                return
            back = threading.Thread(target=self._carry, args=(console, self.request, "down"))
            back.start()
            self._carry(self.request, console, "up")
            back.join()

    def _carry(self, source: socket.socket, sink: socket.socket, way: str) -> None:
        left = self.server.bytes_per_connection
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while left and self.server.lets_pass() and (data := source.recv(min(left, 256 * 1024))):
                self.server.is_whole.wait()
                sink.sendall(data)
                left -= len(data)
                self.server.count(way, len(data))
        self.server.breaks += not left
        self.server.is_whole.wait()
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    """Cuts each connection after `bytes_per_connection` either way, and stalls once it has carried `stalls_after`."""

    daemon_threads = True

    def __init__(self, target_port: int, *, bytes_per_connection: int = 2**62, stalls_after: int = 2**62) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target_port, self.bytes_per_connection, self._stalls_after = (
            target_port,
            bytes_per_connection,
            stalls_after,
        )
        self.carried, self.breaks = {"up": 0, "down": 0}, 0
        self._counting = threading.Lock()
        self.is_passing = threading.Event()
        self.is_passing.set()
        self._is_cut = self.is_refusing = False
        self._ends, self._severing = weakref.WeakSet[socket.socket](), threading.Lock()
        self.is_whole = threading.Event()
        self.is_whole.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @contextlib.contextmanager
    def severed(self, *, silently: bool) -> Iterator[None]:
        """Either nothing arrives until it is mended, or both ends are told at once."""
        if silently:
            self.is_whole.clear()
        else:
            with self._severing:
                self.is_refusing, ends = True, list(self._ends)
            for end in ends:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
        try:
            yield
        finally:
            self.is_refusing = False
            self.is_whole.set()

    def takes_on(self, *ends: socket.socket) -> bool:
        """Not a connection that was still being made when the rest were cut."""
        with self._severing:
            self._ends.update(ends)
            return not self.is_refusing

    def lets_pass(self) -> bool:
        return self.is_passing.wait() and not self._is_cut

    def count(self, way: str, size: int) -> None:
        with self._counting:
            self.carried[way] += size
        if self.carried[way] > self._stalls_after:
            self.is_passing.clear()

    def __exit__(self, *_: object) -> None:
        # What a stalled relay holds back never arrives. The kernel's buffers may have taken megabytes of it.
        self._is_cut = self._stalls_after < 2**62
        self._stalls_after = 2**62
        self.is_passing.set()
        self.shutdown()
        self.server_close()
