"""Asking each source in a thread of its own, so that one which is slow or down holds up no other."""

import logging
import threading
import time
from collections.abc import Callable

import msgspec

from gridagent.bridges.adapter import Adapter, History, NoHistory, clean
from gridagent.bridges.programs import Failed
from gridagent.bridges.session import Over, Session
from gridagent.bridges.tracking import Tracker, records_of
from gridagent.config import BridgeConfig, Refused
from gridconsole.bridge_protocol import NODES, Cursor, Diagnosis, NodeFacts, Settings, Standing
from gridconsole.formats.accounting.records import Record

_LEAST_REST_S = 0.5
_HISTORY_EVERY_POLLS = 3
_OVERLAP_S = 120  # A scheduler may take a while to record an end.
_BACKLOG_S = 900  # And after an outage, much longer.
_DAY_S = 86_400
_SHOWN_FROM_S = 3600  # Of the jobs that ended before the bridge first came, older ones go only into the ledger.
log = logging.getLogger(__name__)


class Poller:
    def __init__(self, session: Session, adapter: Adapter, source: str, config: BridgeConfig) -> None:
        self._session, self._adapter, self._source, self._config = session, adapter, source, config
        self._wanted = threading.Event()
        self._progress = threading.Condition()
        self._covered = 0.0  # When the last poll that has been reported began.
        self._problem = ""
        self._cursor: Cursor | None = None
        self._history_problem = ""

    def run(self) -> None:
        while not self._session.over.is_set():
            self._wanted.clear()
            began = time.monotonic()
            problem = self._attempt()
            took_s = time.monotonic() - began
            rest_s = max(self._config.poll_every, took_s)  # A scheduler that is struggling is asked less often.
            title = clean(self._adapter.title(self._source))
            if problem and problem != self._problem:
                log.warning("%s: %s", title, problem)
            self._problem, age_s = problem, None if problem else took_s
            standing = Standing(title, age_s, took_s, rest_s, problem, self._cursor, self._history_problem)
            self._session.report(self._source, standing=standing)
            with self._progress:
                self._covered = began
                self._progress.notify_all()
            least_s = min(rest_s, max(_LEAST_REST_S, took_s))
            self._session.over.wait(least_s)
            self._wanted.wait(rest_s - least_s)

    def _attempt(self) -> str:
        try:
            return clean(self._poll(), 1000)
        except Failed as error:
            return clean(str(error), 1000)
        except (Over, Refused):
            raise
        except Exception as error:  # One source's surprise must not end the bridge.
            log.exception("A poll of %s failed.", self._source)
            return clean(f"The bridge could not make sense of the answer ({error!r}). Its log says more.", 1000)

    def _poll(self) -> str:
        """Reports what has changed. Returns why that was only a part, if it was."""
        raise NotImplementedError

    def refresh(self, patience_s: float) -> None:
        """Polls soon, and waits a little for that to reach the console."""
        asked_at = time.monotonic()
        self._wanted.set()
        with self._progress:
            self._progress.wait_for(lambda: self._covered >= asked_at, patience_s)


class NodePoller(Poller):
    def __init__(
        self, session: Session, adapter: Adapter, config: BridgeConfig, on_queue: Callable[[str], object]
    ) -> None:
        super().__init__(session, adapter, NODES, config)
        self._on_queue = on_queue
        self._sent: dict[str, NodeFacts | None] = dict.fromkeys(session.welcome.nodes)
        self._settings: Settings | None = None

    def _poll(self) -> str:
        found = self._adapter.machines()
        changed = [node for node in found.nodes if self._sent.get(node.name) != node]
        left_out = self._session.report_all(NODES, "nodes", changed)
        listed = {node.name: node for node in found.nodes}
        unlisted = [] if found.problem else [name for name in self._sent if name not in listed]
        self._session.report_all(NODES, "unlisted_nodes", unlisted)
        self._sent = {**self._sent, **listed} if found.problem else dict(listed)
        if found.settings and found.settings != self._settings:
            msgspec.msgpack.decode(msgspec.msgpack.encode(found.settings), type=Settings)
            self._session.report(NODES, settings=found.settings)
            self._settings = found.settings
        for source in found.queues:
            self._on_queue(source)
        return found.problem or (f"{left_out:,} nodes are beyond what the console takes." if left_out else "")


