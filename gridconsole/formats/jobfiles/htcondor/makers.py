"""Which of a DAG node's ancestors says that it makes a file."""

import re
from collections.abc import Iterable, Iterator

from gridconsole.formats.jobfiles.htcondor.budget import Budget

_INDEX = re.compile(r"%\{task(?::[0-9]+)?\}")
_NUMBER = re.compile(r"[0-9]+")
_ANY_INDEX = "\0"


class Makers:
    """Nodes are entered parents first. A set of them is a number with a bit for each, since a chain may be long."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._names: list[str] = []
        self._lineages: dict[str, int] = {}
        self._ancestors = 0
        self._of_path: dict[str, int] = {}
        self._within_folder: dict[str, int] = {}
        self._of_stdout: dict[str, int] = {}
        self._overheard = 0

    @property
    def has_parents(self) -> bool:
        return bool(self._ancestors)

    def is_stdout_taken(self) -> dict[str, bool]:
        """For each node, once all have been read."""
        return {name: bool(self._overheard >> position & 1) for position, name in enumerate(self._names)}

    def enter(self, name: str, parents: Iterable[str]) -> None:
        self._ancestors = 0
        for parent in parents:
            self._ancestors |= self._lineages.get(parent, 0)
        self._lineages[name] = self._ancestors | 1 << len(self._names)
        self._names.append(name)

    def declare(self, path: str, *, is_stdout: bool) -> None:
        """An output of the node last entered. It may have placeholders."""
        path, node = _INDEX.sub(_ANY_INDEX, path), 1 << len(self._names) - 1
        folders = self._folders_of(path)
        self._of_path[path] = self._of_path.get(path, 0) | node
        if is_stdout:
            for each in (path, *folders):
                self._of_stdout[each] = self._of_stdout.get(each, 0) | node
        for folder in folders:
            self._within_folder[folder] = self._within_folder.get(folder, 0) | node

    def of(self, source: str) -> str:
        """An ancestor that makes it, a folder that holds it, or something in it. Empty if none says so."""
        for path in _spellings(source):
            self._overheard |= self._of_stdout.get(path, 0) & self._ancestors
            nodes = self._within_folder.get(path, 0)
            for each in (path, *self._folders_of(path)):
                nodes |= self._of_path.get(each, 0)
            if found := nodes & self._ancestors:
                return self._names[found.bit_length() - 1]
        return ""

    def _folders_of(self, path: str) -> list[str]:
        self._budget.spend(1 + path.count("/") // 8, len(path) * path.count("/") // 8)
        return [path[: found.start()] for found in re.finditer("/", path)]


def _spellings(path: str) -> Iterator[str]:
    """As it is, and with each number in it taken for a task's index."""
    yield path
    for found in _NUMBER.finditer(path):
        yield path[: found.start()] + _ANY_INDEX + path[found.end() :]
