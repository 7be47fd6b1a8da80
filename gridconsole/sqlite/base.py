"""Django's SQLite backend, with a connection pool like the one that it has for PostgreSQL.

Under ASGI each request runs in a new thread, and so would open the database, read its schema and prepare its statements
afresh. That was a tenth of the time from submitting a job to its start.
"""

import os
import sqlite3
from collections import defaultdict
from typing import Any

from django.db.backends.sqlite3 import base

_MOST_IDLE = 8
# By process too, since a connection must never cross a fork.
_idle: defaultdict[tuple[int, str], list[sqlite3.Connection]] = defaultdict(list)


class DatabaseWrapper(base.DatabaseWrapper):
    def _spares(self) -> list[sqlite3.Connection]:
        return _idle[os.getpid(), str(self.settings_dict["NAME"])]

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            return self._spares().pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def _close(self) -> None:
        spares = self._spares()
        if self.connection.in_transaction or self.errors_occurred or len(spares) >= _MOST_IDLE:
            self.connection.close()
        else:
            spares.append(self.connection)
