from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.formats.jobfiles.reading import Format, JobFileError
from gridconsole.formats.jobfiles.summary import summarise
from gridconsole.jobfiles.requests import JobFileRequest
from gridconsole.jobfiles.services import JobFile
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.models import Job
from gridconsole.ui.refusals import Refusal
from gridconsole.workflows.forewarning import workflow_warnings

router = Router(tags=["Job files"])
_TASKS_LISTED = 1000


class JobFileReadingOut(Schema):
    """The amounts are for each node of one task, and in a graph they are the first step's."""

    format: Format
    name: str | None
    queue: str | None
    project: str | None
    task_count: int
    indices: list[int] = Field(description=f"The first {_TASKS_LISTED:,}.")
    max_running: int | None
    nodes: int
    cpus: int
    gpus: int
    gpu_model: str | None
    memory_mb: int | None
    time_limit_s: int | None
    attributes: dict[str, str]
    argv: list[list[str]] | None = Field(description="Of the same tasks. Null for a script.")
    warnings: list[str]
    missing_files: list[str] = Field(description="Those that it would send, and that are not in `files`.")
    steps: list[Any] = Field(description="As in `POST /workflows`, but an input has a `source` and no `digest`.")


class SubmittedFileOut(Schema):
    job: int | None
    workflow: int | None = Field(description="In place of `job`, if it became several.")
    url: str
    warnings: list[str]


@router.post("/job-files/read", response=JobFileReadingOut)
def read_job_file(request: HttpRequest, body: JobFileRequest) -> dict[str, Any]:
    """How it is understood. Nothing is submitted or stored. A refusal is a 422 that names the line."""
    try:
        file = JobFile(signed_in(request), body)
    except JobFileError as error:
        raise Refusal({"text": str(error)}) from None
    return summarise(file.reading, _TASKS_LISTED) | {"missing_files": file.missing}


@router.post("/job-files", response={201: SubmittedFileOut})
def submit_job_file(request: HttpRequest, body: JobFileRequest) -> dict[str, Any]:
    try:
        file = JobFile(signed_in(request), body)
        made = file.submit()
    except JobFileError as error:
        raise Refusal({"text": str(error)}) from None
    warnings = list(map(str, file.reading.warnings))
    if isinstance(made, Job):
        return {"job": made.id, "workflow": None, "url": made.url, "warnings": [*warnings, *submission_warnings(made)]}
    return {"job": None, "workflow": made.id, "url": made.url, "warnings": [*warnings, *workflow_warnings(made)]}
