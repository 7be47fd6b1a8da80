"""Whether a file that is already here came from the run that is being fetched, or from an earlier one."""

import os
from collections import defaultdict
from typing import IO, Literal

Likeness = Literal["holds", "begins", "differs", "capped"]
_READ_BYTES = 1024**2


class Freshness:
    """For one submission, whose jobs are fetched in the order that they ended. `since` is when it was made."""

    def __init__(self, since: float, *, is_graph: bool = False) -> None:
        self._since, self._is_graph = since, is_graph
        self._made = defaultdict[str, set[str]](set)
        self._brought: set[str] = set()

    def is_from_nodes(self, path: str) -> bool:
        try:
            return path not in self._brought and os.stat(path).st_mtime >= self._since
        except OSError:
            return False

    def record_brought(self, path: str) -> None:
        self._brought.add(path)

    def record_made(self, path: str, digest: str) -> None:
        self._made[path].add(digest)

    def may_be_later_steps(self, path: str) -> bool:
        """A step that ran in the folder may have changed what an earlier one sent there."""
        return self._is_graph and self.is_from_nodes(path)

    def was_made(self, path: str, digest: str) -> bool:
        return digest in self._made[path]


def likeness(here: IO[bytes], stream: IO[bytes], *, may_follow: bool) -> Likeness:
    """Of a file to a stream: it has all of it, only its start, something else, or more than the console kept."""
    own_size, size = here.seek(0, os.SEEK_END), stream.seek(0, os.SEEK_END)
    here.seek(start := max(0, own_size - size) if may_follow else 0)
    stream.seek(0)
    alike = 0
    while (data := here.read(_READ_BYTES)) and data == stream.read(len(data)):
        alike += len(data)
    if start + alike == own_size:
        return "holds" if alike == size else "begins"
    return "capped" if alike and own_size > size else "differs"
