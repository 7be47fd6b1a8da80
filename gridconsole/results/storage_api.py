from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Path, Query, Router, Schema, Status

from gridconsole.accounts.permissions import Action, require, signed_in
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import find_job
from gridconsole.results import listing, removal, usage
from gridconsole.results.requests import QuotaChange
from gridconsole.storage import quotas, services
from gridconsole.storage.requests import Digest
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Files"])


class StorageOut(Schema):
    """Sizes are in bytes."""

    user: str
    quota: int
    has_own_quota: bool
    used: int
    uploads: int
    output: int
    results: int
    checkpoints: int
    keep_days: dict[str, int | None] = Field(
        description="Of output, results, inputs and partial uploads. Null: no end."
    )


class JobFilesOut(Schema):
    job: int
    name: str
    state: Job.State
    finished_at: datetime | None
    output: int
    results: int
    checkpoints: int
    inputs: int = Field(description="These count once, among uploads, however many jobs use them.")
    expires_at: dict[str, datetime] = Field(description="Of its output, results and inputs, where that is known.")
    gone: dict[str, str] = Field(description="What has expired or been deleted, and when.")


class StoredUploadOut(Schema):
    digest: str
    name: str
    size: int
    stored: int = Field(description="Less than `size` if it was broken off.")
    used_at: datetime
    in_use: bool = Field(description="By a job or a package. It then neither expires nor can be deleted.")
    expires_at: datetime | None


class OwnerQuery(Paging):
    user: str = Field("", description="By default, you.")


@router.get("/storage", response=StorageOut)
def get_storage(request: HttpRequest, user: str = "") -> dict[str, Any]:
    return usage.standings([usage.find_owner(signed_in(request), user)])[0]


@router.get("/storage/users", response=Page[StorageOut])
def list_storage(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Those who use most come first."""
    return paging.of(usage.all_users(signed_in(request)))


@router.put("/users/{name}/quota", response=StorageOut)
def set_quota(request: HttpRequest, name: str, body: QuotaChange) -> dict[str, Any]:
    require(admin := signed_in(request), Action.MANAGE_QUOTAS)
    quotas.set_quota(admin, owner := usage.find_owner(admin, name), body.quota_mb)
    return usage.standings([owner])[0]


@router.get("/storage/jobs", response=Page[JobFilesOut])
def list_job_files(request: HttpRequest, query: Query[OwnerQuery]) -> dict[str, Any]:
    """Largest first."""
    page = query.of(usage.jobs_of(usage.find_owner(signed_in(request), query.user)))
    return page | {"items": usage.describe_jobs(page["items"])}


@router.get("/storage/uploads", response=Page[StoredUploadOut])
def list_uploads(request: HttpRequest, query: Query[OwnerQuery]) -> dict[str, Any]:
    """Largest first."""
    page = query.of(usage.uploads_of(usage.find_owner(signed_in(request), query.user)))
    return page | {"items": usage.describe_uploads(page["items"])}


@router.delete("/storage/uploads/{digest}", response={204: None})
def delete_upload(request: HttpRequest, digest: Path[Digest], user: str = "") -> Status[None]:
    services.delete_upload(me := signed_in(request), usage.find_owner(me, user), digest)
    return Status(204, None)


@router.get("/jobs/{int:job_id}/files", response=JobFilesOut)
def get_job_files(request: HttpRequest, job_id: int) -> dict[str, Any]:
    return usage.describe_jobs([listing.files_of(find_job(signed_in(request), job_id, Action.INSPECT_JOB))])[0]


@router.delete("/jobs/{int:job_id}/files", response={204: None})
def delete_job_files(request: HttpRequest, job_id: int) -> Status[None]:
    """Its output, results, checkpoints and inputs, once it has finished."""
    removal.delete_files(signed_in(request), job_id)
    return Status(204, None)
