"""Job files that the console reads itself. `gridconsole.client.jobfiles` reads one here, beside the files it names."""

from typing import Any

from msgspec import Struct

from gridconsole.client.transport import Transport


class JobFileReading(Struct):
    format: str
    name: str | None
    queue: str | None
    project: str | None
    task_count: int
    indices: list[int]
    max_running: int | None
    nodes: int
    cpus: int
    gpus: int
    gpu_model: str | None
    memory_mb: int | None
    time_limit_s: int | None
    attributes: dict[str, str]
    argv: list[list[str]] | None
    warnings: list[str]
    missing_files: list[str]
    steps: list[dict[str, Any]]


class SubmittedFile(Struct):
    job: int | None
    workflow: int | None
    url: str
    warnings: list[str]


class JobFileCalls(Transport):
    def read_job_file(self, text: str, **fields: Any) -> JobFileReading:
        """`fields` are the route's others, such as `folder`, `files` and `queue`."""
        return self._call(JobFileReading, "POST", "/job-files/read", {"text": text, **fields})

    def submit_job_file(self, text: str, **fields: Any) -> SubmittedFile:
        return self._call(SubmittedFile, "POST", "/job-files", {"text": text, **fields})
