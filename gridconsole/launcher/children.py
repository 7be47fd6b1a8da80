"""The processes that `up` keeps running."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

_STEADY_AFTER_S = 10.0
_LONGEST_PAUSE_S = 10.0
# Leads the child's process group, and kills it when its input closes: that is, when `up` ends, however it ends.
_WATCHER = ["/bin/sh", "-c", "read _; kill -KILL 0"]
log = logging.getLogger("up")


@dataclass
class Child:
    name: str
    command: Sequence[str]
    env: Mapping[str, str] | None = None
    pass_fds: Collection[int] = ()
    final_exit_code: int | None = None  # With which it says that starting it again is pointless.
    has_given_up: bool = False
    _process: subprocess.Popen[bytes] | None = None
    _watcher: subprocess.Popen[bytes] | None = None
    _started_at: float = 0.0
    _pause_s: float = 0.0
    _restart_at: float = 0.0

    def start(self) -> None:
        self._watcher = subprocess.Popen(_WATCHER, stdin=subprocess.PIPE, process_group=0)
        self._process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # Logs go to stderr.
            env=self.env,
            pass_fds=tuple(self.pass_fds),
            process_group=self._watcher.pid,
        )
        self._started_at = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process is not None and (code := self._process.poll()) is not None:
            self.kill()
            self.has_given_up = code == self.final_exit_code
            if now - self._started_at > _STEADY_AFTER_S:
                self._pause_s = 0.0
            self._restart_at = now + self._pause_s
            self._pause_s = min(_LONGEST_PAUSE_S, 2 * self._pause_s + 0.5)
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            log.warning("%s %s%s.", self.name, how, "" if self.has_given_up else "; starting it again")
        if self._process is None and not self.has_given_up and now >= self._restart_at:
            self.start()

    def ask_to_stop(self) -> None:
        if self._process is not None:
            self._process.terminate()

    def kill(self) -> None:
        """Ends the child and whatever it has forked."""
        if self._watcher is not None and self._process is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watcher.pid, signal.SIGKILL)
            self._watcher.communicate()
            self._process.wait()
        self._watcher = self._process = None
