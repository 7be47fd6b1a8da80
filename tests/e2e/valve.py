"""A relay between agents and a console that counts the bytes of files, and can stall, cut or damage their transfers."""

import contextlib
import math
import re
import socket
import socketserver
import threading

from gridconsole import protocol

_DOWNLOAD = f"GET /{protocol.BLOBS_PATH}/".encode()
_UPLOAD = f"PUT /{protocol.BUNDLES_PATH}/".encode()
_PIECE_BYTES = 64 * 1024


class Valve(contextlib.ExitStack):
    """An agent makes one connection for each request, so the first bytes of a connection say what it carries."""

    def __init__(self, port):
        super().__init__()
        self._port = port
        self._changed = threading.Condition()
        self._allowance, self._cuts = math.inf, 0
        self.downloads = []  # The digest of each request.
        self.offsets = []  # The byte from which each asked.
        self.moved = 0
        self.is_stalled = self.damages_downloads = False
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda agent, *_: self._relay(agent))
        server.daemon_threads = True
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.callback(server.shutdown)
        self.callback(self.cut)
        self.url = f"http://127.0.0.1:{server.server_address[1]}"

    def stall_after(self, count):
        self._allowance = self.moved + count

    def open(self):
        with self._changed:
            self._allowance, self.is_stalled = math.inf, False
            self._changed.notify_all()

    def cut(self):
        """Drops the stalled transfers, and lets later ones through."""
        with self._changed:
            self._cuts += 1
            self.open()

    def _relay(self, agent):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as console:
            request = agent.recv(_PIECE_BYTES, socket.MSG_PEEK)
            if is_download := request.startswith(_DOWNLOAD):
                self.downloads.append(request.removeprefix(_DOWNLOAD)[:64].decode())
                self.offsets.append(int(found[1]) if (found := re.search(rb"Range: bytes=(\d+)-", request)) else 0)
            threading.Thread(target=self._pump, args=[agent, console, request.startswith(_UPLOAD)], daemon=True).start()
            self._pump(console, agent, is_download, is_damaged=is_download and self.damages_downloads)

    def _pump(self, source, target, is_file, is_damaged=False):
        with contextlib.suppress(OSError):
            while (data := source.recv(_PIECE_BYTES)) and (not is_file or self._admit(len(data))):
                target.sendall(data.replace(b"sound", b"wrong") if is_damaged else data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _admit(self, count):
        with self._changed:
            cuts = self._cuts
            while self.moved >= self._allowance:
                self.is_stalled = True
                self._changed.wait()
            self.moved += count
            return self._cuts == cuts
