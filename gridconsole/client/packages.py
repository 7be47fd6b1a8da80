"""Packages: their records, and a method for each of their routes."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import IO, Literal, TypedDict, Unpack

from msgspec import Struct

from gridconsole.client.errors import GridError
from gridconsole.client.records import Page
from gridconsole.client.transfers import TransferCalls
from gridconsole.client.transport import segment


class PackageVersion(Struct):
    package: str
    version: str
    digest: str
    size: int
    files: int
    commit: str
    publisher: str
    published_at: datetime
    nodes: int


class PackageVersionUse(PackageVersion):
    unfinished_jobs: int


class Published(PackageVersion):
    is_new: bool


class Repository(Struct):
    url: str
    has_credentials: bool
    ref: str
    folder: str
    every_s: int
    is_being_checked: bool
    checked_at: datetime | None
    error: str


class Package(Struct):
    name: str
    owner: str
    description: str
    project: str | None
    used_by: str
    published_by: str
    on_every_node: bool
    newest: PackageVersion | None
    repository: Repository | None


class PackageJob(Struct):
    id: int
    name: str
    owner: str
    state: str
    version: str


class PackageChanges(TypedDict, total=False):
    description: str
    project: str | None
    used_by: Literal["owner", "project", "everyone"]
    published_by: Literal["owner", "project"]
    on_every_node: bool


def _pack(path: str, target: IO[bytes], unwrap: bool, tell: Callable[[str], None]) -> None:
    from gridconsole.client.folders import contents_of  # Slow to import, and most commands have no use for them.
    from gridconsole.formats import archives, repacking

    if not os.path.isdir(path):
        with open(path, "rb") as file:
            repacking.repack(file, target, unwrap=unwrap)
        return
    contents = contents_of(path)
    if left_out := contents.left_out_in_words:
        tell(f"Leaving out {left_out}.")
    archives.pack(sorted([*contents.large, *contents.rest], key=lambda entry: entry.name.split("/")), target)


class PackageCalls(TransferCalls):
    def publish(
        self,
        name: str,
        path: str | os.PathLike[str],
        version: str | None = None,
        *,
        unwrap: bool = True,
        tell: Callable[[str], None] = lambda news: None,
    ) -> Published:
        """`path` is a folder, or a tar or zip archive. With `unwrap`, an archive of one folder gives its contents."""
        with tempfile.TemporaryFile() as tar:
            try:
                _pack(os.fspath(path), tar, unwrap, tell)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                raise GridError(f"Cannot publish {os.fspath(path)}: {cause}.") from None
            tar.seek(0)
            body = {"digest": hashlib.file_digest(tar, "sha256").hexdigest(), "version": version, "unwrap": False}
            try:  # A name that will be refused is refused before anything is sent.
                return self._add_version(name, body)
            except GridError as error:
                if "digest" not in error.fields:
                    raise
            self.upload(tar, name=name, tell=tell)
        return self._add_version(name, body)

    def _add_version(self, name: str, body: Mapping[str, object]) -> Published:
        return self._call(Published, "POST", f"/packages/{segment(name)}/versions", body)

    def packages(self, *, limit: int = 100, offset: int = 0) -> Page[Package]:
        return self._call(Page[Package], "GET", "/packages", limit=limit, offset=offset)

    def package(self, name: str) -> Package:
        return self._call(Package, "GET", f"/packages/{segment(name)}")

    def change_package(self, name: str, **changes: Unpack[PackageChanges]) -> Package:
        return self._call(Package, "PATCH", f"/packages/{segment(name)}", changes)

    def remove_package(self, name: str) -> None:
        self._send("DELETE", f"/packages/{segment(name)}")

    def package_versions(self, name: str, *, limit: int = 100, offset: int = 0) -> Page[PackageVersionUse]:
        answer = Page[PackageVersionUse]
        return self._call(answer, "GET", f"/packages/{segment(name)}/versions", limit=limit, offset=offset)

    def remove_package_version(self, name: str, version: str) -> None:
        self._send("DELETE", f"/packages/{segment(name)}/versions/{segment(version)}")

    def package_jobs(self, name: str, *, limit: int = 100, offset: int = 0) -> Page[PackageJob]:
        return self._call(Page[PackageJob], "GET", f"/packages/{segment(name)}/jobs", limit=limit, offset=offset)

    def watch_repository(
        self, name: str, url: str, *, ref: str = "", folder: str = "", every_s: int | str = 60
    ) -> Package:
        body = {"url": url, "ref": ref, "folder": folder, "every_s": every_s}
        return self._call(Package, "PUT", f"/packages/{segment(name)}/repository", body)

    def stop_watching(self, name: str) -> None:
        self._send("DELETE", f"/packages/{segment(name)}/repository")

    def check_repository(self, name: str) -> Package:
        """Answers at once. `repository.is_being_checked` is true until the worker is done."""
        return self._call(Package, "POST", f"/packages/{segment(name)}/check")
