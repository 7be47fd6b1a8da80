"""Choosing what of a folder is sent, and how."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from gridconsole.client.errors import GridError
from gridconsole.formats import archives

IGNORE_FILE = ".gridignore"
LARGE_BYTES = 1024**2
_MOST_LARGE_FILES = 200
_MOST_NAMED = 5
_MAX_IGNORE_BYTES = 1024**2
_NEVER_SENT = {".git", ".hg", ".svn", "__pycache__"}
_UNFINISHED_FETCH = ".grid-*.part"
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


@dataclass
class Contents:
    """`large` files travel on their own, so that a change to one of the `rest` does not send them again."""

    large: list[archives.Entry] = field(default_factory=list)
    rest: list[archives.Entry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    file_count: int = 0
    size: int = 0

    @property
    def left_out_in_words(self) -> str:
        named = [each for each in self.left_out if not each.endswith("__pycache__")]
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        return ", ".join(named[:_MOST_NAMED]) + more


def ignored_in(folder: str | os.PathLike[str]) -> archives.Skip:
    """Version control, virtual environments, and what the folder's .gridignore names."""
    is_named = _read_ignore_file(Path(folder, IGNORE_FILE))

    def skip(entry: archives.Entry, found: os.stat_result) -> bool:
        name = os.path.basename(entry.name)
        if name in _NEVER_SENT or fnmatchcase(name, _UNFINISHED_FETCH):
            return True
        if not stat.S_ISDIR(found.st_mode):
            return is_named(entry.name)
        marks = (os.path.join(entry.path, mark) for mark in _MARKS_OF_AN_ENVIRONMENT)
        return is_named(f"{entry.name}/") or any(map(os.path.exists, marks))

    return skip


def _read_ignore_file(path: Path) -> Callable[[str], bool]:
    if not path.is_file():
        return lambda name: False
    from pathspec import GitIgnoreSpec  # Slow to import, and most commands have no use for it.

    if path.stat().st_size > _MAX_IGNORE_BYTES:
        raise GridError(f"{path} is larger than 1 MiB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise GridError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    try:
        # Unlike git, this overlooks indentation: a pattern that missed would send what was meant to stay.
        spec = GitIgnoreSpec.from_lines(line.lstrip() for line in text.split("\n"))
    except ValueError as error:
        raise GridError(f"{path}: {error}") from None
    return lambda name: spec.match_file(os.fsencode(name).decode(errors="replace"))  # UTF-8, whatever the locale.


def contents_of(folder: str) -> Contents:
    contents, is_ignored, sizes = Contents(), ignored_in(folder), dict[archives.Entry, int]()

    def skip(entry: archives.Entry, found: os.stat_result) -> bool:
        if is_ignored(entry, found):
            contents.left_out.append(entry.name)
            return True
        if stat.S_ISREG(found.st_mode):
            sizes[entry] = found.st_size
        return False

    entries = []
    for entry in archives.walk(folder, skip=skip):
        entries.append(entry)
        if len(entries) > archives.LIMITS.members:
            raise GridError(
                f"{folder} has more than {archives.LIMITS.members:,} files. Name some in a {IGNORE_FILE} file in it."
            )
    candidates = (entry for entry, size in sizes.items() if size >= LARGE_BYTES and _can_be_a_path(entry.name))
    large = set(sorted(candidates, key=lambda entry: -sizes[entry])[:_MOST_LARGE_FILES])
    contents.large = [entry for entry in entries if entry in large]
    contents.rest = [entry for entry in entries if entry not in large]
    contents.file_count, contents.size = len(sizes), sum(sizes.values())
    return contents


def _can_be_a_path(name: str) -> bool:
    """An input's path is Unicode, and has its placeholders filled in. A name in an archive can be anything."""
    return name.isprintable() and "%{" not in name
