"""Runs a controller for every pool inside the control worker: each leads while it holds the lease, else stands by."""

import contextlib
import logging
import os
import secrets
import socket
import threading
import time
from typing import Any

from celery import bootsteps
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection

from gridconsole.control.controller import TICK_S, Controller
from gridconsole.control.exchange import Exchange
from gridconsole.control.failures import Failures
from gridconsole.control.lease import Deposed, Tenure, end_frozen_transactions, free_leases_of_the_dead
from gridconsole.control.suspects import OUTAGES
from gridconsole.pools.models import Lease

_POLL_S = 0.5
log = logging.getLogger(__name__)


class Controllers(bootsteps.StartStopStep):
    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        self._holder = f"{socket.gethostname()[:100]}:{os.getpid()}:{secrets.token_hex(4)}:{settings.CONSOLE_ID}"
        self._stopping = threading.Event()
        self._leaders: dict[int, threading.Thread] = {}
        self._failures: dict[int, Failures] = {}
        self._standby = threading.Thread(target=self._stand_by, name="standby", daemon=True)

    def start(self, worker: Any) -> None:
        self._standby.start()

    def stop(self, worker: Any) -> None:
        self._stopping.set()
        for thread in (self._standby, *list(self._leaders.values())):
            if thread.is_alive():
                thread.join()

    terminate = stop

    def _stand_by(self) -> None:
        with contextlib.suppress(DatabaseError, InterfaceError):
            free_leases_of_the_dead(self._holder.partition(":")[0])
        while not self._stopping.is_set():
            try:
                self._take_free_pools()
            except (DatabaseError, InterfaceError) as error:
                log.warning("Cannot read the pools' leases: %s", error)
                connection.close()
            self._stopping.wait(_POLL_S)
        connection.close()

    def _take_free_pools(self) -> None:
        if count := end_frozen_transactions():
            log.warning("Ended %s frozen transaction(s), which held up a pool's controller.", count)
        self._leaders = {pool_id: thread for pool_id, thread in self._leaders.items() if thread.is_alive()}
        for pool_id in Lease.objects.exclude(pool__in=list(self._leaders)).values_list("pool_id", flat=True):
            if tenure := Tenure.acquire(pool_id, self._holder):
                thread = threading.Thread(target=self._lead, args=[tenure], name=f"pool {pool_id}", daemon=True)
                self._leaders[pool_id] = thread
                thread.start()

    def _lead(self, tenure: Tenure) -> None:
        failures = self._failures.setdefault(tenure.pool_id, Failures(tenure.pool_id))
        try:
            with contextlib.closing(Exchange(tenure.pool_id)) as exchange:
                self._run(Controller(tenure, time.time(), is_careful_until=failures.recent_until), exchange)
            tenure.release()
        except Deposed:
            log.info("No longer the controller of pool %s.", tenure.pool_id)
        except Exception as error:
            with contextlib.suppress(Deposed, *OUTAGES):
                failures.take(tenure, error, time.time())
        finally:
            connection.close()

    def _run(self, controller: Controller, exchange: Exchange) -> None:
        checked_at = 0.0
        while not (self._stopping.is_set() or controller.is_outdated):
            mail = exchange.receive(min(TICK_S, max(0.0, controller.next_step_at - time.time())))
            if deliveries := controller.step(time.time(), mail.envelopes, woken=mail.woken):
                exchange.send(deliveries)
            if time.monotonic() - checked_at >= TICK_S:
                checked_at = time.monotonic()
                if not exchange.can_hear_agents():
                    controller.could_not_listen(time.time())
