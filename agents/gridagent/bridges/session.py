"""A bridge's conversation with the console, from one `Hello` to the next."""

import http.client
import logging
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import IO, Any, TypeVar

import msgspec

from gridagent.bridges.programs import Failed
from gridagent.config import Refused
from gridagent.console import Console, Unreachable, detail_of
from gridconsole import bridge_protocol as wire
from gridconsole.bridge_protocol import JobNews, Report, Welcome
from gridconsole.protocol import BRIDGE_PATH

T = TypeVar("T")
_RETRY_S = 2.0
_BYTES_PER_REPORT = 512 * 1024
_TASKS_PER_REPORT = 600  # Each report is one transaction, which must not keep controllers waiting.
_NEVER_TAKEN = (HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
_MOST = {"jobs": wire.MAX_JOBS_PER_REPORT, "nodes": 100}
log = logging.getLogger(__name__)


class Over(Exception):
    """The console has lost track of this session, or the bridge is stopping."""


class Session:
    def __init__(self, console: Console, hello: wire.Hello, over: threading.Event) -> None:
        self._console, self.over = console, over
        self._turn = threading.Lock()
        self._number = 0
        self._is_cut_off = False
        self.welcome = self.call("hello", hello, Welcome)
        self.id = self.welcome.session

    def call(self, route: str, message: object, answer: type[T]) -> T:
        """Tries until the console answers."""
        body = msgspec.msgpack.encode(message)
        while not self.over.is_set():
            try:
                content = self._post(route, body)
            except (Unreachable, OSError, http.client.HTTPException) as error:
                if not self._is_cut_off:
                    log.warning("No link to %s (%s); still trying.", self._console.url, error)
                self._is_cut_off = True
                self.over.wait(_RETRY_S)
            else:
                if self._is_cut_off:
                    log.info("The link to %s is back.", self._console.url)
                self._is_cut_off = False
                return msgspec.msgpack.decode(content, type=answer)
        raise Over

    def _post(self, route: str, body: bytes) -> bytes:
        headers = {"Content-Type": "application/msgpack"}
        with self._console.open("POST", f"{BRIDGE_PATH}/{route}", body, headers) as response:
            if response.status == HTTPStatus.OK:
                return response.read()
            if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.UPGRADE_REQUIRED):
                raise Refused(detail_of(response))
            if response.status == HTTPStatus.CONFLICT:
                raise Over(detail_of(response))
            if route == "report" and response.status in _NEVER_TAKEN:
                raise Failed(f"The console refused a report: {detail_of(response)}")
            raise Unreachable(detail_of(response))

    def report(self, source: str, **parts: Any) -> None:
        with self._turn:
            self.call("report", Report(self.id, self._number + 1, source, **parts), type(None))
            self._number += 1

    def report_all(self, source: str, part: str, items: Sequence[Any]) -> int:
        """In as many reports as it takes. Returns how many items were left out, for being beyond the limits."""
        kind, left_out = Report.__annotations__[part], 0
        batch: list[Any] = []
        size = weight = 0
        for item in _in_pieces(items) if part == "jobs" else items:
            try:
                encoded = msgspec.msgpack.encode([item])
                msgspec.msgpack.decode(encoded, type=kind)
            except (msgspec.MsgspecError, UnicodeError, OverflowError) as error:
                log.warning("Left out one of the %s of %s: %s", part, source, error)
                left_out += 1
                continue
            batch.append(item)
            size, weight = size + len(encoded), weight + (len(item.tasks) if part == "jobs" else 0)
            is_full = len(batch) == _MOST.get(part, wire.MAX_ITEMS_PER_REPORT)
            if is_full or size >= _BYTES_PER_REPORT or weight >= _TASKS_PER_REPORT:
                left_out += self._report_batch(source, part, batch)
                batch, size, weight = [], 0, 0
        return left_out + (self._report_batch(source, part, batch) if batch else 0)

    def _report_batch(self, source: str, part: str, batch: list[Any]) -> int:
        """One that the console refuses is sent again in halves, so that it loses only the item at fault."""
        try:
            self.report(source, **{part: batch})
        except Failed as error:
            if half := len(batch) // 2:
                return self._report_batch(source, part, batch[:half]) + self._report_batch(source, part, batch[half:])
            log.warning("Left out one of the %s of %s: %s", part, source, error)
            return 1
        return 0

    def fetch(self, digest: str, file: IO[bytes]) -> None:
        try:
            with self._console.open("GET", f"{BRIDGE_PATH}/blobs/{digest}") as response:
                if response.status != HTTPStatus.OK:
                    raise Failed(f"An input could not be fetched: {detail_of(response)}")
                shutil.copyfileobj(response, file)
                if response.length:
                    raise Failed("An input arrived cut short.")
        except (Unreachable, OSError, http.client.HTTPException) as error:
            raise Failed(f"An input could not be fetched: {error}") from None


def _in_pieces(jobs: Iterable[JobNews]) -> Iterator[JobNews]:
    """Unfinished tasks go first, so that a job never seems to be over between two pieces."""
    for job in jobs:
        tasks = sorted(job.tasks, key=lambda each: each.state in wire.ENDED)
        for first in range(0, len(tasks) or 1, _TASKS_PER_REPORT):
            yield JobNews(job.key, job.facts, tuple(tasks[first : first + _TASKS_PER_REPORT]))
