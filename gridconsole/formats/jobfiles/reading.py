"""What every reader of a job file is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from gridconsole.formats.quantities import format_bytes

MAX_SCRIPT_BYTES = 256 * 1024
MAX_FILE_BYTES = 16 * 1024**2  # Of a job file, and of each that it includes or takes items from.

Format = Literal["htcondor", "slurm", "pbs", "dagman", "workflow", "script"]


class Remark(NamedTuple):
    text: str
    line: int | None = None
    file: str = ""  # If it is not the one that was submitted.

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, f"line {self.line}" if self.line else ""]))
        return f"{place}: {self.text}" if place else self.text


class JobFileError(ValueError):
    """The file cannot be run as it asks."""

    def __init__(self, text: str, line: int | None = None, file: str = "") -> None:
        self.remark = Remark(text, line, file)
        super().__init__(str(self.remark))


class Files(Protocol):
    """The submitter's files: their disk for `grid`, and what was dropped with the job file in a browser.

    Paths are absolute, or relative to `Surroundings.folder`. A reader reaches files in no other way.
    """

    def read(self, path: str) -> bytes:
        """Raises `OSError`, also for one above `MAX_FILE_BYTES`."""

    def glob(self, pattern: str) -> list[str]:
        """In order, spelt as the pattern is."""

    def kind_of(self, path: str) -> Literal["file", "folder"] | None: ...


class Allowance:
    """Told of the work of one submission, over all its files. This one leaves the readers' own limits to apply."""

    def spend(self, *, operations: int = 0, length: int = 0, listed_tasks: int = 0) -> None:
        """May raise `JobFileError`."""

    def check_graph(self, steps: int, edges: int = 0) -> None:
        """May raise `JobFileError`."""


@dataclass(frozen=True)
class Surroundings:
    files: Files
    file_name: str = ""  # Empty if it was pasted or piped.
    folder: str = ""  # Absolute. Empty if there is none, as may be in a browser; tasks then run in scratch.
    env: Mapping[str, str] = field(default_factory=dict)  # What the submitter would carry. A reader picks from it.
    user: str = ""
    host: str = ""
    login: Mapping[str, str] = field(default_factory=dict)  # HOME and the like: never carried, but a file may ask.
    allowance: Allowance = field(default_factory=Allowance)


@dataclass
class Step:
    """One job, as an item of `steps` in `POST /workflows`.

    `job` is the body of `POST /jobs`, except that an input may have a `source` in `Files`, a file or a folder, in place
    of its `digest`. Whoever submits it uploads that first.
    """

    name: str
    job: dict[str, Any]
    after: list[dict[str, Any]] = field(default_factory=list)  # As the job's own `after`, with `step` for `job`.
    part_of: str = ""  # An earlier step, whose id this one's `%{job}` gives.


@dataclass
class Reading:
    format: Format
    steps: list[Step]  # One, unless it is a graph, or its tasks ask for different resources.
    warnings: list[Remark] = field(default_factory=list)
    name: str = ""  # Of the workflow, if it becomes one.


def plain_script(text: str) -> str:
    if len(text) > MAX_SCRIPT_BYTES or len(text.encode(errors="replace")) > MAX_SCRIPT_BYTES:
        raise JobFileError(f"a script may be at most {format_bytes(MAX_SCRIPT_BYTES)}. Keep data in files of its own")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
