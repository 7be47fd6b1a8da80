import posixpath
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponseBase
from django.utils.http import quote_etag
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import Action, signed_in
from gridconsole.jobs.download import BINARY, Content, download
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import find_job
from gridconsole.jobs.task_list import find_task
from gridconsole.results import listing
from gridconsole.results.archive import Archive
from gridconsole.results.models import ResultFile
from gridconsole.storage.reading import Stored
from gridconsole.ui.inputs import matching
from gridconsole.ui.refusals import NotFound, Refusal
from gridconsole.ui.rest import Page, Paging, sends_file

router = Router(tags=["Files"])
_DOWNLOAD = sends_file("application/octet-stream", in_ranges=True)


class ResultOut(Schema):
    id: int
    task: int
    attempt: int
    name: str
    kind: ResultFile.Kind = Field(description="A folder is listed only if it is empty.")
    size: int
    digest: str = Field(description="A file's SHA-256.")
    executable: bool
    target: str = Field(description="Of a link.")
    to: str = Field(description="Where the job wanted it, if that is outside its folder.")


class NamedStreamsOut(Schema):
    """The files that an attempt's streams were to go to, from the job's folder. Empty if it named none."""

    task: int
    attempt: int
    stdout: str
    stderr: str
    stdout_size: int  # Each is -1 if the stream is on a bridged pool's front end.
    stderr_size: int


class CheckpointOut(Schema):
    task: int = Field(validation_alias="task_index")
    attempt: int = Field(validation_alias="attempt_number")
    size: int = Field(validation_alias="blob.size")
    digest: str = Field(validation_alias="blob_id")
    saved_at: datetime


class ResultQuery(Paging):
    task: int | None = None


class ArchiveQuery(Schema):
    task: int | None = None
    files: Annotated[str, matching(r"([0-9]{1,18}(,[0-9]{1,18}){0,499})?", "at most 500 ids, with commas")] = Field(
        "", description="Only the results with these ids."
    )


def _inspected(request: HttpRequest, job_id: int, task: int | None = None) -> Job:
    job = find_job(signed_in(request), job_id, Action.INSPECT_JOB)
    if task is not None:
        find_task(job, task)
    return job


def _absent(job: Job, what: str) -> Refusal:
    if fate := listing.files_of(job).fate_of("results"):
        return Refusal(f"The results of job {job.id} {fate}.", HTTPStatus.GONE)
    return NotFound(f"Job {job.id} has no {what}.")


def _sent(request: HttpRequest, content: Content, version: str, name: str) -> HttpResponseBase:
    """A browser resumes a download only if it has a tag, by which to ask for the rest of those same bytes."""
    tag = quote_etag(version)
    wanted = request.headers.get("Range", "") if request.headers.get("If-Range", tag) == tag else ""
    response = download(content, wanted, name, BINARY)
    response["ETag"] = tag
    response["Cache-Control"] = "private, no-cache"
    return response


@router.get("/jobs/{int:job_id}/results", response=Page[ResultOut])
def list_results(request: HttpRequest, job_id: int, query: Query[ResultQuery]) -> dict[str, Any]:
    """The files that its tasks have kept, in the order that they arrived."""
    return query.of(listing.results_of(_inspected(request, job_id, query.task), query.task))


@router.get("/jobs/{int:job_id}/results/{int:file_id}", url_name="result", openapi_extra=_DOWNLOAD)
def get_result(request: HttpRequest, job_id: int, file_id: int) -> HttpResponseBase:
    """Supports `Range`."""
    job = _inspected(request, job_id)
    if (found := listing.results_of(job).filter(id=file_id, kind=ResultFile.Kind.FILE).first()) is None:
        raise _absent(job, f"result file {file_id}")
    return _sent(request, found.content, found.digest, posixpath.basename(found.name))


@router.get("/jobs/{int:job_id}/results.tar", url_name="results-archive", openapi_extra=_DOWNLOAD)
def get_archive(request: HttpRequest, job_id: int, query: Query[ArchiveQuery]) -> HttpResponseBase:
    """Every result of the job, or of one task. Supports `Range`."""
    job, task = _inspected(request, job_id, query.task), query.task
    rows = listing.results_of(job, task)
    if query.files:
        rows = rows.filter(id__in=map(int, query.files.split(",")))
    if not rows.exists():
        raise _absent(job, "such results" if query.files else "results" if task is None else f"results of task {task}")
    archive, of_task = Archive(job, rows), "" if task is None else f"-task-{task}"
    return _sent(request, archive, archive.version, f"job-{job.id}{of_task}-results.tar")


@router.get("/jobs/{int:job_id}/named-streams", response=Page[NamedStreamsOut])
def list_named_streams(request: HttpRequest, job_id: int, paging: Query[Paging]) -> dict[str, Any]:
    """For each attempt of each task that has ended, if the job asked for `stdout` or `stderr` in a file."""
    job = _inspected(request, job_id)
    page = paging.of(listing.attempts_with_named_streams(job))
    return page | {"items": listing.named_streams(job, page["items"])}


@router.get("/jobs/{int:job_id}/checkpoints", response=Page[CheckpointOut])
def list_checkpoints(request: HttpRequest, job_id: int, paging: Query[Paging]) -> dict[str, Any]:
    """The latest of each task that has not completed."""
    return paging.of(listing.checkpoints_of(_inspected(request, job_id)))


@router.get("/jobs/{int:job_id}/checkpoints/{int:task}", url_name="checkpoint", openapi_extra=_DOWNLOAD)
def get_checkpoint(request: HttpRequest, job_id: int, task: int) -> HttpResponseBase:
    """A tar archive. Supports `Range`."""
    job = _inspected(request, job_id, task)
    if (found := listing.checkpoints_of(job).filter(task_index=task).first()) is None:
        raise _absent(job, f"checkpoint of task {task}")
    content = Stored(found.blob_id, found.blob.size)
    return _sent(request, content, content.digest, f"job-{job.id}-task-{task}-checkpoint.tar")
