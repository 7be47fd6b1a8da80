"""The files that came with a job file. They are all that its reader sees: never the console's own disk."""

import errno
import posixpath
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from gridconsole.formats.jobfiles.reading import Allowance


class DroppedFiles:
    """As if they were in `folder`, under their names."""

    def __init__(self, files: Mapping[str, bytes], folder: str, allowance: Allowance | None = None) -> None:
        self._allowance = allowance or Allowance()
        self._folder = folder or "/(no folder)"
        self._files = {self.located(name): data for name, data in files.items()}
        inner = {name[:end] for name in files for end, letter in enumerate(name) if letter == "/"}
        self._folders = {self.located(name) for name in (*inner, ".")} if files else set()
        self._read: set[str] = set()
        self._names_length = sum(map(len, (*self._files, *self._folders)))

    def located(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def read(self, path: str) -> bytes:
        if (data := self._files.get(self.located(path))) is None:
            raise FileNotFoundError(errno.ENOENT, "It was not given with the job file", path)
        self._allowance.spend(operations=data.count(b"\n") // 10, length=len(data))
        self._read.add(self.located(path))
        return data

    def kind_of(self, path: str) -> Literal["file", "folder"] | None:
        whole = self.located(path)
        return "file" if whole in self._files else "folder" if whole in self._folders else None

    def glob(self, pattern: str) -> list[str]:
        self._allowance.spend(operations=len(pattern) + self._names_length // 100)
        wanted, spelt = self.located(pattern).split("/"), pattern.rstrip("/").split("/")
        fixed = next((at for at, part in enumerate(spelt) if set(part) & set("*?[")), len(spelt))
        rest, slash = len(wanted) - len(spelt) + fixed, "/" * pattern.endswith("/")
        known = (each.split("/") for each in (self._folders if slash else self._folders | self._files.keys()))
        return sorted("/".join(spelt[:fixed] + parts[rest:]) + slash for parts in known if _matches(parts, wanted))

    def is_used(self, name: str, sources: Collection[str]) -> bool:
        """Whether it was read, or is among or beneath `sources`, which are as `located` gives them."""
        whole = self.located(name)
        folders = (whole[:end] for end, letter in enumerate(whole) if letter == "/")
        return whole in self._read or any(each in sources for each in (whole, *folders))

    def beneath(self, source: str) -> dict[str, bytes]:
        """A folder's files by their paths within it, or a file under the empty path."""
        whole = self.located(source)
        if whole in self._files:
            return {"": self._files[whole]}
        return {name[len(whole) + 1 :]: data for name, data in self._files.items() if name.startswith(f"{whole}/")}


def _matches(parts: list[str], pattern: list[str]) -> bool:
    return len(parts) == len(pattern) and all(
        part == wanted or (fnmatchcase(part, wanted) and (wanted.startswith(".") or not part.startswith(".")))
        for part, wanted in zip(parts, pattern, strict=True)
    )
