"""The fork server's children. What a killed runner leaves becomes one of them, however it hides, and is ended."""

import contextlib
import os
import signal

import psutil

from gridagent.platforms import platform

_SWEEPS = 50


class Runners:
    def __init__(self) -> None:
        self._pids: set[int] = set()
        platform.adopt_orphans()
        signal.signal(signal.SIGCHLD, lambda *_: self._reap())

    def fork(self) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # Or a new runner could be taken for a stray.
        try:
            if pid := os.fork():
                self._pids.add(pid)
            else:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return pid
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])

    def _reap(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:
            for _ in range(_SWEEPS if self._collect() else 0):
                if not self._kill_strays():
                    break
                self._collect()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])

    def _collect(self) -> bool:
        """Returns whether any did not end as a runner should."""
        is_amiss = False
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                is_amiss |= bool(ended[1]) or ended[0] not in self._pids
                self._pids.discard(ended[0])
        return is_amiss

    def _kill_strays(self) -> bool:
        strays = [each for each in psutil.Process().children() if each.pid not in self._pids]
        for stray in strays:
            with contextlib.suppress(psutil.Error):
                for process in (stray, *stray.children(recursive=True)):
                    process.kill()
        return bool(strays)
