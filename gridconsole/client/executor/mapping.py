"""The lane of one `map`. It reads its inputs, and lets their calls go, only so far ahead of its consumer."""

import contextlib
import itertools
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from typing import IO, Any, NamedTuple

from gridconsole.client.executor.crew import Crew
from gridconsole.client.executor.errors import BrokenGrid
from gridconsole.client.executor.futures import MOST_UNREAD_BYTES
from gridconsole.client.executor.packing import Packed, unpack
from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.stream_protocol import Answer

USUAL_AHEAD = 10_000
_MOST_HELD_BYTES = 64 * 1024**2
_SHUT_DOWN = "cannot schedule new futures after shutdown"


class _Spooled(NamedTuple):
    answer: Answer  # Without its data.
    offset: int
    size: int


class Mapping(Lane):
    def __init__(self, crew: Crew, head: Packed, arguments: Iterator[Any], chunksize: int, ahead: int) -> None:
        super().__init__()
        self._crew, self._head, self._ahead = crew, head, ahead
        self._chunks: Iterator[list[Any]] | None = iter(lambda: list(itertools.islice(arguments, chunksize)), [])
        self._changed, self._feeding = threading.Condition(), threading.Lock()
        self._order: deque[int | BaseException] = deque()  # Calls' ids, and what went wrong in making one.
        self._answers: dict[int, Answer | _Spooled | None] = {}  # None if it was cancelled.
        self._unsettled = self._held_bytes = self._unread_bytes = 0
        self._spool: IO[bytes] | None = None
        self._broken = ""
        self._is_cancelled = self._is_unread = self._runs_to_end = self.is_being_read = False
        crew.serve(self)

    # Making calls

    def top_up(self) -> None:
        """In the consumer's thread, as the standard library would have read the inputs there."""
        if self._chunks and self._feeding.acquire(blocking=False):
            try:
                while self._chunks and len(self._order) < self._ahead and self._held_bytes < _MOST_HELD_BYTES:
                    self._feed()
            finally:
                self._feeding.release()

    def _feed(self) -> None:
        try:
            if not (chunk := next(self._chunks or iter(()), None)):
                self._end_input(None)
                return
            call = self._crew.make_call(self, self._head, self._crew.packer.rest(chunk, {}))
        except Exception as error:
            self._end_input(error)
            return
        with self._changed:
            if not self._is_unread:
                self._order.append(call.id)
            self._unsettled, self._held_bytes = self._unsettled + 1, self._held_bytes + len(call.rest)
        self._crew.send(call)

    def _end_input(self, error: BaseException | None) -> None:
        with self._changed:
            self._order += [error] if error and self._chunks else []
            self._chunks = None
            self._changed.notify_all()

    def run_to_end(self, *, with_rest: bool = True) -> None:
        """Nothing may be reading, so answers wait on disk. It returns once the last call has been made."""
        self._runs_to_end = True
        self._crew.wake()
        with self._feeding:
            while self._chunks and with_rest:
                with self._changed:
                    self._changed.wait_for(self._has_room)
                self._feed()
            self._end_input(RuntimeError(_SHUT_DOWN))

    def _has_room(self) -> bool:
        return not self._chunks or (self._unsettled < self._ahead and self._held_bytes < _MOST_HELD_BYTES)

    def drop_results(self) -> None:
        """Its iterator is gone. If that was never begun, the calls are for their effects, and go on."""
        if not self.is_being_read:
            self._is_unread = True
            if self._chunks:
                with contextlib.suppress(RuntimeError):  # Python is exiting, and `shutdown` will see to it.
                    threading.Thread(target=self.run_to_end, name="GridExecutor map", daemon=True).start()
            self._crew.wake()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._end_input(CancelledError())
        self._crew.drop_cancelled()

    def fail(self, why: str) -> None:
        self._broken = why
        self._end_input(BrokenGrid(why))

    # Reading results

    def results(self, give_up_at: float | None) -> Generator[Any, None, None]:
        self.is_being_read = True
        try:
            while answer := self._next_answer(give_up_at):
                results, error = unpack(answer)
                del answer
                yield from results
                if error is not None:
                    raise error
        finally:
            self._is_unread = True
            self.cancel()
            with self._changed:
                self._answers.clear()
                if self._spool:
                    self._spool.close()

    def _is_next_known(self) -> bool:
        if not self._order:
            return not self._chunks or not self._feeding.locked()
        return not isinstance(self._order[0], int) or self._order[0] in self._answers or bool(self._broken)

    def _next_answer(self, give_up_at: float | None) -> Answer | None:
        self.top_up()
        with self._changed:
            patience_s = None if give_up_at is None else give_up_at - time.monotonic()
            if not self._changed.wait_for(self._is_next_known, patience_s):
                raise TimeoutError
            if not self._order:
                return None
            if isinstance(call_id := self._order.popleft(), BaseException):
                raise call_id
            if call_id not in self._answers:
                raise BrokenGrid(self._broken)
            if (answer := self._answers.pop(call_id)) is None:
                raise CancelledError
            if isinstance(answer, _Spooled):
                return self._read_back(answer)
            was_closed = self._unread_bytes >= MOST_UNREAD_BYTES
            self._unread_bytes -= len(answer.data)
        if was_closed:
            self._crew.wake()
        return answer

    def _read_back(self, spooled: _Spooled) -> Answer:
        assert self._spool
        self._spool.seek(spooled.offset)
        return Answer(spooled.answer.id, spooled.answer.kind, self._spool.read(spooled.size))

    # In the master's thread

    @property
    def open_count(self) -> int:
        if self._unread_bytes < MOST_UNREAD_BYTES or self._runs_to_end or self._is_unread or not self.waiting:
            return len(self.waiting)
        with self._changed:  # The consumer cannot catch up without the one that it is waiting for.
            return int(bool(self._order) and self._order[0] == self.waiting[0][0])

    def drops(self, call: Call) -> bool:
        if self._is_cancelled:
            self._keep(call, None)
            self.flush()
        return self._is_cancelled

    def begins(self, call: Call) -> bool:
        return not self.drops(call)

    def settle(self, call: Call, answer: Answer, task: int) -> None:
        self._keep(call, answer)

    def _keep(self, call: Call, answer: Answer | None) -> None:
        with self._changed:
            self._unsettled, self._held_bytes = self._unsettled - 1, self._held_bytes - len(call.rest)
            if self._is_unread:
                return
            if answer and self._runs_to_end and self._unread_bytes >= MOST_UNREAD_BYTES:
                spool = self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115  `results` closes it.
                without_data = Answer(answer.id, answer.kind, b"")
                self._answers[call.id] = _Spooled(without_data, spool.seek(0, 2), spool.write(answer.data))
            else:
                self._answers[call.id] = answer
                self._unread_bytes += len(answer.data) if answer else 0

    def flush(self) -> None:
        with self._changed:
            self._changed.notify_all()
