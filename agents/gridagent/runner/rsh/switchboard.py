"""A runner's calls: those that its task makes to other nodes, and those that it answers by running a command."""

import contextlib
import functools
import itertools
import os
import select
import shutil
import signal
import time
from collections.abc import Callable, Sequence

import psutil

from gridagent.runner.ends import Ends, Sink, Source
from gridagent.runner.identity import CannotStart
from gridagent.runner.rsh import hosts, program
from gridconsole.line_protocol import Line
from gridconsole.protocol import Gang
from gridconsole.stream_protocol import Data, Run, Taken, Unwanted

_IN, _OUT, _ERR, _STATUS = range(4)
_MOST_COMMAND_BYTES = 100_000
_MOST_STREAMS = 8000
_NAMES_SHOWN = 10
_FAILURE = 255  # As from ssh.

Spawn = Callable[[bytes, Sequence[int]], int]  # From a command and its three streams to a pid.


class Switchboard:
    def __init__(self, gang: Gang, claim_scratch: str, spawn: Spawn, transmit: Callable[[int, bytes], None]) -> None:
        self._names = [host.name for host in gang.hosts]
        self._positions = {
            name: position for names in (hosts.names_for_mpi(gang), self._names) for position, name in enumerate(names)
        }
        self._spawn = spawn
        self._transmit = transmit
        self._call_ids = itertools.count(gang.position, len(gang.hosts))  # No two nodes have one in common.
        self._lines: dict[int, Line] = {}
        self._ends = Ends()
        self._commands: dict[int, tuple[Line, int]] = {}  # By pid, with their calls.
        self._rung = b""
        self._folder = hosts.folder_in(claim_scratch)
        try:
            os.mkdir(self._folder, 0o700)
            hosts.write_files(gang, self._folder)
            os.mkfifo(bell := os.path.join(self._folder, program.BELL_FILE), 0o600)
            self._bell = os.open(bell, os.O_RDWR | os.O_NONBLOCK)
        except OSError as error:
            raise CannotStart(f"Cannot write the host file in {self._folder}: {error.strerror}.") from None

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        os.close(self._bell)
        self._ends.close()

    def awaited(self) -> dict[int, int]:
        """The events to poll each descriptor for."""
        return {self._bell: select.POLLIN, **self._ends.awaited()}

    @property
    def deadline(self) -> float | None:
        return min((line.repeat_at for line in self._lines.values() if line.repeat_at is not None), default=None)

    def serve(self, ready: dict[int, int]) -> None:
        self._ends.serve(ready)
        if self._bell in ready:
            *names, self._rung = (self._rung + os.read(self._bell, 4096)).split(b"\n")
            for name in filter(bytes.isalnum, names):
                folder = os.path.join(self._folder, name.decode())
                with contextlib.suppress(OSError, ValueError):  # Its caller has gone, or was not `grid-rsh`.
                    self._place_call(folder)
                shutil.rmtree(folder, ignore_errors=True)

    def flush(self) -> None:
        now = time.monotonic()
        for line in self._lines.values():
            line.flush(now)

    def _line_to(self, peer: int) -> Line:
        if peer not in self._lines:
            self._lines[peer] = Line(functools.partial(self._transmit, peer))
        return self._lines[peer]

    def _place_call(self, folder: str) -> None:
        with open(os.path.join(folder, program.COMMAND_FILE), "rb") as file:
            pid, name, command = file.read(2 * _MOST_COMMAND_BYTES).split(b"\n", 2)
        node = name.decode(errors="replace")
        with contextlib.ExitStack() as opened:
            descriptors = []
            for stream, fifo in enumerate(program.FIFOS):
                mode = os.O_RDONLY if stream == _IN else os.O_WRONLY
                descriptors.append(os.open(os.path.join(folder, fifo), mode | os.O_NONBLOCK))
                opened.callback(os.close, descriptors[-1])
            refusal = self._refusal(int(pid), node, command)
            os.write(descriptors[_STATUS], f"{refusal}\n".encode())
            if refusal:
                return
            opened.pop_all()
        line, call = self._line_to(self._positions[node]), next(self._call_ids)
        line.send(Run(call, command))
        self._ends.add(Source(line, call, _IN, descriptors[_IN]))
        for stream in (_OUT, _ERR, _STATUS):
            self._ends.add(Sink(line, call, stream, descriptors[stream]))

    def _refusal(self, pid: int, node: str, command: bytes) -> str:
        if not _is_descendant(pid):
            return "Only the attempt's own processes may use its nodes."
        if node not in self._positions:
            more = len(self._names) - _NAMES_SHOWN
            names = ", ".join(self._names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
            return f"{node[:100]} is not one of this attempt's nodes, which are {names}."
        if len(command) > _MOST_COMMAND_BYTES:
            return f"A command may have at most {_MOST_COMMAND_BYTES:,} bytes."
        if len(self._ends) >= _MOST_STREAMS:
            return f"At most {_MOST_STREAMS // len(program.FIFOS):,} commands may be under way from one node."
        return ""

    def receive(self, peer: int, packet: bytes) -> None:
        line = self._line_to(peer)
        match message := line.receive(packet):
            case Run(call, command):
                self._answer(line, call, command)
            case Unwanted(call, stream) if stream == _STATUS:
                self._hang_up(call)
            case Data() | Taken() | Unwanted():
                self._ends.receive(message)

    def _answer(self, line: Line, call: int, command: bytes) -> None:
        ours: list[int] = []
        theirs: list[int] = []
        try:
            for stream in (_IN, _OUT, _ERR):
                reader, writer = os.pipe()
                ours.append(writer if stream == _IN else reader)
                theirs.append(reader if stream == _IN else writer)
            self._commands[self._spawn(command, theirs)] = line, call
        except (OSError, ValueError) as error:
            theirs += ours
            line.send(Data(call, _ERR, f"{program.NAME}: Cannot start the command: {error}\n".encode()))
            for message in (Unwanted(call, _IN), Data(call, _OUT, b""), Data(call, _ERR, b"")):
                line.send(message)
            _send_status(line, call, _FAILURE)
        else:
            self._ends.add(Sink(line, call, _IN, ours[_IN]))
            for stream in (_OUT, _ERR):
                self._ends.add(Source(line, call, stream, ours[stream]))
        for descriptor in theirs:
            os.close(descriptor)

    def _hang_up(self, call: int) -> None:
        for pid, (_, its_call) in self._commands.items():
            if its_call == call:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGTERM)

    def child_exited(self, pid: int, exit_code: int) -> None:
        if pid in self._commands:
            _send_status(*self._commands.pop(pid), exit_code)


def _send_status(line: Line, call: int, exit_code: int) -> None:
    line.send(Data(call, _STATUS, b"%d\n" % exit_code))
    line.send(Data(call, _STATUS, b""))


def _is_descendant(pid: int) -> bool:
    """Keeps the same account's other jobs out. Other accounts cannot enter the folder."""
    try:
        return any(each.pid == os.getpid() for each in psutil.Process(pid).parents())
    except psutil.Error:
        return False
