"""Writers wait their turn."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError
from django.db.utils import ConnectionHandler


@pytest.fixture
def path(tmp_path, django_db_blocker):
    with sqlite3.connect(tmp_path / "db") as first:
        first.executescript("PRAGMA journal_mode=WAL; CREATE TABLE counter AS SELECT 0 AS value")
    first.close()
    with django_db_blocker.unblock():
        yield tmp_path / "db"


def connect(path, timeout_s):
    options = {"transaction_mode": "IMMEDIATE", "timeout": timeout_s}
    return ConnectionHandler({"default": {"ENGINE": "gridconsole.sqlite", "NAME": path, "OPTIONS": options}})["default"]


def add_one(connection):
    connection.set_autocommit(False, force_begin_transaction_with_broken_autocommit=True)
    with connection.cursor() as cursor:
        (value,) = cursor.execute("SELECT value FROM counter").fetchone()
        cursor.execute("UPDATE counter SET value = %s", [value + 1])
    connection.commit()
    connection.set_autocommit(True)
    return value + 1


def test_no_writer_of_many_is_refused_or_overwritten(path):
    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(lambda _: add_one(connect(path, 600)), range(40))) == list(range(1, 41))


def test_a_writer_gives_up_in_the_end_and_leaves_the_line_open(path):
    other, connection = sqlite3.connect(path, isolation_level=None), connect(path, 0.05)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(OperationalError, match="database is locked"):
        add_one(connection)
    other.close()
    assert add_one(connection) == 1
    assert connection.cursor().execute("PRAGMA busy_timeout").fetchone() == (50,)  # For writes outside a transaction.
