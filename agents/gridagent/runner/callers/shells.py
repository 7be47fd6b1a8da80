"""Commands that callers run beside a task, each in a terminal or on pipes."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridagent.journal import Ended
from gridagent.runner.ends import Ends, Sink, Source
from gridagent.runner.identity import CannotStart
from gridconsole.line_protocol import Line
from gridconsole.stream_protocol import ERR, IN, OUT, Closed, OpenShell, Resize, Signal

if sys.platform != "win32":
    import termios

# From a command, more variables, and either a terminal's path or three descriptors, to a pid.
Spawn = Callable[[list[str], dict[str, str], str | Sequence[int]], int]


class _Shell(NamedTuple):
    line: Line
    ends: Ends
    call: int
    terminal: int | None


class Shells:
    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._open: dict[int, _Shell] = {}  # By pid.

    @property
    def lines(self) -> set[Line]:
        return {shell.line for shell in self._open.values()}

    def open(self, line: Line, ends: Ends, wanted: OpenShell) -> int | CannotStart:
        """Returns its pid. The caller has been told of a failure."""
        try:
            with contextlib.ExitStack() as theirs, contextlib.ExitStack() as undo:
                terminal, streams = self._lay(line, ends, wanted, theirs, undo)
                pid = self._spawn(wanted.command, {"TERM": wanted.term} if wanted.term else {}, streams)
                undo.pop_all()
        except (CannotStart, OSError, ValueError) as error:
            refusal = error if isinstance(error, CannotStart) else CannotStart(f"Cannot open a shell: {error}.")
            line.send(Closed(wanted.call, reason=str(refusal)))
            return refusal
        self._open[pid] = _Shell(line, ends, wanted.call, terminal)
        return pid

    def _lay(
        self, line: Line, ends: Ends, wanted: OpenShell, theirs: contextlib.ExitStack, undo: contextlib.ExitStack
    ) -> tuple[int | None, str | list[int]]:
        """Returns our end of the terminal, if there is one, and what the command is to be given."""
        undo.callback(ends.close, wanted.call)
        if wanted.size:
            terminal, far_end = os.openpty()
            undo.callback(os.close, terminal)
            theirs.callback(os.close, far_end)
            termios.tcsetwinsize(terminal, (wanted.size.rows, wanted.size.columns))
            ends.add(Sink(line, wanted.call, IN, os.dup(terminal)))
            ends.add(Source(line, wanted.call, OUT, os.dup(terminal)))
            return terminal, os.ttyname(far_end)
        streams = []
        for stream in (IN, OUT, ERR):
            reader, writer = os.pipe()
            streams.append(reader if stream == IN else writer)
            theirs.callback(os.close, streams[-1])
            ends.add(Sink(line, wanted.call, IN, writer) if stream == IN else Source(line, wanted.call, stream, reader))
        return None, streams

    def _of(self, ends: Ends, call: int | None) -> list[int]:
        return [pid for pid, shell in self._open.items() if shell.ends is ends and call in (None, shell.call)]

    def steer(self, ends: Ends, order: Resize | Signal) -> None:
        for pid in self._of(ends, order.call):
            with contextlib.suppress(OSError, termios.error):
                if isinstance(order, Signal):
                    os.killpg(pid, signal.Signals[f"SIG{order.name}"])
                elif (terminal := self._open[pid].terminal) is not None:
                    termios.tcsetwinsize(terminal, (order.size.rows, order.size.columns))

    def hang_up(self, ends: Ends, call: int | None = None) -> None:
        """Its caller has gone."""
        for pid in self._of(ends, call):
            _hang_up(pid)
            self._close(pid)

    def hang_up_all(self) -> None:
        for pid in self._open:
            _hang_up(pid)

    def exited(self, pid: int, exit_code: int | None, reason: str) -> None:
        if shell := self._open.get(pid):
            shell.ends.drain(shell.call)
            shell.line.send(Closed(shell.call, exit_code, reason))
            self._close(pid)

    def conclude(self, ended: Ended) -> None:
        """All others have been collected by now, so one that is left was the task's own command."""
        for pid in list(self._open):
            self.exited(pid, ended.exit_code, ended.reason)

    def _close(self, pid: int) -> None:
        shell = self._open.pop(pid)
        shell.ends.close(shell.call)
        if shell.terminal is not None:
            os.close(shell.terminal)


def _hang_up(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGHUP)
        os.killpg(pid, signal.SIGCONT)
