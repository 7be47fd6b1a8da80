"""Starting runners. Windows cannot fork, so one is always kept waiting with its imports done."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import psutil

from gridagent import children, journal
from gridagent.platforms.windows import places
from gridagent.platforms.windows.control import Address

_PATIENCE_S = 5.0


class Runners:
    def __init__(self, claims_folder: Path) -> None:
        self._claims_folder = claims_folder
        self._spare = _start()

    def fork(self, claim_id: int, listener: socket.socket, *, is_staged: bool) -> None:
        runner = self._spare if self._spare.poll() is None else _start()
        folder = self._claims_folder / str(claim_id)
        assert runner.stdin
        try:
            with runner.stdin as order, contextlib.suppress(psutil.Error):
                address = Address.read(folder / journal.SOCKET_FILE)
                address.runner = runner.pid, psutil.Process(runner.pid).create_time()
                address.write(folder / journal.SOCKET_FILE)
                order.write(msgspec.msgpack.encode((str(folder), listener.share(runner.pid))))
        finally:
            self._spare = _start()

    def close(self) -> None:
        self._spare.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._spare.wait(_PATIENCE_S)


def _start() -> subprocess.Popen[bytes]:
    def start(flags: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [places.REAL_PYTHON, "-P", "-X", "utf8", "-m", "gridagent.platforms.windows.runner"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.environ["SYSTEMROOT"],
            env=children.environment_without_secrets() | {"__PYVENV_LAUNCHER__": sys.executable},
            creationflags=subprocess.CREATE_NO_WINDOW | flags,  # A console of its own, which nobody sees.
        )

    try:
        return start(subprocess.CREATE_BREAKAWAY_FROM_JOB)  # To outlive the agent, if that is in a Job Object.
    except PermissionError:
        return start(0)
