"""`gridconsole backup` and `restore`, on consoles that are stopped."""

import contextlib
import gzip
import io
import json
import os
import resource
import signal
import sqlite3
import stat

import msgspec
import pytest

from gridconsole.launcher.backups import archive
from gridconsole.launcher.backups.archive import Member, Part
from tests.backups.sites import (
    FIRST_BACKUP,
    MANAGE,
    await_reader,
    command,
    refusal,
    rewritten,
    row_counts,
    rows_in,
    site,
    stored_files,
    unpack,
)
from tests.e2e.test_up import outside_services  # noqa: F401
from tests.rig import until

# What a restore changes on purpose.
RENEWED = {"pools.lease": ("epoch", "holder", "expires_at"), "pools.node": ("epoch_offset", "incarnation")}
RENEWED |= {"bridges.bridge": ("session", "last_report", "next_id", "ids_stop")}


@pytest.fixture
def old():
    with site() as console:
        unpack("0.1.0", console)
        yield console


@pytest.fixture
def new():
    with site() as console:
        yield console


@pytest.fixture
def on_postgresql(outside_services):  # noqa: F811
    with site(outside_services) as console:
        yield console


def lasting_rows(backup):
    """PostgreSQL keeps neither the spacing of JSON nor the order of its keys."""

    def plain(value):
        with contextlib.suppress(ValueError):
            return json.loads(value) if isinstance(value, str) else value
        return value

    def lasting(model, row):
        kept = {name: plain(value) for name, value in row.items() if name not in RENEWED.get(model, ())}
        return json.dumps(kept, sort_keys=True, default=repr)

    return {
        model: sorted(lasting(model, row) for row in rows if row.get("action") != "restored")
        for model, rows in rows_in(backup).items()
    }


def is_untouched(console):
    return not (row_counts(console) or stored_files(console) or (console.data / "public-url").exists())


def test_every_row_and_file_goes_from_sqlite_to_postgresql_and_back(old, on_postgresql, new, tmp_path):
    command(old, "token", "admin")
    command(old, "backup", tmp_path / "backup")
    rows = lasting_rows(tmp_path / "backup")
    for console in (on_postgresql, new):
        command(console, "restore", tmp_path / "backup")
        command(console, "backup", tmp_path / "backup")
        assert lasting_rows(tmp_path / "backup") == rows
    in_tables = [count for table, count in row_counts(old).items() if not table.endswith(("_migrations", "_sequence"))]
    assert sum(map(len, rows.values())) == sum(in_tables)
    assert stored_files(new) == stored_files(old) != {}
    for name in ("secret-key", "gridconsole.toml", "public-url"):
        assert (new.data / name).read_bytes() == (old.data / name).read_bytes()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (tmp_path / "backup", *new.data.rglob("*"))} == {0}
    assert "/set-password/3/" in command(on_postgresql, "user", "add", "third")
    assert "DATABASE_URL already holds data" in refusal(on_postgresql, "restore", tmp_path / "backup")


def test_an_older_schema_is_backed_up_as_it_is_and_restored_through_the_migrations(new, on_postgresql, tmp_path):
    new.run("python", MANAGE, "migrate", "--skip-checks", "jobs", "0001", check=True)
    with contextlib.closing(sqlite3.connect(new.data / "db.sqlite3", isolation_level=None)) as database:
        database.execute(
            "INSERT INTO pools_pool (id, name, kind, created_at) VALUES (1, 'old', 'native', '2026-01-01')"
        )
        columns = [each for each in database.execute("PRAGMA table_info(pools_node)") if each[3]]
        node = {name: "2026-01-01" if kind == "datetime" else "1" for _, name, kind, *_ in columns}
        database.execute(
            f"INSERT INTO pools_node ({', '.join(node)}) VALUES ({', '.join('?' * len(node))})", [*node.values()]
        )
    before = row_counts(new)
    command(new, "backup", backup := tmp_path / "backup")
    assert row_counts(new) == before and "joined_through_id" not in rows_in(backup)["pools.node"][0]
    with site() as on_sqlite:
        for target in (on_postgresql, on_sqlite):
            command(target, "restore", backup)
            command(target, "backup", tmp_path / "again")
            assert rows_in(tmp_path / "again")["pools.node"][0]["joined_through_id"] == 1  # A migration's doing.


def test_a_file_that_cannot_be_restored_is_refused_before_anything_is_written(new, tmp_path):
    whole = rewritten(FIRST_BACKUP, tmp_path / "whole")
    assert "is whole" in command(new, "restore", "--check", whole)
    (tmp_path / "cut").write_bytes(whole.read_bytes()[:-20_000])
    rewritten(whole, tmp_path / "newer", migrations=[*archive.check(whole).migrations, ("jobs", "9999_later")])
    for path, words in ((tmp_path / "cut", "cut short"), (tmp_path / "newer", "Upgrade"), (MANAGE, "not a backup")):
        assert words in refusal(new, "restore", path) and is_untouched(new)


