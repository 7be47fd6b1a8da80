"""Copying the stored files of a console that goes on adding and deleting them.

A file is whole before a row names it, never changes, and is deleted only once no row needs it. So all of them are
copied first, with no transaction open, and a snapshot of the database then says which are still wanting.
"""

import contextlib
import posixpath
import sqlite3
from collections.abc import Iterator

from django.apps.registry import Apps
from django.core.files.storage import default_storage

from gridconsole.launcher.backups.archive import Part, Writer

_MISSING = -1


def names(folder: str = "") -> Iterator[str]:
    """Leaves out what the console cannot have stored: a mounted disk's own folder, and names that no backup holds."""
    try:
        folders, files = default_storage.listdir(folder)
    except FileNotFoundError:
        return
    yield from (posixpath.join(folder, name) for name in files if name.isprintable())
    for name in folders:
        if name.isprintable() and name != "lost+found":
            yield from names(posixpath.join(folder, name))


def _needed(apps: Apps) -> Iterator[tuple[str, int]]:
    """With their sizes. A kind of file that is not here is copied too, unless it is made during the backup."""
    yield from apps.get_model("jobs", "OutputChunk").objects.values_list("path", "size").iterator()
    with contextlib.suppress(LookupError):  # The earliest schemas have no such table.
        pieces = apps.get_model("storage", "Piece").objects.exclude(blob=None, upload=None)
        yield from pieces.values_list("path", "size").iterator()


class Copier:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._notes = sqlite3.connect("")  # A temporary file, since there may be more names than memory holds.
        self._notes.execute("CREATE TABLE copied (name PRIMARY KEY, size, wanted) WITHOUT ROWID")

    def close(self) -> None:
        self._notes.close()

    def copy_all(self) -> None:
        for name in names():
            self._copy(name, wanted=None)

    def catch_up(self, apps: Apps) -> bool:
        """Copies what the open snapshot still needs. False if some of that has just gone, so a later one is needed.

        A file that two snapshots in turn need and lack did not expire between them. It is lost, and is passed over.
        """
        is_whole = True
        for name, size in _needed(apps):
            noted = self._notes.execute("SELECT size, wanted FROM copied WHERE name = ?", [name]).fetchone() or ()
            if size not in noted:  # It is new, or was caught half written.
                is_whole &= self._copy(name, wanted=size) == size
        return is_whole

    def lost(self, apps: Apps) -> Iterator[str]:
        """Those that the open snapshot needs, and that storage lacks or has at the wrong size."""
        faulty = "SELECT 1 FROM copied WHERE size != wanted"
        if self._notes.execute(faulty).fetchone():
            yield from (it for it, _ in _needed(apps) if self._notes.execute(f"{faulty} AND name = ?", [it]).fetchone())

    def has_found_none(self, apps: Apps) -> bool:
        """The open snapshot needs files, and storage has not one of them."""
        found = self._notes.execute
        is_here = (
            found("SELECT 1 FROM copied WHERE name = ? AND size != ?", [it, _MISSING]) for it, _ in _needed(apps)
        )
        return any(self.lost(apps)) and not any(each.fetchone() for each in is_here)

    @property
    def count(self) -> int:
        return int(self._notes.execute("SELECT COUNT(*) FROM copied WHERE size != ?", [_MISSING]).fetchone()[0])

    def _copy(self, name: str, wanted: int | None) -> int:
        size = _MISSING
        with contextlib.suppress(FileNotFoundError), default_storage.open(name) as file:
            size = self._writer.add(Part.FILES, name, file)
        self._notes.execute("REPLACE INTO copied VALUES (?, ?, ?)", [name, size, wanted])
        return size
