"""One node of a DAG, read into its steps."""

import dataclasses
import posixpath
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gridconsole.formats.jobfiles.htcondor.budget import Budget
from gridconsole.formats.jobfiles.htcondor.items import is_queue
from gridconsole.formats.jobfiles.htcondor.lines import Line, lines_of, text_of
from gridconsole.formats.jobfiles.htcondor.makers import Makers
from gridconsole.formats.jobfiles.htcondor.policy import MAX_RETRIES
from gridconsole.formats.jobfiles.htcondor.submission import Submission, about_unused
from gridconsole.formats.jobfiles.reading import Files, JobFileError, Remark, Step, Surroundings


@dataclass
class Node:
    name: str
    line: Line
    source: str  # A submit file, or the name of a SUBMIT-DESCRIPTION.
    inline: list[Line] | None = None
    folder: str = ""
    is_noop: bool = False
    is_done: bool = False
    retries: int = 0
    priority: int = 0
    prepended: list[Line] = field(default_factory=list)
    appended: list[Line] = field(default_factory=list)
    parents: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class _Beneath:
    """The files as a node with a DIR sees them."""

    files: Files
    folder: str

    def read(self, path: str) -> bytes:
        return self.files.read(posixpath.join(self.folder, path))

    def glob(self, pattern: str) -> list[str]:
        prefix = "" if pattern.startswith("/") else posixpath.join(self.folder, "")
        return [path.removeprefix(prefix) for path in self.files.glob(prefix + pattern)]

    def kind_of(self, path: str) -> Literal["file", "folder"] | None:
        return self.files.kind_of(posixpath.join(self.folder, path))


class NodeReader:
    def __init__(self, surroundings: Surroundings, budget: Budget, descriptions: Mapping[str, list[Line]]) -> None:
        self._surroundings, self._budget, self._descriptions = surroundings, budget, descriptions
        self._run_id = str(int(time.time()))  # Files are named by it, so all nodes must agree, and runs differ.
        self.makers = Makers(budget)
        self._files: dict[str, list[Line]] = {}
        self._warnings: dict[Remark, None] = {}
        self._unused: dict[Line, str] = {}

    def warnings(self) -> list[Remark]:
        return [*self._warnings, *about_unused(self._unused)]

    def steps(self, node: Node) -> list[Step]:
        """Its parents must have been read before it."""
        self.makers.enter(node.name, node.parents)
        if node.is_noop:
            return [Step(node.name, {"command": ["true"]})]
        try:
            steps, reads_retry = self._read(node, retry=0)
            if node.retries and reads_retry:
                self._check_retry_macro(node, steps, self._read(node, retry=1)[0])
        except JobFileError as error:
            text, number, file = error.remark
            raise JobFileError(f"{text} (node {node.name})", number, file) from None
        for step in steps:
            # DAGMan's retries each start the job afresh, with all of its own.
            retries = min((node.retries + 1) * (step.job.get("retries", 0) + 1) - 1, MAX_RETRIES)
            step.job |= {
                name: value for name, value in {"retries": retries, "priority": node.priority}.items() if value
            }
        return steps

    def _lines(self, node: Node) -> list[Line]:
        if (lines := self._descriptions.get(node.source) if node.inline is None else node.inline) is not None:
            return lines if any(is_queue(line.text) for line in lines) else [*lines, node.line._replace(text="queue")]
        if (path := self._path(node)) not in self._files:
            text = text_of(self._surroundings.files, path, node.line)
            self._budget.spend(text.count("\n"), len(text))
            self._files[path] = list(lines_of(text, path))
        return self._files[path]

    def _path(self, node: Node) -> str:
        return posixpath.normpath(posixpath.join(node.folder, node.source))

    def _read(self, node: Node, retry: int) -> tuple[list[Step], bool]:
        """Also says whether it used `$(RETRY)`."""
        around = dataclasses.replace(self._surroundings, file_name=node.source)
        if node.folder:
            folder = posixpath.normpath(posixpath.join(around.folder, node.folder))
            around = dataclasses.replace(around, files=_Beneath(around.files, node.folder), folder=folder)
        built_in = {
            "job": node.name,
            "node_name": node.name,
            "retry": str(retry),
            "max_retries": str(node.retries),
            "dag_parent_names": ",".join(node.parents),
            "dagmanjobid": self._run_id,
            "dag_status": "0",
            "failed_count": "0",
        }
        submission = Submission(around, self._budget, built_in=built_in, makers=self.makers)
        submission.read([*node.prepended, *self._lines(node)], node.appended)
        steps = submission.steps(node.name, self._path(node))
        self._warnings |= submission.warnings
        self._unused |= submission.unused()
        for line in node.prepended:
            name = line.text.partition(" ")[0]
            winner = submission.macros.setting_of(name)
            if winner and winner.line not in node.prepended and f"$({name.lower()}" not in winner.line.text.lower():
                self._warnings[line.remark(f"{name} is ignored: the submit file sets it too. Use VARS APPEND")] = None
        return steps, "retry" in submission.macros.unset_names

    def _check_retry_macro(self, node: Node, first: list[Step], second: list[Step]) -> None:
        """Every attempt is the same request. That is harmless only if $(RETRY) just names the files of its streams."""
        if [_without_streams(step.job) for step in first] != [_without_streams(step.job) for step in second]:
            raise node.line.refusal("$(RETRY) cannot change between attempts. Read $GRID_ATTEMPT, which starts at 1")
        if first != second:
            self._warnings[node.line.remark("$(RETRY) is always 0, so each attempt adds to the same files")] = None


def _without_streams(job: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in job.items() if name not in ("stdout", "stderr")}
    return kept | {"groups": list(map(_without_streams, job.get("groups", ())))}
