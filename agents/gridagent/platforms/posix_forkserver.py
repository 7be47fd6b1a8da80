"""The agent's handle on the process that forks runners."""

import os
import socket
import subprocess
import sys
from pathlib import Path

_INHERITED = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")


class ForkServer:
    def __init__(self, claims_folder: Path) -> None:
        self._claims_folder = claims_folder
        self._start()

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "gridagent.runner", self._claims_folder],
                stdin=theirs.fileno(),
                cwd="/",
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                start_new_session=True,
            )

    def fork(self, claim_id: int, listener: socket.socket, *, is_staged: bool) -> None:
        if self._process.poll() is not None:
            self._requests.close()
            self._start()
        socket.send_fds(self._requests, [claim_id.to_bytes(8) + bytes([is_staged])], [listener.fileno()])

    def close(self) -> None:
        self._requests.close()
        self._process.wait()
