"""A bridge's threads. If the console loses track of a session, they all end, and a new session begins."""

import functools
import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gridagent import __version__
from gridagent.bridges import output
from gridagent.bridges.adapter import Adapter
from gridagent.bridges.htcondor.adapter import HTCondor
from gridagent.bridges.orders import READ_ONLY, Executor
from gridagent.bridges.polling import NodePoller, Poller, QueuePoller
from gridagent.bridges.session import Over, Session
from gridagent.bridges.slurm.adapter import Slurm
from gridagent.config import BridgeConfig
from gridagent.console import Console
from gridagent.durable import remembered
from gridagent.runner.identity import own_identity
from gridconsole.bridge_protocol import NODES, Asking, Hello, Piece, Read

_CHECK_EVERY_POLLS = 30
_READERS = 4
_BETWEEN_SESSIONS_S = 2.0
_WAKE_EVERY_S = 0.5
log = logging.getLogger(__name__)


def adapter_for(scheduler: str, timeout_s: float) -> Adapter:
    return Slurm(timeout_s) if scheduler == "slurm" else HTCondor(timeout_s)


class Bridge:
    def __init__(self, config: BridgeConfig, console: Console, adapter: Adapter) -> None:
        self._config, self._console, self._adapter = config, console, adapter
        self._journal = config.state_dir / "submissions"
        self._journal.mkdir(exist_ok=True)
        incarnation = remembered(self._journal / "id", secrets.token_hex(8))
        self._hello = Hello(incarnation, config.allow_control, own_identity().name, __version__)
        self._ordering = threading.Lock()  # The last session may still be in the middle of an order.

    def run(self) -> None:
        while True:
            session = Session(self._console, self._hello, threading.Event())
            log.info("Connected to %s.", self._console.url)
            _Threads(self._config, self._adapter, session).run(self._carry_out_orders)
            time.sleep(_BETWEEN_SESSIONS_S)

    def _carry_out_orders(self, session: Session, poller_of: Callable[[str], Poller]) -> None:
        with self._ordering:
            Executor(session, self._adapter, poller_of, self._journal, self._config).run()


class _Threads:
    def __init__(self, config: BridgeConfig, adapter: Adapter, session: Session) -> None:
        self._config, self._adapter, self._session = config, adapter, session
        self._pollers: dict[str, Poller] = {}
        self._adding = threading.Lock()
        self._fatal: BaseException | None = None

    def run(self, carry_out_orders: Callable[[Session, Callable[[str], Poller]], None]) -> None:
        for source in (NODES, *self._adapter.queues, *self._session.welcome.unfinished):
            self._poller_of(source)
        self._start(self._check)
        self._start(self._serve_reads)
        self._start(functools.partial(carry_out_orders, self._session, self._poller_of))
        # A thread that is starting a program may take a signal, whose handler then runs only once this one wakes.
        while not self._session.over.wait(_WAKE_EVERY_S):
            pass
        if self._fatal:
            raise self._fatal

    def _start(self, duty: Callable[[], None]) -> None:
        def watched() -> None:
            try:
                duty()
            except Over:
                pass
            except BaseException as error:
                self._fatal = error
            self._session.over.set()

        threading.Thread(target=watched, daemon=True).start()

    def _poller_of(self, source: str) -> Poller:
        with self._adding:
            if source not in self._pollers:
                self._pollers[source] = (
                    NodePoller(self._session, self._adapter, self._config, self._poller_of)
                    if source == NODES
                    else QueuePoller(self._session, self._adapter, source, self._config)
                )
                self._start(self._pollers[source].run)
            return self._pollers[source]

    def _check(self) -> None:
        earlier = None
        while not self._session.over.is_set():
            if (checks := self._adapter.check()) != earlier:
                for each in checks:
                    if not each.passed and each not in (earlier or ()):
                        log.warning("%s: %s", each.name, each.text)
                self._session.report(NODES, checks=checks)
            earlier = checks
            self._session.over.wait(_CHECK_EVERY_POLLS * self._config.poll_every)

    def _serve_reads(self) -> None:
        """It is also the heartbeat, since it never waits for the scheduler."""
        with ThreadPoolExecutor(_READERS) as readers:
            while True:
                for wanted in self._session.call("reads", Asking(self._session.id), list[Read]):
                    readers.submit(self._read, wanted)

    def _read(self, wanted: Read) -> None:
        is_allowed = self._config.allow_control
        piece = output.read(self._adapter, wanted) if is_allowed else Piece(wanted.ticket, problem=READ_ONLY)
        self._session.call("piece", piece, type(None))