def test_a_restore_that_fails_at_its_last_row_leaves_nothing(on_postgresql, tmp_path):
    row = rows_in(FIRST_BACKUP)["accounts.auditevent"][0] | {"id": 9999, "detail": "SQLite takes a \0."}
    batch = io.BytesIO(gzip.compress(msgspec.msgpack.encode((list(row), [list(row.values())]))))
    unfit = rewritten(FIRST_BACKUP, tmp_path / "unfit", more=[Member(Part.ROWS, "accounts.auditevent/2", batch)])
    assert "a row of accounts_auditevent" in refusal(on_postgresql, "restore", unfit)
    assert is_untouched(on_postgresql) and not (on_postgresql.data / "gridconsole.toml").exists()
    assert "There is no console to back up" in refusal(on_postgresql, "backup", tmp_path / "none")


def test_a_restore_that_is_killed_stops_the_console_starting_and_can_be_repeated(new, old):
    new.data.mkdir()
    (new.data / "gridconsole.toml").write_text("# Written for the new machine.\n")
    os.mkfifo(last := new.data / "gridconsole.toml.restored")  # Writing it waits for a reader that never comes.
    restore = new.spawn([new.bin / "gridconsole", "restore", FIRST_BACKUP])
    until(lambda: last.name in restore.output)
    assert "is running" in refusal(new, "restore", FIRST_BACKUP)
    restore.stop(signal.SIGKILL)
    last.unlink()
    assert stored_files(new) and "was interrupted" in refusal(new, "up", "--port=0")
    assert str(last) in command(new, "restore", FIRST_BACKUP)
    assert stored_files(new) == stored_files(old) and last.read_text() == (old.data / "gridconsole.toml").read_text()
    assert "new machine" in (new.data / "gridconsole.toml").read_text()


def test_a_console_with_data_is_not_overwritten(old, tmp_path):
    before = row_counts(old), stored_files(old), (old.data / "secret-key").read_text()
    assert "already holds data" in refusal(old, "restore", FIRST_BACKUP)
    elsewhere = {"GRIDCONSOLE_DATABASE_URL": f"sqlite:///{tmp_path}/other"}
    assert "belongs to another console" in refusal(old, "restore", FIRST_BACKUP, env=elsewhere)
    assert (row_counts(old), stored_files(old), (old.data / "secret-key").read_text()) == before
    for name in ("db.sqlite3", "public-url"):
        (old.data / name).unlink()
    assert "already holds files" in refusal(old, "restore", FIRST_BACKUP) and stored_files(old) == before[1]


def test_a_backup_replaces_only_an_earlier_one_and_only_when_whole(old, tmp_path):
    assert "is not a backup" in refusal(old, "backup", old.data / "db.sqlite3")
    assert "among the files" in refusal(old, "backup", old.data / "files" / "backup")
    assert "No such file" in refusal(old, "backup", tmp_path / "absent" / "backup")
    earlier = rewritten(FIRST_BACKUP, backup := tmp_path / "backup").read_bytes()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "No backup was written" in refusal(old, "backup", backup, preexec_fn=little_room)
    os.mkfifo(pipe := old.data / "files" / "slow")
    stopped = old.spawn([old.bin / "gridconsole", "backup", backup])
    with await_reader(pipe):
        assert stopped.stop(signal.SIGTERM) == 1
    assert list(tmp_path.iterdir()) == [backup] and backup.read_bytes() == earlier


def test_a_file_that_the_console_has_lost_is_named_and_the_rest_is_backed_up(old, tmp_path):
    lost, *rest = stored_files(old)
    (old.data / "files" / lost).unlink()
    done = old.run("gridconsole", "backup", tmp_path / "backup")
    assert done.returncode == 3 and lost in done.stderr
    assert lost in command(old, "backup", "--even-without-files", tmp_path / "accepted")
    assert archive.check(tmp_path / "backup").files == len(rest)


def test_a_database_of_a_newer_version_is_neither_backed_up_in_part_nor_started_on(old, tmp_path):
    with contextlib.closing(sqlite3.connect(old.data / "db.sqlite3", isolation_level=None)) as database:
        database.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('later', '0001', '2030-01-01')")
    before = row_counts(old)
    assert "A newer gridconsole" in refusal(old, "backup", tmp_path / "backup") and not list(tmp_path.iterdir())
    assert "A newer gridconsole" in refusal(old, "up", "--port=0", "--no-agent")
    assert row_counts(old) == before
