"""Django's SQLite backend, with a connection pool like the one that it has for PostgreSQL, and a line for writers.

Without the pool, each request would open the database, read its schema and prepare its statements afresh, which is a
tenth of the time from submitting a job to its start.
"""

import os
import sqlite3
import threading
import time
from collections import defaultdict
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

_MOST_IDLE = 8
# By process too, since a connection must never cross a fork.
_idle: defaultdict[tuple[int, str], list[sqlite3.Connection]] = defaultdict(list)
_lines: dict[tuple[int, str], threading.Lock] = {}
_PYTHONS_TIMEOUT_S = 5


class DatabaseWrapper(base.DatabaseWrapper):
    def _key(self) -> tuple[int, str]:
        return os.getpid(), str(self.settings_dict["NAME"])

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            return _idle[self._key()].pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def _close(self) -> None:
        spares = _idle[self._key()]
        if self.connection.in_transaction or self.errors_occurred or len(spares) >= _MOST_IDLE:
            self.connection.close()
        else:
            spares.append(self.connection)

    def _start_transaction_under_autocommit(self) -> None:
        """One thread of each process tries for the write lock every millisecond, and the others wait behind it.

        Left to SQLite, a writer sleeps for longer after each try, up to 100 ms, while newcomers pass it.
        """
        timeout_s = self.settings_dict["OPTIONS"].get("timeout", _PYTHONS_TIMEOUT_S)
        give_up_at, line = time.monotonic() + timeout_s, _lines.setdefault(self._key(), threading.Lock())
        if not line.acquire(timeout=timeout_s):
            raise OperationalError("database is locked")
        try:
            with self.wrap_database_errors:
                _begin(self.connection, give_up_at, timeout_s)
        finally:
            line.release()


def _begin(connection: sqlite3.Connection, give_up_at: float, usual_timeout_s: float) -> None:
    connection.execute("PRAGMA busy_timeout = 1")
    try:
        while not connection.in_transaction:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() >= give_up_at:
                    raise
    finally:
        connection.execute(f"PRAGMA busy_timeout = {round(1000 * usual_timeout_s)}")
