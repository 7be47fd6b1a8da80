"""A task's checkpoint files: which they are, and putting them back."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from gridagent.runner.staging.gathering import Gatherer
from gridagent.runner.staging.transfers import Transfers
from gridconsole.formats import archives
from gridconsole.formats.archives import Entry
from gridconsole.formats.confined import Confined, shown

_EVERYTHING = (".", "*")


def whole_checkpoint(patterns: list[str], gatherer: Gatherer, unchanged_inputs: set[str]) -> list[Entry]:
    """Inputs that were only swept up are left out, since the next attempt is given them anyway."""
    entries: dict[str, Entry] = {}
    for pattern in patterns:
        if not (matches := gatherer.matches(pattern)):
            raise ValueError(f"{shown(pattern)} is missing")
        found = (entry for match in matches for entry in gatherer.entries(match, match))
        spared = unchanged_inputs if pattern in _EVERYTHING else set()
        entries |= {entry.name: entry for entry in found if entry.name not in spared}
    return list(entries.values())


@contextlib.contextmanager
def unpacked(digest: str, folder: str, transfers: Transfers) -> Iterator[str]:
    """In a folder beside the files, so that a full disk or a cancellation leaves none of them half written."""
    draft = f".grid-{os.urandom(8).hex()}"
    try:
        with transfers.read(digest, cached=True) as saved:
            archives.unpack(saved, os.path.join(folder, draft))
        yield draft
    finally:
        shutil.rmtree(os.path.join(folder, draft), ignore_errors=True)


def set_aside(draft: str, folder: str, patterns: list[str], aside: str, transfers: Transfers) -> bool:
    """Moves the checkpoint files that differ from those saved into `aside`. Returns whether there were any.

    They may be half written, so the task must not find them, or good and newer, so they must not be lost.
    """
    names = _files_in(os.path.join(folder, draft))
    gatherer = Gatherer(folder, "", lambda why: None)
    for pattern in set(patterns).difference(_EVERYTHING):  # Those would sweep up the user's other files too.
        names.update(*(_files_in(gatherer.path_of(match), match) for match in gatherer.matches(pattern)))
    is_any_moved = False
    with Confined(folder) as inside:
        for name in sorted(names):
            transfers.attend()
            present, saved = os.path.join(folder, name), os.path.join(folder, draft, name)
            is_own_file = os.path.isfile(present) and os.path.realpath(present) == str(Path(inside.path, name))
            is_unsaved = is_own_file and not name.startswith(f"{draft}/") and not _is_same(present, saved)
            if is_unsaved:
                inside.rename(name, f"{aside}/{name}")
                is_any_moved = True
    return is_any_moved


def _files_in(path: str, name: str = "") -> set[str]:
    return {entry.name for entry in archives.walk(path, name) if os.path.isfile(entry.path)}


def _is_same(present: str, saved: str) -> bool:
    return os.path.isfile(saved) and filecmp.cmp(present, saved, shallow=False)


def put_in_place(draft: str, folder: str) -> None:
    with Confined(folder) as inside:
        for entry in list(archives.walk(os.path.join(folder, draft))):
            if os.path.islink(entry.path) or not os.path.isdir(entry.path):
                inside.rename(f"{draft}/{entry.name}", entry.name)
                continue
            if os.path.islink(os.path.join(folder, entry.name)):  # What it led to was saved under its name.
                inside.remove(entry.name)
            inside.make_folder(entry.name)
