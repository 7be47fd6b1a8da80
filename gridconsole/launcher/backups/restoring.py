"""`gridconsole restore`. The database is filled in one transaction, and files are taken back unless that commits."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import click
from click import ClickException
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import Error, connection
from filelock import FileLock, Timeout

from gridconsole.datadir import DataDir, sync_folder
from gridconsole.launcher.backups import archive, generation, schema, stored_files, tables
from gridconsole.launcher.backups.archive import Contents, Member, Part
from gridconsole.launcher.setup import explaining_database_errors, is_database_empty

_NEEDS_EMPTY = "A backup is restored only into an empty data folder and an empty database."


class Restored(NamedTuple):
    contents: Contents
    held_jobs: list[int]


def check(path: Path) -> Contents:
    """That it is whole, and that this gridconsole can restore it."""
    contents = archive.check(path)
    if unknown := schema.first_unknown(contents.migrations):
        raise ClickException(
            f"{path} was made by a newer gridconsole ({contents.version}, with migration {unknown}). "
            "Upgrade gridconsole first."
        )
    return contents


def restore(path: Path) -> Restored:
    data = DataDir()
    try:
        with _alone_in(data), explaining_database_errors():
            _settle_journal(data)
            _require_empty(data)
            contents = check(path)
            with _journal(data) as journal, tables.all_or_nothing():
                _unpack(path, contents, data, journal)
                schema.migrate_to(schema.known())
                call_command("migrate", verbosity=0, skip_checks=True)  # For what Django does after migrations.
                return Restored(contents, generation.begin(contents.taken_at))
    except OSError as error:
        about = f" ({error.filename})" if error.filename else ""
        raise ClickException(f"Nothing was restored: {error.strerror or error}{about}.") from None


@contextlib.contextmanager
def _alone_in(data: DataDir) -> Iterator[None]:
    """`up` needs the first lock to start, and every other command the second."""
    with contextlib.ExitStack() as locks:
        try:
            locks.enter_context(FileLock(data.lock, timeout=0))
        except Timeout:
            raise ClickException(f"A console or a restore is running in {data.path}. {_NEEDS_EMPTY}") from None
        locks.enter_context(FileLock(data.migration_lock))
        yield


def _require_empty(data: DataDir) -> None:
    has_own_database = str(connection.settings_dict["NAME"]) == str(data.database)
    if not is_database_empty():
        where = data.path if has_own_database else "The database in GRIDCONSOLE_DATABASE_URL"
        raise ClickException(f"{where} already holds data. {_NEEDS_EMPTY}")
    if data.public_url.exists() or (not has_own_database and data.database.stat().st_size):
        raise ClickException(f"{data.path} belongs to another console. {_NEEDS_EMPTY}")
    if name := next(stored_files.names(), None):
        raise ClickException(f"The console's storage already holds files, such as {name}. {_NEEDS_EMPTY}")


@contextlib.contextmanager
def _journal(data: DataDir) -> Iterator[IO[str]]:
    """A list of the files that are about to be written, from which even a restore that was killed can be undone."""
    try:
        with data.restore_journal.open("w", buffering=1) as journal:
            yield journal
    finally:
        connection.close()
        with contextlib.suppress(Error):  # Then whether it committed is unknown, and the next command finds out.
            _settle_journal(data)


def _settle_journal(data: DataDir) -> None:
    if not data.restore_journal.exists():
        return
    if is_database_empty():
        with data.restore_journal.open() as journal:
            for part, _, name in (line[:-1].partition("/") for line in journal if line.endswith("\n")):
                if part == Part.FILES:
                    default_storage.delete(name)
                else:
                    (data.path / name).unlink(missing_ok=True)
    data.restore_journal.unlink()


def _unpack(path: Path, contents: Contents, data: DataDir, journal: IO[str]) -> None:
    """Into the tables as they were when the backup was made."""
    schema.migrate_to(set(contents.migrations))
    apps = schema.as_of(contents.migrations)
    tables.empty(models := schema.tables_of(apps))
    for member in archive.members(path):
        if member.part is Part.ROWS:
            tables.load(apps.get_model(member.name.partition("/")[0]), member.content)
        elif member.part is Part.FILES:
            _store_file(member, journal)
        else:
            _store_setting(member, data, journal)
    tables.finish_loading(models)


def _store_file(member: Member, journal: IO[str]) -> None:
    journal.write(f"{member.part}/{member.name}\n")
    default_storage.delete(member.name)  # An earlier copy may have caught it half written.
    default_storage.save(member.name, File(member.content))


def _store_setting(member: Member, data: DataDir, journal: IO[str]) -> None:
    target, content = data.path / member.name, member.content.read()
    if target == data.config and (target.exists() or settings.CONFIG_FILE_IS_NAMED):
        target = target.with_name(f"{target.name}.restored")
        click.echo(f"The console will read {settings.CONFIG_FILE}. The backup's own is in {target}.", err=True)
    if target == data.secret_key_file and os.environb.get(b"GRIDCONSOLE_SECRET_KEY", b"") not in (b"", content):
        click.echo("GRIDCONSOLE_SECRET_KEY is not the backup's key, so everyone will have to sign in again.", err=True)
    journal.write(f"{member.part}/{target.name}\n")
    with target.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(data.path)
