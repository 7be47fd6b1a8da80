"""An executor's job, and the thread that keeps in touch with its workers."""

import asyncio
import contextlib
import io
import itertools
import logging
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from gridconsole.client.api import Client
from gridconsole.client.errors import GridError
from gridconsole.client.executor.errors import BrokenGrid
from gridconsole.client.executor.packing import Packed, Packer
from gridconsole.client.streams.dialling import Dialler
from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.client.streams.master import Master
from gridconsole.stream_protocol import Roster

_LEAVE_WITHIN_S = 10.0
_CANCEL_WITHIN_S = 3.0
_PURGE_EVERY_S = 0.05
_EXPLAIN_AFTER_S = 5.0
_SHARED_PER_REQUEST = 100
_ADVICE = "Give GridExecutor(python=...) an interpreter of this version that the job's account can run on the nodes."
_OF_THE_INTERPRETER = ("Cannot start '", "only to the same version")
log = logging.getLogger("gridconsole.client")


class Consumer(Protocol):
    def fail(self, why: str) -> None: ...


class _Abandoned(Exception):
    """The console took this process for dead, as it does one that is suspended or keeps the GIL for long."""


class _Master(Master):
    """It also takes what other threads leave for it."""

    def __init__(self, job_id: int, crew: "Crew", **options: Any) -> None:
        super().__init__(job_id, **options)
        self._crew = crew
        self._purged_at = 0.0
        self._explained = ""
        self.is_done, self.has_no_workers = asyncio.Event(), asyncio.Event()

    def on_roster(self, roster: Roster) -> None:
        super().on_roster(roster)
        if roster.why and not self._explained:
            asyncio.get_running_loop().call_later(_EXPLAIN_AFTER_S, self._explain, roster.why)
        self._explained = roster.why

    def _explain(self, why: str) -> None:
        if self._explained and self.unsettled:
            log.warning("Job %s has no worker yet. %s", self.job_id, self._explained or why)

    def attend(self, now: float) -> float:
        crew = self._crew
        crew.is_woken, is_finishing = False, crew.is_finishing
        if crew.is_interrupted:
            raise GridError(f"The executor was interrupted, so job {self.job_id} is cancelled.")
        if self.roster and self.roster.is_abandoned and not self.is_closing:
            raise _Abandoned
        while crew.inbox:
            self.add(crew.inbox.popleft())
        if crew.has_cancelled and now >= self._purged_at + _PURGE_EVERY_S:
            crew.has_cancelled, self._purged_at = False, now
            self.purge()
        due_at = super().attend(now)
        if is_finishing and not self.unsettled and not self.is_closing:
            self.is_closing = True
            self.is_done.set()
            due_at = now
        if self.is_closing and self.roster and self.roster.is_finished:
            self.has_no_workers.set()
        return min(due_at, self._purged_at + _PURGE_EVERY_S) if crew.has_cancelled else due_at


class Crew:
    """Any thread may use it."""

    def __init__(
        self, client: Client | None, describe_job: Callable[[Client], dict[str, Any]], reruns: int, duplicates: bool
    ) -> None:
        self._client, self._owns_client = client or Client(), client is None
        self._describe_job, self._options = describe_job, {"reruns": reruns, "duplicates": duplicates}
        self._lock = threading.RLock()
        self._ids = itertools.count()
        self._attached: set[str] = set()
        self._consumers = weakref.WeakSet[Consumer]()
        self._thread: threading.Thread | None = None
        self._nudge: Callable[[], object] = lambda: None
        self.packer = Packer(lambda data: self._client.upload(io.BytesIO(data), name="shared input"))
        self.inbox: deque[Call] = deque()
        self.job_id: int | None = None
        self.broken = ""
        self.is_woken = self.has_cancelled = self.is_finishing = self.is_interrupted = False

    def start(self) -> int:
        """Submits the job, unless that has been done."""
        with self._lock:
            if self.broken:
                raise BrokenGrid(self.broken)
            if self.job_id is None:
                self.job_id = self._submit()
                self._thread = threading.Thread(target=self._run, name="GridExecutor", daemon=True)
                self._thread.start()
            return self.job_id

    def _submit(self) -> int:
        job = self._client.submit(**self._describe_job(self._client))
        for warning in job.warnings:
            log.warning("Job %s: %s", job.id, warning)
        return job.id

    def _submit_anew(self) -> int:
        with self._lock:
            before, self.job_id = self.job_id, self._submit()
            log.warning("Job %s was cancelled while its caller was out of touch. Job %s goes on.", before, self.job_id)
            self._attach(self._attached)
            return self.job_id

    def serve(self, consumer: Consumer) -> None:
        """It is told if the executor breaks."""
        with self._lock:
            self._consumers.add(consumer)
            if self.broken:
                consumer.fail(self.broken)

    def make_call(self, lane: Lane, head: Packed, rest: Packed) -> Call:
        shared = tuple(dict.fromkeys(head.shared + rest.shared)) if head.shared or rest.shared else ()
        if not self._attached.issuperset(shared):
            self._attach(set(shared) - self._attached)
        return Call(next(self._ids), lane, head.data, rest.data, shared)

    def _attach(self, digests: Iterable[str]) -> None:
        ordered = sorted(digests)
        with self._lock:
            for first in range(0, len(ordered), _SHARED_PER_REQUEST):
                self._client.share(self.start(), ordered[first : first + _SHARED_PER_REQUEST])
            self._attached.update(ordered)

    def send(self, call: Call) -> None:
        self.inbox.append(call)
        self.wake()

    def drop_cancelled(self) -> None:
        self.has_cancelled = True
        self.wake()

    def wake(self) -> None:
        if not self.is_woken:
            self.is_woken = True
            with contextlib.suppress(RuntimeError):  # Its loop has ended.
                self._nudge()

    def interrupt(self) -> None:
        """Gives up every call, and cancels the job."""
        self.is_interrupted = True
        self.wake()
        if self._thread:
            self._thread.join(_CANCEL_WITHIN_S)

    def finish(self) -> None:
        """Returns once every call has been settled and the workers have left."""
        self.is_finishing = True
        self.wake()
        with self._lock:
            thread = self._thread
        if thread:
            thread.join()
        if self._owns_client:
            self._client.close()

    def _run(self) -> None:
        try:
            if asyncio.run(self._lead(self.start())):
                return
        except GridError as error:
            is_of_interpreter = any(each in str(error).partition("\n")[0] for each in _OF_THE_INTERPRETER)
            self._break(f"{error} {_ADVICE}" if is_of_interpreter else str(error))
        except BaseException as error:
            self._break(f"The executor's own thread failed: {error!r}")
            raise
        with contextlib.suppress(GridError):  # It has ended already, or its tether will see to it.
            self._client.cancel(self.job_id or 0)

    async def _lead(self, job_id: int) -> bool:
        """Returns whether the job has finished."""
        loop, master = asyncio.get_running_loop(), _Master(job_id, self, **self._options)
        self._nudge = lambda: loop.call_soon_threadsafe(master.news.set)

        async def see_out() -> bool:
            await master.is_done.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(master.has_no_workers.wait(), _LEAVE_WITHIN_S)
            return master.has_no_workers.is_set()

        while True:
            try:
                return await Dialler(self._client.login, master, log.warning).during(see_out())
            except _Abandoned:
                master.move_to(self._submit_anew())

    def _break(self, why: str) -> None:
        with self._lock:
            self.broken, consumers = why, list(self._consumers)
        for consumer in consumers:
            consumer.fail(why)