class QueuePoller(Poller):
    def __init__(self, session: Session, adapter: Adapter, source: str, config: BridgeConfig) -> None:
        super().__init__(session, adapter, source, config)
        self._tracker = Tracker(session.welcome.unfinished.get(source, {}))
        self._cursor = session.welcome.history.get(source)
        self._diagnoses: dict[str, Diagnosis | None] = dict.fromkeys(session.welcome.diagnoses.get(source, ()))
        self._expected: list[Callable[[], None]] = []  # From other threads, for the tracker before the next poll.
        self._recent = History()
        self._recorded: set[bytes] = set()
        self._keeps_history = True
        self._history_at = self._history_failed_at = 0.0

    def expect(self, key: str, indices: str) -> None:
        self._expected.append(lambda: self._tracker.expect(key, indices))

    def expect_cancelled(self, key: str, indices: str) -> None:
        self._expected.append(lambda: self._tracker.expect_cancelled(key, indices))

    def _poll(self) -> str:
        session, source, tracker = self._session, self._source, self._tracker
        while self._expected:
            self._expected.pop(0)()
        try:
            listing = self._adapter.listing(source)
        except Exception:
            tracker.distrust()
            raise
        # In this order: whatever had left the queue by then is in history now.
        is_due = time.time() - self._history_at >= _HISTORY_EVERY_POLLS * self._config.poll_every
        if not listing.problem and (is_due or tracker.has_departures(listing.jobs)):
            self._read_history()
        news = tracker.changes(listing.jobs, {} if listing.problem else self._recent.jobs)
        news += [] if listing.problem else tracker.cancellations()
        if listing.problem or (self._keeps_history and (self._history_problem or self._is_behind)):
            tracker.distrust()
        else:
            grace_s = (12 if self._keeps_history else 3) * self._config.poll_every
            news += tracker.write_off(time.monotonic(), grace_s, records_every_start=self._recent.has_every_start)
        diagnoses = [(key, each) for key, each in listing.diagnoses.items() if self._diagnoses.get(key) != each]
        session.report_all(source, "diagnoses", diagnoses)
        if not self._keeps_history:
            session.report_all(source, "records", list(records_of(news)))
        left_out = session.report_all(source, "jobs", news)
        spent = [] if listing.problem else [key for key in self._diagnoses if key not in listing.diagnoses]
        session.report_all(source, "diagnoses", [(key, None) for key in spent])
        self._diagnoses = {**(self._diagnoses if listing.problem else {}), **listing.diagnoses}
        return listing.problem or (f"{left_out:,} jobs are beyond what the console takes." if left_out else "")

    @property
    def _is_behind(self) -> bool:
        return self._cursor is not None and self._cursor.until < self._history_at - _DAY_S / 2

    def _read_history(self) -> None:
        now = self._history_at = time.time()
        cursor = self._cursor or Cursor(now - _SHOWN_FROM_S, now - _SHOWN_FROM_S)
        overlap_s = _BACKLOG_S if now - self._history_failed_at < _BACKLOG_S else _OVERLAP_S
        until = min(now, cursor.until + _DAY_S)
        try:
            recent = self._adapter.history(self._source, cursor.until - overlap_s, until + _OVERLAP_S)
            self._record(recent.records)
            self._recent, self._cursor = recent, Cursor(cursor.since, until)
            self._keeps_history, self._history_problem = True, ""
            self._look_further_back(now)
        except NoHistory as error:
            self._keeps_history, self._history_problem = False, clean(str(error), 1000)
        except Failed as error:
            self._keeps_history, self._history_problem = True, clean(f"History cannot be read: {error}", 1000)
            self._history_failed_at = now

    def _record(self, records: list[Record]) -> None:
        encoded = {msgspec.msgpack.encode(each): each for each in records}
        self._session.report_all(self._source, "records", [encoded[key] for key in encoded.keys() - self._recorded])
        self._recorded = set(encoded)

    def _look_further_back(self, now: float) -> None:
        """A day at a time, and not before the queue has first been shown."""
        assert self._cursor
        if not self._covered or self._cursor.since <= now - self._config.history_days * _DAY_S:
            return
        since = self._cursor.since - _DAY_S
        try:
            earlier = self._adapter.history(self._source, since, self._cursor.since)
        except Failed as error:
            log.warning("Earlier history of %s cannot be read: %s", self._source, error)
            return
        self._session.report_all(self._source, "records", earlier.records)
        self._cursor = Cursor(since, self._cursor.until)
