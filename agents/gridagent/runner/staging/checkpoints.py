"""A task's checkpoint files: which they are, and putting them back."""

import os
import shutil

from gridagent.runner.staging.gathering import Gatherer
from gridagent.runner.staging.transfers import Transfers
from gridconsole.formats import archives
from gridconsole.formats.archives import Entry
from gridconsole.formats.confined import Confined, shown


def whole_checkpoint(patterns: list[str], gatherer: Gatherer) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for pattern in patterns:
        if not (matches := gatherer.matches(pattern)):
            raise ValueError(f"{shown(pattern)} is missing")
        entries |= {entry.name: entry for match in matches for entry in gatherer.entries(match, match)}
    return list(entries.values())


def is_overtaken(digest: str, patterns: list[str], gatherer: Gatherer, transfers: Transfers) -> bool:
    """Whether a folder that outlives attempts has a full set of the files, written since this checkpoint was saved."""
    try:
        present = whole_checkpoint(patterns, gatherer)
    except ValueError:
        return False
    with transfers.read(digest, cached=True) as saved:
        saved_at = max((member.mtime for member in archives.members(saved) if member.isreg()), default=0)
    return any(os.path.isfile(each.path) and int(os.stat(each.path).st_mtime) > saved_at for each in present)


def restore(digest: str, folder: str, transfers: Transfers) -> None:
    """Unpacks beside the files first, so that a full disk or a cancellation leaves none of them half written."""
    draft = f".grid-{os.urandom(8).hex()}"
    try:
        with transfers.read(digest, cached=True) as saved:
            archives.unpack(saved, os.path.join(folder, draft))
        with Confined(folder) as inside:
            for entry in list(archives.walk(os.path.join(folder, draft))):
                if os.path.islink(entry.path) or not os.path.isdir(entry.path):
                    inside.rename(f"{draft}/{entry.name}", entry.name)
                    continue
                if os.path.islink(os.path.join(folder, entry.name)):  # What it led to was saved under its name.
                    inside.remove(entry.name)
                inside.make_folder(entry.name)
    finally:
        shutil.rmtree(os.path.join(folder, draft), ignore_errors=True)
