"""One task's callers, each at the far end of a line."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gridagent.journal import Ended
from gridagent.runner.callers import ports
from gridagent.runner.callers.shells import Shells
from gridagent.runner.ends import Ends
from gridconsole.line_protocol import Line, is_from_mid_line
from gridconsole.protocol import Stream
from gridconsole.stream_protocol import (
    Closed,
    Data,
    Hello,
    Message,
    Notice,
    OpenPort,
    OpenShell,
    Resize,
    Signal,
    Taken,
    Unwanted,
)

MOST_CALLERS = 1000
MOST_ENDS = 2000
_LONGEST_SILENCE_S = 600.0  # A caller speaks every half minute, so this is the longest outage that it can wait out.


@dataclass(eq=False)
class Visit:
    line: Line
    ends: Ends = field(default_factory=Ends)
    forget_at: float = 0.0
    has_gone: bool = False  # Web says so, though it may yet dial again.


class Lobby:
    def __init__(self, attempt: int, shells: Shells, transmit: Callable[[Stream], None]) -> None:
        self._attempt, self._shells, self._transmit = attempt, shells, transmit
        self._visits: dict[tuple[str, int], Visit] = {}
        self._has_ended = False
        self._active_at = time.monotonic()

    def awaited(self) -> dict[int, int]:
        return {key: events for visit in self._visits.values() for key, events in visit.ends.awaited().items()}

    @property
    def deadline(self) -> float | None:
        return min((each.line.repeat_at or each.forget_at for each in self._visits.values()), default=None)

    @property
    def is_settled(self) -> bool:
        """Whether the callers who are still there have had all that was sent to them."""
        return not any(visit.line.unconfirmed_bytes and not visit.has_gone for visit in self._visits.values())

    def serve(self, ready: dict[int, int]) -> None:
        for visit in self._visits.values():
            if visit.ends and visit.ends.serve(ready):
                self._active_at = time.monotonic()

    def flush(self) -> None:
        now = time.monotonic()
        for key, visit in list(self._visits.items()):
            if now >= visit.forget_at:
                self._forget(self._visits.pop(key))
            else:
                visit.line.flush(now)

    def _forget(self, visit: Visit) -> None:
        self._shells.hang_up(visit.ends)
        visit.ends.close()

    def receive(self, stream: Stream) -> None:
        if stream.attempt != self._attempt:
            return
        if stream.gone_for_s is not None:
            for visit in [visit for (caller, _), visit in self._visits.items() if caller == stream.caller]:
                visit.forget_at, visit.has_gone = time.monotonic() + stream.gone_for_s, True
        elif found := self._visits.get((stream.caller, stream.line)) or self._admit(stream):
            found.forget_at, found.has_gone = time.monotonic() + _LONGEST_SILENCE_S, False
            if message := found.line.receive(stream.packet):
                self._hear(found, message)

    def _admit(self, stream: Stream) -> Visit | None:
        reply = functools.partial(Stream, stream.claim, stream.attempt, stream.caller, stream.line)
        if is_from_mid_line(stream.packet):
            self._transmit(reply(refusal="It was out of touch for too long, so the node hung up."))
            return None
        if len(self._visits) >= MOST_CALLERS:
            self._transmit(reply(refusal=f"A task takes at most {MOST_CALLERS:,} callers at once."))
            return None
        visit = self._visits[stream.caller, stream.line] = Visit(Line(lambda packet: self._transmit(reply(packet))))
        visit.line.send(Hello())
        return visit

    def _hear(self, visit: Visit, message: Message) -> None:
        match message:
            case OpenShell(call=call) | OpenPort(call=call) if refusal := self._why_not_to_open():
                visit.line.send(Closed(call, reason=refusal))
            case OpenShell():
                self._open_shell(visit, message)
            case OpenPort():
                ports.connect(visit.line, visit.ends, message)
            case Data() | Taken() | Unwanted():
                visit.ends.receive(message)
                self._active_at = time.monotonic()
            case Resize() | Signal():
                self._shells.steer(visit.ends, message)
            case Closed(call=call):
                self._shells.hang_up(visit.ends, call)
                visit.ends.close(call)

    def _why_not_to_open(self) -> str:
        if self._has_ended:
            return "The task is ending."
        if sum(len(visit.ends) for visit in self._visits.values()) >= MOST_ENDS:
            return f"A task may have at most {MOST_ENDS // 2:,} shells and forwarded connections open."
        return ""

    def _open_shell(self, visit: Visit, wanted: OpenShell) -> None:
        if wanted.command:
            self._shells.open(visit.line, visit.ends, wanted)
        else:
            visit.line.send(Closed(wanted.call, reason="The task's own command has been started already."))

    def _tell_all(self, text: str) -> None:
        for line in self._shells.lines:
            line.send(Notice(text))

    def child_exited(self, pid: int, exit_code: int) -> None:
        self._shells.exited(pid, exit_code, "The task has ended." if self._has_ended else "")

    def hang_up(self) -> None:
        """The task is ending, and an interactive shell would sit out its SIGTERM."""
        if not self._has_ended:
            self._has_ended = True
            self._shells.hang_up_all()

    def reopen(self) -> None:
        """Its command had only exited to checkpoint, and is running again."""
        self._has_ended = False

    def conclude(self, ended: Ended) -> Ended:
        """Says its last to each caller. Returns how the attempt is to be recorded."""
        self._has_ended = True
        self._shells.conclude(ended)
        return ended

    def close(self) -> None:
        for visit in self._visits.values():
            visit.ends.close()
