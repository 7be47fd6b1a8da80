"""The files that came with a job file. They are all that its reader sees: never the console's own disk."""

import errno
import posixpath
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal

from gridconsole.formats.jobfiles.reading import Allowance


class DroppedFiles:
    """As if they were in `folder`, under their names."""

    def __init__(self, files: Mapping[str, bytes], folder: str, allowance: Allowance | None = None) -> None:
        self._allowance = allowance or Allowance()
        self._folder = folder or "/(no folder)"
        self._files = {self._whole(name): data for name, data in files.items()}
        inner = {name[:end] for name in files for end, letter in enumerate(name) if letter == "/"}
        self._folders = {self._whole(name) for name in (*inner, ".")} if files else set()

    def _whole(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def read(self, path: str) -> bytes:
        if (data := self._files.get(self._whole(path))) is None:
            raise FileNotFoundError(errno.ENOENT, "It was not given with the job file", path)
        self._allowance.spend(operations=data.count(b"\n") // 10, length=len(data))
        return data

    def kind_of(self, path: str) -> Literal["file", "folder"] | None:
        whole = self._whole(path)
        return "file" if whole in self._files else "folder" if whole in self._folders else None

    def glob(self, pattern: str) -> list[str]:
        self._allowance.spend(operations=len(pattern) + len(self._folders) * (1 + len(self._folder) // 100))
        wanted, spelt = self._whole(pattern).split("/"), pattern.rstrip("/").split("/")
        fixed = next((at for at, part in enumerate(spelt) if set(part) & set("*?[")), len(spelt))
        rest, slash = len(wanted) - len(spelt) + fixed, "/" * pattern.endswith("/")
        known = (each.split("/") for each in (self._folders if slash else self._folders | self._files.keys()))
        return sorted("/".join(spelt[:fixed] + parts[rest:]) + slash for parts in known if _matches(parts, wanted))

    def beneath(self, source: str) -> dict[str, bytes]:
        """A folder's files by their paths within it, or a file under the empty path."""
        whole = self._whole(source)
        if whole in self._files:
            return {"": self._files[whole]}
        return {name[len(whole) + 1 :]: data for name, data in self._files.items() if name.startswith(f"{whole}/")}


def _matches(parts: list[str], pattern: list[str]) -> bool:
    return len(parts) == len(pattern) and all(
        part == wanted or (fnmatchcase(part, wanted) and (wanted.startswith(".") or not part.startswith(".")))
        for part, wanted in zip(parts, pattern, strict=True)
    )
