"""What a bridge needs of a scheduler."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import quote

from gridagent.bridges.job_folder import JobFolder
from gridagent.runner.identity import Identity
from gridconsole.bridge_protocol import (
    Act,
    Change,
    Diagnosis,
    JobNews,
    NodeFacts,
    Settings,
    SetupCheck,
    Submit,
    Tasks,
    TaskState,
)
from gridconsole.formats.accounting.records import Record
from gridconsole.formats.indices import format_indices, merged
from gridconsole.formats.text import one_line

_RUNS_AT_ONCE = 5000


class NoHistory(Exception):
    """The scheduler keeps none, as against failing to answer."""


@dataclass
class Machines:
    nodes: list[NodeFacts]
    settings: Settings | None  # None if they could not be read.
    queues: list[str]  # The sources of jobs.
    problem: str = ""  # Why this is only a part.


@dataclass
class Listing:
    jobs: dict[str, JobNews] = field(default_factory=dict)
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)
    problem: str = ""  # Why this is only a part.

    def note(self, diagnosis: Diagnosis) -> str:
        self.diagnoses[key := digest_of(diagnosis.summary)] = diagnosis
        return key


@dataclass
class History:
    jobs: dict[str, JobNews] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    has_every_start: bool = False  # As against a file that is rotated away.


class Adapter(Protocol):
    """Each method may raise `Failed`. They are called from several threads."""

    queues: Sequence[str]  # The sources of jobs that are known without asking.

    def title(self, source: str) -> str: ...

    def machines(self) -> Machines: ...

    def listing(self, source: str) -> Listing: ...

    def history(self, source: str, since: float, until: float) -> History:
        """The tasks that ended between these times. May raise `NoHistory`."""

    def check(self) -> list[SetupCheck]: ...

    def submit(self, order: Submit, folder: JobFolder) -> tuple[str, str]:
        """The new job's source and key. Raises `Unanswered` if the scheduler may have taken it."""

    def act(self, orders: Sequence[Act], account: Identity | None) -> None:
        """They differ only in their jobs."""

    def change(self, order: Change) -> None: ...

    def check_readable(self, source: str) -> None:
        """Fails if the files of that source's jobs are not on this machine."""


def clean(text: str, most: int = 200) -> str:
    return one_line(text[: 4 * most])[:most]


def check(name: str, problem: str | bool, if_passed: str) -> SetupCheck:
    return SetupCheck(name, not problem, clean(str(problem or if_passed), 1000))


def quoted_path(path: str) -> str:
    return "" if path == os.devnull else quote(os.fsencode(path))


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


def alike(runs: Sequence[range], state: TaskState, reason: str = "") -> Iterator[Tasks]:
    whole = merged(runs)
    for first in range(0, len(whole), _RUNS_AT_ONCE):
        yield Tasks(format_indices(whole[first : first + _RUNS_AT_ONCE]), state, reason)
