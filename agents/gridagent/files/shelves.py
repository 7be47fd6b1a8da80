"""The cache's folder on disk. Other accounts can enter only `packages`, and only what they know the digest of."""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from gridagent.files.download import CannotFetch, digest_of
from gridagent.platforms import host


class Key(NamedTuple):
    shelf: Literal["files", "packages"]
    digest: str


class Label(Struct):
    """What is known of an entry. Its file is written last, and touched whenever the entry is used."""

    size: int
    fingerprint: str = ""  # Of a package's folder.
    names: list[str] = []  # Of the packages that it is a version of.


class Shelves:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.packages, self.parts, self.claims = root / "packages", root / "parts", root / "claims"
        self._labels = root / "labels"
        self.is_prepared = False

    def prepare(self) -> None:
        """Done before each use, since temporary folders get cleaned and anyone may create names in them."""
        host.make_common_folder(self.root)
        for folder in (self.root / "files", self.packages, self.parts, self.claims, self._labels):
            folder.mkdir(0o700, exist_ok=True)
        host.share_contents(self.packages)
        if not self.is_prepared:
            host.keep_from_cleaners(self.root)
            self.is_prepared = True

    def path(self, key: Key) -> Path:
        return self.root / key.shelf / key.digest

    def part(self, key: Key) -> Path:
        return self.parts / "-".join(key)

    def _label_path(self, key: Key) -> Path:
        return self._labels / "-".join(key)

    def load(self) -> dict[Key, Label]:
        """The least recently used first. Whatever an earlier agent left half made or half removed is cleared away."""
        found = []
        for key in self._keys():
            try:
                path = self._label_path(key)
                found.append((path.stat().st_mtime_ns, key, msgspec.json.decode(path.read_bytes(), type=Label)))
            except (FileNotFoundError, msgspec.DecodeError):
                remove(self.path(key))
        return {key: label for _, key, label in sorted(found)}

    def _keys(self) -> Iterator[Key]:
        yield from (Key("files", name) for name in os.listdir(self.root / "files"))
        yield from (Key("packages", name) for name in os.listdir(self.packages))

    def label(self, key: Key, label: Label) -> None:
        self._label_path(key).write_bytes(msgspec.json.encode(label))

    def touch(self, key: Key) -> None:
        self._label_path(key).touch()

    def is_intact(self, key: Key, label: Label) -> bool:
        try:
            if key.shelf == "files":
                return digest_of(self.path(key)) == key.digest
            return _survey(self.path(key))[1] == label.fingerprint
        except OSError:
            return False

    def shelve(self, key: Key) -> Label:
        """Makes an entry of a part that is complete and verified."""
        part = self.part(key)
        if key.shelf == "files":
            host.seal(part, 0o444)
            return Label(part.replace(self.path(key)).stat().st_size)
        draft = self._spare(key)
        try:
            _unpack(part, draft)
            remove(self.path(key))  # An earlier try may have failed after this, as when the disk was full.
            draft.rename(self.path(key))
        finally:
            part.unlink()
            remove(draft)
        return Label(*_survey(self.path(key)))

    def unshelve(self, key: Key) -> Path:
        """Frees the entry's name at once. Returns what is left to `remove`, which may be slow."""
        self._label_path(key).unlink(missing_ok=True)
        return self.path(key).rename(self._spare(key)) if self.path(key).exists() else self._spare(key)

    def _spare(self, key: Key) -> Path:
        """A name beside the entry's. It has no label, so the next agent clears it away if this one does not."""
        return self.path(key).with_name(f"spare-{secrets.token_hex(16)}")


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            host.remove_tree(str(path))
        else:
            path.unlink(missing_ok=True)


def _unpack(archive: Path, folder: Path) -> None:
    from gridconsole.formats import archives  # An agent that never sees a package is spared tarfile.

    try:
        with archive.open("rb") as file:
            archives.unpack(file, folder)
    except archives.ArchiveError as error:
        raise CannotFetch(str(error)) from None
    for path, status in [*_contents(folder), (folder, folder.stat())]:
        if not stat.S_ISLNK(status.st_mode):
            host.seal(path, 0o555 if status.st_mode & stat.S_IXUSR else 0o444)


def _contents(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            yield (path := Path(parent, name)), path.lstat()


def _survey(folder: Path) -> tuple[int, str]:
    """The space that it takes, and a SHA-256 of every name, mode, link and byte in it."""
    size, fingerprint = 0, hashlib.sha256()
    for path, status in sorted(_contents(folder)):
        size += status.st_size
        content = digest_of(path) if stat.S_ISREG(status.st_mode) else os.readlink(path) if path.is_symlink() else ""
        fingerprint.update(os.fsencode(f"{path.relative_to(folder)}\0{status.st_mode}\0{content}\0"))
    return size, fingerprint.hexdigest()
