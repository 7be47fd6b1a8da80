"""What jobs leave behind."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from typing import Any

import httpx
from msgspec import Struct

from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.records import Job, Page
from gridconsole.client.transfers import Patience, Tell
from gridconsole.client.transport import Transport


class Result(Struct):
    id: int
    task: int
    attempt: int
    name: str
    kind: str
    size: int
    digest: str
    executable: bool
    target: str
    to: str


class NamedStreams(Struct):
    task: int
    attempt: int
    stdout: str
    stderr: str
    stdout_size: int
    stderr_size: int


class Checkpoint(Struct):
    task: int
    attempt: int
    size: int
    digest: str
    saved_at: datetime


@dataclass
class Fetched:
    """Names are from `folder`. `problems` says of each file that could not be fetched why not."""

    folder: str
    written: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    size: int = 0
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def _from_byte(start: int, answer: httpx.Response) -> Iterator[bytes]:
    unwanted = 0 if answer.status_code == HTTPStatus.PARTIAL_CONTENT else start  # A proxy may ignore the range.
    for data in answer.iter_bytes():
        if len(data) > unwanted:
            yield data[unwanted:]
        unwanted = max(0, unwanted - len(data))


class ResultCalls(Transport):
    """Each `read_` method yields pieces from byte `start` on, and carries on after a break."""

    def results(self, job_id: int, *, task: int | None = None, limit: int = 100, offset: int = 0) -> Page[Result]:
        return self._call(Page[Result], "GET", f"/jobs/{job_id}/results", task=task, limit=limit, offset=offset)

    def named_streams(self, job_id: int, *, limit: int = 100, offset: int = 0) -> Page[NamedStreams]:
        return self._call(Page[NamedStreams], "GET", f"/jobs/{job_id}/named-streams", limit=limit, offset=offset)

    def checkpoints(self, job_id: int, *, limit: int = 100, offset: int = 0) -> Page[Checkpoint]:
        return self._call(Page[Checkpoint], "GET", f"/jobs/{job_id}/checkpoints", limit=limit, offset=offset)

    def read_result(self, job_id: int, file_id: int, start: int = 0, *, tell: Tell | None = None) -> Iterator[bytes]:
        return self._read("GET", f"/jobs/{job_id}/results/{file_id}", start, tell)

    def read_archive(
        self,
        job_id: int,
        task: int | None = None,
        start: int = 0,
        *,
        files: Iterable[int] = (),
        tell: Tell | None = None,
    ) -> Iterator[bytes]:
        """A tar archive of all the results, or of one task's, or of those whose ids are in `files`."""
        ids = ",".join(map(str, files)) or None
        return self._read("GET", f"/jobs/{job_id}/results.tar", start, tell, task=task, files=ids)

    def read_checkpoint(
        self, job_id: int, task: int = 0, start: int = 0, *, tell: Tell | None = None
    ) -> Iterator[bytes]:
        return self._read("GET", f"/jobs/{job_id}/checkpoints/{task}", start, tell)

    def read_stream(
        self, job_id: int, task: int, stream: str, attempt: int, start: int = 0, *, tell: Tell | None = None
    ) -> Iterator[bytes]:
        return self._read("GET", f"/jobs/{job_id}/tasks/{task}/{stream}", start, tell, attempt=attempt)

    def _read(self, method: str, path: str, start: int, tell: Tell | None, **query: Any) -> Iterator[bytes]:
        patience, version = Patience(tell), None
        while True:
            try:
                headers = {"Range": f"bytes={start}-", "Accept-Encoding": "identity"}
                with self._stream(method, path, headers, **query) as answer:
                    if version and version != answer.headers.get("ETag"):
                        raise GridError("It changed on the console during a break in its transfer. Fetch it again.")
                    version = answer.headers.get("ETag")
                    for data in _from_byte(start, answer):
                        start, patience.tries = start + len(data), 0
                        yield data
                return
            except Unreachable as error:
                patience.wait_or_raise(error)
            except GridError as error:
                if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return
                raise

    def fetch(
        self,
        job_id: int,
        folder: str | os.PathLike[str] = ".",
        *,
        task: int | None = None,
        checkpoints: bool = False,
        tell: Tell | None = None,
        strict: bool = True,
    ) -> Fetched:
        """Brings the job's results into the folder, and its streams if it named files for them.

        With `checkpoints`, it brings those instead, as tar archives. `tell` is given the name of each file as it
        starts. If a file cannot be fetched the rest still are, and then `GridError` is raised, unless not `strict`.
        """
        from gridconsole.client.fetching import fetch  # Most commands have no use for it.

        job = self._call(Job, "GET", f"/jobs/{job_id}")
        fetched = fetch(self, job, folder, task, checkpoints, tell or (lambda text: None))
        if strict and fetched.problems:
            raise GridError(" ".join(fetched.problems[:5]))
        return fetched
