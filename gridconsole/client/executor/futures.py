"""The lane of `submit`. Futures are settled in a thread of their own, so that a slow callback cannot stall the link."""

import queue
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from gridconsole.client.executor.crew import Crew
from gridconsole.client.executor.errors import BrokenGrid
from gridconsole.client.executor.packing import unpack
from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.stream_protocol import Answer

MOST_HELD_BYTES = 256 * 1024**2  # Of calls that have no answer yet.
MOST_UNREAD_BYTES = 64 * 1024**2  # Of answers that their consumer has not had yet.
_BYTES_PER_FUTURE = 2048


def _size(call: Call) -> int:
    return len(call.head) + len(call.rest) + _BYTES_PER_FUTURE


class Futures(Lane):
    def __init__(self, crew: Crew) -> None:
        super().__init__()
        self._crew = crew
        self._changed = threading.Condition()
        self._futures: dict[int, Future[Any]] = {}
        self._held_bytes = self._unread_bytes = 0
        self._batch: list[tuple[Future[Any], Answer]] = []
        self._batches = queue.SimpleQueue[list[tuple[Future[Any], Answer]] | str | None]()
        self._settler = threading.Thread(target=self._settle_all, name="GridExecutor results", daemon=True)
        self._broken = ""
        crew.serve(self)

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._settler

    def wait_for_room(self) -> None:
        if self._held_bytes >= MOST_HELD_BYTES and not self.is_own_thread:
            with self._changed:
                self._changed.wait_for(lambda: self._held_bytes < MOST_HELD_BYTES or self._broken)

    def add(self, call: Call) -> Future[Any]:
        future: Future[Any] = Future()
        future.add_done_callback(self._on_done)
        with self._changed:
            if self._broken:
                raise BrokenGrid(self._broken)
            if self._settler.ident is None:
                self._settler.start()
            self._futures[call.id] = future
            self._held_bytes += _size(call)
        self._crew.send(call)
        return future

    def _on_done(self, future: Future[Any]) -> None:
        if future.cancelled():
            self._crew.drop_cancelled()

    def cancel_all(self) -> None:
        with self._changed:
            futures = list(self._futures.values())
        for future in futures:
            future.cancel()

    def close(self) -> None:
        """Returns once the last callback has."""
        self._batches.put(None)
        if self._settler.ident is not None:
            self._settler.join()

    def fail(self, why: str) -> None:
        self.flush()
        with self._changed:
            self._broken = why
            self._changed.notify_all()
        self._batches.put(why)

    # In the master's thread

    @property
    def open_count(self) -> int:
        return len(self.waiting) if self._unread_bytes < MOST_UNREAD_BYTES else 0

    def drops(self, call: Call) -> bool:
        return self._futures[call.id].cancelled() and not self.begins(call)

    def begins(self, call: Call) -> bool:
        if not (is_wanted := self._futures[call.id].set_running_or_notify_cancel()):
            self._release(call, 0)
        return is_wanted

    def _release(self, call: Call, answer_bytes: int) -> Future[Any]:
        with self._changed:
            was_full = self._held_bytes >= MOST_HELD_BYTES
            self._held_bytes -= _size(call)
            self._unread_bytes += answer_bytes
            if was_full:
                self._changed.notify_all()
            return self._futures.pop(call.id)

    def settle(self, call: Call, answer: Answer, task: int) -> None:
        self._batch.append((self._release(call, len(answer.data)), answer))

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        self._batches.put(batch)

    # In its own

    def _settle_all(self) -> None:
        while (batch := self._batches.get()) is not None:
            if isinstance(batch, str):
                self._fail_all(batch)
                continue
            size = sum(len(answer.data) for _, answer in batch)
            batch.reverse()
            while batch:
                _settle(*batch.pop())
            with self._changed:
                was_closed, self._unread_bytes = self._unread_bytes >= MOST_UNREAD_BYTES, self._unread_bytes - size
            if was_closed:
                self._crew.wake()

    def _fail_all(self, why: str) -> None:
        with self._changed:
            futures, self._futures = self._futures, {}
        for future in futures.values():
            with suppress(InvalidStateError):
                future.set_exception(BrokenGrid(why))
            if future.cancelled():
                future.set_running_or_notify_cancel()  # Or `wait` would never count it as done.


def _settle(future: Future[Any], answer: Answer) -> None:
    results, error = unpack(answer)
    if error is None:
        future.set_result(results[0])
    else:
        future.set_exception(error)
