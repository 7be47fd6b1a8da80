"""What is stored on the console, and the quota for it."""

from datetime import datetime

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment


class Storage(Struct):
    """Sizes are in bytes."""

    user: str
    quota: int
    has_own_quota: bool
    used: int
    uploads: int
    output: int
    results: int
    checkpoints: int
    keep_days: dict[str, int | None]


class JobFiles(Struct):
    job: int
    name: str
    state: str
    finished_at: datetime | None
    output: int
    results: int
    checkpoints: int
    inputs: int
    expires_at: dict[str, datetime]
    gone: dict[str, str]


class StoredUpload(Struct):
    digest: str
    name: str
    size: int
    stored: int
    used_at: datetime
    in_use: bool
    expires_at: datetime | None


class StorageCalls(Transport):
    """`user` is by default you."""

    def storage(self, user: str = "") -> Storage:
        return self._call(Storage, "GET", "/storage", user=user)

    def storage_by_user(self, *, limit: int = 100, offset: int = 0) -> Page[Storage]:
        return self._call(Page[Storage], "GET", "/storage/users", limit=limit, offset=offset)

    def storage_by_job(self, user: str = "", *, limit: int = 100, offset: int = 0) -> Page[JobFiles]:
        return self._call(Page[JobFiles], "GET", "/storage/jobs", user=user, limit=limit, offset=offset)

    def uploads(self, user: str = "", *, limit: int = 100, offset: int = 0) -> Page[StoredUpload]:
        return self._call(Page[StoredUpload], "GET", "/storage/uploads", user=user, limit=limit, offset=offset)

    def delete_upload(self, digest: str, user: str = "") -> None:
        self._send("DELETE", f"/storage/uploads/{segment(digest)}", user=user)

    def job_files(self, job_id: int) -> JobFiles:
        return self._call(JobFiles, "GET", f"/jobs/{job_id}/files")

    def delete_job_files(self, job_id: int) -> None:
        self._send("DELETE", f"/jobs/{job_id}/files")

    def set_quota(self, user: str, quota_mb: int | str | None) -> Storage:
        """None goes back to the site's default."""
        return self._call(Storage, "PUT", f"/users/{segment(user)}/quota", {"quota_mb": quota_mb})
