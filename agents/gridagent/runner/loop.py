"""A runner's life: run tasks in turn, and write down what happens."""

import contextlib
import functools
import os
import socket
import time
from collections import deque
from collections.abc import Callable

from gridagent import cgroups, journal
from gridagent.journal import Begun, End, Ended, Packet, Pause, Record, Ring, Setup
from gridagent.platforms import host
from gridagent.runner.callers.lobby import Lobby
from gridagent.runner.callers.shells import Shells, Spawn
from gridagent.runner.capture import Capture
from gridagent.runner.execution import Execution
from gridagent.runner.identity import CannotStart
from gridagent.runner.launch import Launcher, clean_up
from gridagent.runner.native import tasks
from gridagent.runner.rsh.switchboard import Switchboard
from gridconsole.protocol import MAX_TEXT_LENGTH, STREAMS, Assign, Outcome, Recall, SetTimeLimit, Stream, Task

_RING_INTERVAL_S = 0.03  # While it has work in hand, a runner wakes the agent no more often than this.
_LONGEST_WAIT_S = 3600.0
_MEMORY_LOOK_S = 0.25
_FAREWELL_S, _HURRIED_FAREWELL_S = 30.0, 5.0  # For callers to confirm that they have a task's last output.


class Runner:
    def __init__(self, setup: Setup, launcher: Launcher | CannotStart, log: int, listener: socket.socket) -> None:
        self._setup = setup
        self._launcher = launcher
        self._log = log
        self._listener = listener
        self._stream_limit = setup.work.stream_limit_bytes
        self._time_limit_s = setup.work.time_limit_s
        self._queue: deque[Task] = deque()
        self._seen: set[int] = set()
        self._current: Execution | None = None
        self._switchboard: Switchboard | None = None
        self._lobby: Lobby | None = None  # Most tasks never have a caller.
        self._spawn_attached: Spawn
        self._agent: socket.socket | None = None
        self._unsent = bytearray()
        self._instructions = journal.Frames(journal.INSTRUCTIONS)
        self._is_paused = False
        self._oom_kills = 0
        self._has_news = False
        self._rung_at = 0.0
        self._waiter = tasks.Waiter()

    def run(self) -> None:
        """Returns when there is neither work nor an agent to send more."""
        while not self._agent:
            self._accept()
        while self._agent or self._current or self._queue:
            if self._current is None and self._queue and not self._is_paused:
                self._begin(self._queue.popleft())
            self._ring()
            for relay in self._relays:
                relay.flush()
            self._send_unsent()
            self._wait()

    @property
    def _relays(self) -> list[Switchboard | Lobby]:
        return [each for each in (self._switchboard, self._lobby) if each]

    def _wait(self) -> None:
        current, control = self._current, (self._agent or self._listener).fileno()
        captures = {each.reader: each for each in current.captures if not each.at_end} if current else {}
        pipes = dict.fromkeys(captures, tasks.READABLE)
        for relay in (relays := self._relays):
            pipes |= relay.awaited()
        tree = current.tree if current else None
        is_told, ready, has_exits = self._waiter.wait(control, bool(self._unsent), pipes, tree, self._timeout())
        for relay in relays:
            relay.serve(ready)  # Before an instruction can reuse a descriptor's number.
        # Instructions come before exits: one may say why the task is about to be found dead.
        if is_told:
            self._receive() if self._agent else self._accept()
        for descriptor in captures.keys() & ready.keys():
            captures[descriptor].pump()
        if current is None:
            return
        self._check_memory(current)
        if (has_exits or not current.has_command) and (ended := current.poll()):
            self._finish(current.task, current.captures, ended)
        else:
            current.enforce(self._time_limit_s)
            if self._lobby and current.is_ending:
                self._lobby.hang_up()

    def _check_memory(self, current: Execution) -> None:
        """The kernel kills only the largest process, and tells that one's parent no more than that it was killed."""
        before, self._oom_kills = self._oom_kills, cgroups.oom_kills(self._setup.cgroup) if self._setup.cgroup else 0
        if self._oom_kills > before or current.tree.is_out_of_memory:
            current.end(Outcome.FAILED, cgroups.oom_reason(self._setup.work.memory_mb))

    def _timeout(self) -> float:
        if self._current is None:
            can_go_on = not self._is_paused if self._queue else not self._agent
            return 0.0 if can_go_on else _LONGEST_WAIT_S
        now = time.monotonic()
        longest_s = _MEMORY_LOOK_S if self._setup.cgroup and not self._is_paused else _LONGEST_WAIT_S
        deadlines = [now + longest_s, self._current.deadline(self._time_limit_s)]
        deadlines += [relay.deadline for relay in self._relays]
        if self._has_news:
            deadlines.append(self._rung_at + _RING_INTERVAL_S)
        return max(0.0, min(each for each in deadlines if each is not None) - now)

    def _begin(self, task: Task) -> None:
        captures: list[Capture] = []
        try:
            if isinstance(self._launcher, CannotStart):
                raise self._launcher.with_traceback(None)
            self._launch(task, self._launcher, captures)
        except CannotStart as refusal:
            reason = str(refusal)[:MAX_TEXT_LENGTH]
            self._finish(task, captures, Ended(task.attempt, time.time(), Outcome.FAILED, reason=reason))

    def _launch(self, task: Task, launcher: Launcher, captures: list[Capture]) -> None:
        folder, note = launcher.enter(task)
        on_exit = self._announce(task, launcher, folder, note)
        if self._setup.work.is_for_member:
            self._current = Execution(task, None, [], on_exit, self._setup)
            return
        captures += [Capture(stream, self._stream_limit, self._record) for stream in STREAMS]
        try:
            pid = launcher.spawn(task, folder, *(each.writer for each in captures))
        finally:
            for each in captures:
                os.close(each.writer)
        self._current = Execution(task, pid, captures, on_exit, self._setup)

    def _announce(self, task: Task, launcher: Launcher, folder: str, note: str) -> Callable[[int, int], None]:
        """Returns what wants to hear of the exits of callers' commands, and of those from other nodes."""
        self._spawn_attached = functools.partial(launcher.spawn_attached, task, folder)
        if gang := self._setup.work.gang:
            spawn = functools.partial(launcher.spawn_remote, task, folder)
            self._switchboard = Switchboard(gang, self._setup.scratch, spawn, lambda *sent: self._remark(Packet(*sent)))
        self._record(Begun(task.attempt, time.time(), note[:MAX_TEXT_LENGTH]))
        return self._child_exited

    def _child_exited(self, pid: int, exit_code: int) -> None:
        for relay in self._relays:
            relay.child_exited(pid, exit_code)

    def _finish(self, task: Task, captures: list[Capture], ended: Ended) -> None:
        self._current = None
        if self._lobby:
            ended = self._lobby.conclude(ended)
            self._see_off(self._lobby, is_hurried=ended.outcome in (Outcome.CANCELLED, Outcome.LOST))
        for relay in self._relays:
            relay.close()
        self._switchboard = self._lobby = None
        for each in captures:
            each.finish()
        self._conclude(ended)
        if isinstance(self._launcher, Launcher):
            clean_up(self._setup.scratch, task)

    def _see_off(self, lobby: Lobby, *, is_hurried: bool) -> None:
        give_up_at = time.monotonic() + (_HURRIED_FAREWELL_S if is_hurried else _FAREWELL_S)
        while not lobby.is_settled and time.monotonic() < give_up_at:
            lobby.flush()
            self._send_unsent()
            if tasks.is_readable((self._agent or self._listener).fileno(), _RING_INTERVAL_S):
                self._receive() if self._agent else self._accept()

    def _conclude(self, ended: Ended) -> None:
        self._record(ended)

    def _record(self, record: Record) -> None:
        data = journal.frame(record)
        if os.write(self._log, data) != len(data):
            raise OSError("the spool's disk is full")
        self._has_news = True

    def _ring(self) -> None:
        now = time.monotonic()
        idle = self._current is None and not self._queue
        if self._has_news and (idle or now - self._rung_at >= _RING_INTERVAL_S):
            self._has_news, self._rung_at = False, now
            if self._agent:
                self._unsent += journal.frame(Ring()) if self._setup.has_remarks else b"!"

    def _remark(self, remark: journal.Remark) -> None:
        if self._agent and len(self._unsent) < journal.MOST_UNSENT_BYTES:
            self._unsent += journal.frame(remark)

    def _send_unsent(self) -> None:
        if self._agent and self._unsent:
            with contextlib.suppress(OSError):
                del self._unsent[: self._agent.send(self._unsent)]

    def _accept(self) -> None:
        self._agent = host.accept(self._listener)
        if self._agent:
            self._agent.setblocking(False)
        self._instructions = journal.Frames(journal.INSTRUCTIONS)

    def _receive(self) -> None:
        assert self._agent is not None
        try:
            data = self._agent.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            self._agent.close()
            self._agent = None
            self._unsent.clear()
        for instruction in self._instructions.feed(data):
            self._obey(instruction)

    def _obey(self, instruction: journal.Instruction) -> None:
        match instruction:
            case Assign(tasks=tasks):
                self._queue.extend(task for task in tasks if task.attempt not in self._seen)
                self._seen.update(task.attempt for task in tasks)
            case Recall(attempts=attempts):
                self._give_back(attempts)
            case SetTimeLimit(time_limit_s=limit):
                self._time_limit_s = limit
            case Pause(is_on=is_on):
                self._is_paused = is_on
                if self._current:
                    self._current.pause(is_on)
            case Packet() | Stream():
                self._pass_on(instruction)
            case End(attempt=int(attempt)) if attempt not in self._seen:  # The agent could not get its files.
                self._seen.add(attempt)
                self._record(Ended(attempt, time.time(), instruction.outcome, reason=instruction.reason))
            case End(attempt=attempt, outcome=outcome, reason=reason):
                if attempt is None:
                    self._give_back([task.attempt for task in self._queue])
                if self._current and attempt in (None, self._current.task.attempt):
                    self._current.end(outcome, reason, instruction.checkpoint_within_s)

    def _pass_on(self, packet: Packet | Stream) -> None:
        if isinstance(packet, Packet):
            if self._switchboard:
                self._switchboard.receive(packet.peer, packet.data)
            return
        if self._current and not self._lobby:
            self._lobby = Lobby(self._current.task.attempt, Shells(self._spawn_attached), self._remark)
        if self._lobby:
            self._lobby.receive(packet)

    def _give_back(self, attempts: list[int]) -> None:
        queued = {task.attempt for task in self._queue}
        returned = {attempt for attempt in attempts if attempt in queued or attempt not in self._seen}
        self._queue = deque(task for task in self._queue if task.attempt not in returned)
        self._seen |= returned
        for attempt in sorted(returned):
            self._record(Ended(attempt, time.time(), Outcome.RETURNED))
