"""Choosing the files that a task leaves as its results, and copying them to where its job asked."""

import contextlib
import os
import shutil
import time

from gridagent.runner.staging.gathering import Gatherer
from gridagent.runner.staging.transfers import COPY_BYTES, Transfers
from gridconsole.formats.archives import Entry
from gridconsole.formats.confined import Confined, slashed
from gridconsole.protocol import OutputFile

Marks = dict[str, tuple[int, int, int]]
_CLOCK_TICK_NS = 2 * 10**9  # Of the coarsest file system.


def mark_files(scratch: str) -> Marks:
    """What will show whether each file at the top has changed. Fresh ones are aged, so that a quick change shows."""
    aged = time.time_ns() - _CLOCK_TICK_NS
    for name, (_, changed_at, _) in _marks(scratch).items():
        if changed_at > aged:
            os.utime(os.path.join(scratch, name), ns=(aged, aged))
    return _marks(scratch)


def changed_files(scratch: str, before: Marks) -> list[Entry]:
    changed = sorted(name for name, mark in _marks(scratch).items() if before.get(name) != mark)
    return [Entry(name, os.path.join(scratch, name)) for name in changed]


def unchanged_names(scratch: str, before: Marks) -> set[str]:
    return {name for name, mark in _marks(scratch).items() if before.get(name) == mark}


def _marks(scratch: str) -> Marks:
    with os.scandir(scratch) as found:
        files = {each.name: each.stat() for each in found if each.is_file(follow_symlinks=False)}
    return {name: (each.st_size, each.st_mtime_ns, each.st_ino) for name, each in files.items()}


def declared_files(outputs: list[OutputFile], gatherer: Gatherer) -> tuple[list[Entry], list[str]]:
    """Also returns the required outputs that are missing."""
    entries, missing = [], []
    for output in outputs:
        matches = gatherer.matches(output.path)
        if not matches and not output.optional:
            missing.append(output.path)
        for match in matches:
            entries += _entries(output, match, gatherer)
    return entries, missing


def _entries(output: OutputFile, match: str, gatherer: Gatherer) -> list[Entry]:
    is_into_folder = slashed(output.to).endswith("/") or match != slashed(os.path.normpath(output.path))
    to = os.path.join(output.to, os.path.basename(match)) if output.to and is_into_folder else output.to
    to = slashed(os.path.normpath(to or match))
    if to == "." and os.path.isfile(gatherer.path_of(match)):
        to = os.path.basename(match)
    if not (to.startswith("/") or os.path.isabs(to)) and to.partition("/")[0] != "..":
        return list(gatherer.entries(match, to))
    return [
        entry._replace(to=os.path.normpath(os.path.join(to, os.path.relpath(entry.name, match))))
        for entry in gatherer.entries(match, match)
    ]


def copy_out(entry: Entry, results_to: str, transfers: Transfers) -> None:
    target = os.path.join(results_to, entry.to or entry.name)
    if os.path.lexists(target) and os.path.samestat(os.lstat(target), os.lstat(entry.path)):
        return
    folder, name = os.path.split(target) if entry.to else (results_to, entry.name)
    # A link that the user keeps among their own folders, such as to a bigger disk, is theirs to have followed.
    if not os.path.islink(entry.path):
        folder, name = os.path.split(os.path.join(folder, name))
    with Confined(folder) as inside:
        if os.path.islink(entry.path):
            inside.symlink(name, os.readlink(entry.path))
        elif os.path.isdir(entry.path):
            os.makedirs(target, exist_ok=True)
        else:
            _copy_whole(entry.path, inside, name, transfers)


def _copy_whole(path: str, inside: Confined, name: str, transfers: Transfers) -> None:
    draft = f".grid-{os.urandom(8).hex()}"
    try:
        with transfers.read(path) as source, inside.create(draft, executable=os.access(path, os.X_OK)) as copy:
            shutil.copyfileobj(source, copy, COPY_BYTES)
        inside.rename(draft, name)
    finally:
        with contextlib.suppress(OSError):
            inside.remove(draft)
