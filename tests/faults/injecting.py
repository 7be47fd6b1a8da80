"""The faults. Each holds while its `with` block runs."""

import contextlib
import errno
import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import psycopg
import redis

from tests.faults.load import uptime_s
from tests.faults.site import NODE_LOST_S, Node, Service, Site
from tests.rig import until

_LEADER = "SELECT holder, epoch FROM pools_lease WHERE expires_at > now()"
_LEADER_IS_BLOCKED = """SELECT 1 FROM pg_stat_activity JOIN pools_lease ON backend_xid = pools_lease.xmax
    WHERE wait_event_type = 'Lock'"""
_RUNNING_ON = """SELECT 1 FROM jobs_claim JOIN pools_node node ON node.id = node_id WHERE node.name = %s"""
Fault = Callable[[], AbstractContextManager[object]]


class Harm(NamedTuple):
    """A time in which a node's tasks may rightly be lost."""

    node: str
    since: float
    until: float


@contextmanager
def _full(disk: Path) -> Iterator[None]:
    """What others free meanwhile is theirs to use, as on a real disk."""
    ballast = disk / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            for size in (1024**2, 1):
                try:
                    while file.write(bytes(size)):
                        pass
                except OSError as error:
                    assert error.errno == errno.ENOSPC
        yield
    finally:
        ballast.unlink()


class Faults:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance = site, chance
        self.harms: list[Harm] = []
        self.takeovers_s: list[float] = []
        # Any of these may be injected while another fault holds.
        self.sudden: dict[str, Fault] = {
            "web killed": lambda: chance.choice(site.webs).down(),
            "every web killed": lambda: self._all_down(site.webs),
            "every control killed": lambda: self._all_down(site.controls),
            "worker killed": lambda: chance.choice(site.workers).down(),
            "agent killed": lambda: chance.choice(site.nodes).agent.down(),
            "Redis killed": site.redis.down,
            "Redis flushed": self._flushed,
        }
        self.lasting: dict[str, Fault] = {
            "PostgreSQL restarted": lambda: site.postgres.down(chance.choice([signal.SIGINT, signal.SIGQUIT])),
            "node cut off": lambda: chance.choice(site.nodes).network.severed(silently=chance.random() < 0.5),
            "node's disk full": self._node_disk_full,
            "server's disk full": lambda: _full(site.disk),
            "node's clock an hour wrong": self._clock_wrong,
        }
        # These wait for the console to act, and so come alone.
        self.awaited: dict[str, Fault] = {
            "controller killed": lambda: self._replaced(Service.down),
            "controller frozen": lambda: self._replaced(self._frozen),
            "controller frozen in a transaction": lambda: self._replaced(self._frozen_in_a_transaction),
            "node cut off until lost": self._cut_off_until_lost,
            "nginx down for longer than a node may be silent": self._proxy_down,
        }

    @contextmanager
    def _all_down(self, services: list[Service]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for service in services:
                stack.enter_context(service.down())
            yield

    @contextmanager
    def _flushed(self) -> Iterator[None]:
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self._site.redis_url) as client:
            client.flushall()
        yield

    @contextmanager
    def _harming(self) -> Iterator[Node]:
        node, since = self._chance.choice(self._site.nodes), uptime_s()
        yield node
        self.harms.append(Harm(node.name, since, uptime_s()))

    @contextmanager
    def _node_disk_full(self) -> Iterator[None]:
        with self._harming() as node, _full(node.disk):
            yield

    @contextmanager
    def _clock_wrong(self) -> Iterator[None]:
        """It stays so until that node's is next set."""
        clock = self._chance.choice(self._site.nodes).clock
        draft = clock.with_suffix(".new")
        draft.write_text(self._chance.choice([each for each in ("-1h", "+1h") if each != clock.read_text()]))
        draft.replace(clock)
        yield

    @contextmanager
    def _cut_off_until_lost(self) -> Iterator[None]:
        """Its tasks linger, so that they are still running when it comes back and is given others."""
        with self._harming() as node:
            (linger := self._site.book / f"{node.name}-linger").touch()
            until(lambda: self._site.ask(_RUNNING_ON, node.name))
            with node.network.severed(silently=self._chance.random() < 0.5):
                until(lambda: self._site.ask(_RUNNING_ON, node.name) == [], 120)
                yield
            until(lambda: self._site.ask(_RUNNING_ON, node.name))
            time.sleep(self._chance.uniform(0.5, 2))
            linger.unlink()

    @contextmanager
    def _proxy_down(self) -> Iterator[None]:
        with self._site.nginx.down():
            time.sleep(NODE_LOST_S + 3)
            yield

    def _leader(self) -> tuple[Service, int] | None:
        for holder, epoch in self._site.ask(_LEADER) or ():
            for service in self._site.controls:
                if f":{service.process.pid}:" in holder:
                    return service, epoch
        return None

    @contextmanager
    def _replaced(self, disabled: Callable[[Service], AbstractContextManager[object]]) -> Iterator[None]:
        """The time counts only once there is a standby, which a control that is still starting is not."""
        until(lambda: all(map(self._is_connected, self._site.controls)))
        leader, _ = until(self._leader)
        with disabled(leader):
            began = time.monotonic()
            until(lambda: (found := self._leader()) and found[0] is not leader)
            self.takeovers_s.append(time.monotonic() - began)
            yield

    def _is_connected(self, control: Service) -> bool:
        query = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s AND query LIKE '%%pools_lease%%'"
        return bool(self._site.ask(query, control.log.stem))

    @contextmanager
    def _frozen(self, control: Service) -> Iterator[None]:
        os.kill(control.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(control.process.pid, signal.SIGCONT)

    @contextmanager
    def _frozen_in_a_transaction(self, control: Service) -> Iterator[None]:
        """A lock of ours stops it after it has renewed its lease, and is let go once it is frozen."""
        with contextlib.ExitStack() as stack:
            with psycopg.connect(self._site.database_url) as connection:
                connection.execute("LOCK pools_node IN SHARE MODE")
                until(lambda: self._site.ask(_LEADER_IS_BLOCKED))
                stack.enter_context(self._frozen(control))
            yield
