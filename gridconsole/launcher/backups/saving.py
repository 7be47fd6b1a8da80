"""`gridconsole backup`. It only reads the console, and never migrates it, so it is safe just before an upgrade."""

import contextlib
import io
import itertools
import os
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import IO, NamedTuple

from click import ClickException
from django.apps.registry import Apps
from django.conf import settings
from django.utils import timezone

from gridconsole.datadir import DataDir, sync_folder
from gridconsole.launcher.backups import archive, schema, stored_files, tables
from gridconsole.launcher.backups.archive import Contents, Part, Writer
from gridconsole.launcher.setup import explaining_database_errors

_MOST_SNAPSHOTS = 20
_MOST_LOST_NAMED = 5
_NO_FILES = (
    "No backup was written: none of this database's stored files is here. Set GRIDCONSOLE_DATA_DIR and any bucket as "
    "they are set for the console. If the files really are gone, add --even-without-files."
)


class Saved(NamedTuple):
    contents: Contents
    lost_files: str  # The first few, in words. Empty if it lacks none.


def back_up(path: Path, *, even_without_files: bool) -> Saved:
    data = DataDir()
    _check_target(path, data)
    try:
        with explaining_database_errors():
            migrations = _migrations(data)
            with _written_whole(path) as file:
                return _write(Writer(file), migrations, data, even_without_files)
    except OSError as error:
        about = f" ({error.filename})" if error.filename and not _is_draft(error.filename, path) else ""
        raise ClickException(f"No backup was written to {path}: {error.strerror or error}{about}.") from None


def _check_target(path: Path, data: DataDir) -> None:
    if path.is_relative_to(data.files):
        raise ClickException(f"{path} is among the files to be backed up. Name another place.")
    if os.path.exists(path) and not (path.is_file() and archive.is_backup(path)):
        raise ClickException(f"{path} exists and is not a backup, so it is left alone. Name another file.")


def _migrations(data: DataDir) -> list[schema.Migration]:
    if not (migrations := schema.applied()):
        raise ClickException(
            f"There is no console to back up: the database of {data.path} is empty. Set GRIDCONSOLE_DATA_DIR and "
            "GRIDCONSOLE_DATABASE_URL as they are set for the console."
        )
    if unknown := schema.first_unknown(migrations):
        raise ClickException(f"A newer gridconsole has used this database (it has {unknown}). Back up with that one.")
    return migrations


def _draft_prefix(path: Path) -> str:
    return f"{path.name}.partial-"


def _is_draft(name: str, path: Path) -> bool:
    return Path(name).name.startswith(_draft_prefix(path))


@contextlib.contextmanager
def _written_whole(path: Path) -> Iterator[IO[bytes]]:
    """Only this account can read it. An earlier file at `path` stays until the new one is on disk."""
    descriptor, draft = tempfile.mkstemp(prefix=_draft_prefix(path), dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def _write(writer: Writer, migrations: list[schema.Migration], data: DataDir, even_without_files: bool) -> Saved:
    apps = schema.as_of(migrations)
    with contextlib.closing(stored_files.Copier(writer)) as copier:
        copier.copy_all()
        for _ in range(_MOST_SNAPSHOTS):
            with tables.snapshot():
                if schema.applied() != migrations:
                    raise ClickException("The database was migrated during the backup. Back up again.")
                taken_at = timezone.now()
                if copier.catch_up(apps):
                    if not even_without_files and copier.has_found_none(apps):
                        raise ClickException(_NO_FILES)
                    lost_files = _lost_files(copier, apps)
                    rows = sum(tables.save(model, writer) for model in schema.tables_of(apps))
                    break
        else:
            raise ClickException("Stored files kept vanishing before they could be copied. Back up again.")
        contents = Contents(metadata.version("gridconsole"), taken_at, migrations, rows, copier.count)
    _save_settings(writer, data)
    writer.finish(contents)
    return Saved(contents, lost_files)


def _lost_files(copier: stored_files.Copier, apps: Apps) -> str:
    lost = copier.lost(apps)
    named = ", ".join(itertools.islice(lost, _MOST_LOST_NAMED))
    return f"{named}, and {more:,} more" if (more := sum(1 for _ in lost)) else named


def _save_settings(writer: Writer, data: DataDir) -> None:
    """Those in force, wherever they come from, under the names that a data folder has for them."""
    writer.add(Part.SETTINGS, data.secret_key_file.name, io.BytesIO(settings.SECRET_KEY.encode()))
    writer.add(Part.SETTINGS, data.public_url.name, io.BytesIO(settings.PUBLIC_URL.encode()))
    if settings.CONFIG_FILE.exists():
        writer.add(Part.SETTINGS, data.config.name, io.BytesIO(settings.CONFIG_FILE.read_bytes()))
