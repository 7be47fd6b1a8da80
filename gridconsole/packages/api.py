from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status

from gridconsole.accounts.permissions import signed_in
from gridconsole.packages import access, publishing, services, uses, watching
from gridconsole.packages.models import Circle, Package, Version
from gridconsole.packages.requests import NewVersion, PackageChange, Watch
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Packages"])


class PackageVersionOut(Schema):
    package: str
    version: str
    digest: str
    size: int
    files: int
    commit: str
    publisher: str
    published_at: datetime
    nodes: int = Field(description="How many online nodes have it.")


class PackageVersionUseOut(PackageVersionOut):
    unfinished_jobs: int


class PublishedOut(PackageVersionOut):
    is_new: bool = Field(description="False if these files were a version already. It is the newest either way.")


class RepositoryOut(Schema):
    url: str = Field(description="Without its user and password.")
    has_credentials: bool
    ref: str
    folder: str
    every_s: int
    is_being_checked: bool
    checked_at: datetime | None
    error: str = Field(description="Of the last check.")


class PackageOut(Schema):
    name: str
    owner: str
    description: str
    project: str | None
    used_by: Circle
    published_by: Circle
    on_every_node: bool
    newest: PackageVersionOut | None
    repository: RepositoryOut | None


class PackageJobOut(Schema):
    id: int
    name: str
    owner: str = Field(validation_alias="owner.username")
    state: str
    version: str


def _version(package: Package, version: Version, holders: uses.Holders) -> dict[str, Any]:
    named = {"package": package.name, "version": version.label, "nodes": holders.of(version)}
    return {name: getattr(version, name) for name in PackageVersionOut.model_fields.keys() - named.keys()} | named


def _package(package: Package, holders: uses.Holders | None = None) -> dict[str, Any]:
    named = {
        "owner": package.owner.username,
        "project": package.project and package.project.name,
        "newest": package.newest and _version(package, package.newest, holders or uses.Holders()),
        "repository": package.watch,
    }
    return {name: getattr(package, name) for name in PackageOut.model_fields.keys() - named.keys()} | named


@router.get("/packages", response=Page[PackageOut])
def list_packages(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Those that you may use, or for an operator, all."""
    page, holders = paging.of(access.visible(signed_in(request))), uses.Holders()
    return page | {"items": [_package(each, holders) for each in page["items"]]}


@router.get("/packages/{name}", response=PackageOut)
def get_package(request: HttpRequest, name: str) -> dict[str, Any]:
    return _package(access.find(signed_in(request), name))


@router.patch("/packages/{name}", response=PackageOut)
def change_package(request: HttpRequest, name: str, body: PackageChange) -> dict[str, Any]:
    return _package(services.change(signed_in(request), name, body))


@router.delete("/packages/{name}", response={204: None})
def remove_package(request: HttpRequest, name: str) -> None:
    """With all its versions, unless an unfinished job needs one. The name stays its owner's."""
    services.remove(signed_in(request), name)


@router.post("/packages/{name}/versions", response={200: PublishedOut, 201: PublishedOut})
def publish(request: HttpRequest, name: str, body: NewVersion) -> Status[dict[str, Any]]:
    """The first version makes the package, as yours alone."""
    version, is_new = publishing.publish(signed_in(request), name, body)
    return Status(201 if is_new else 200, _version(version.package, version, uses.Holders()) | {"is_new": is_new})


@router.get("/packages/{name}/versions", response=Page[PackageVersionUseOut])
def list_versions(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Newest first."""
    package = access.find(signed_in(request), name)
    page, holders, jobs = paging.of(package.kept_versions()), uses.Holders(), uses.unfinished_jobs(package)
    items = [_version(package, v, holders) | {"unfinished_jobs": jobs.get(v.digest, 0)} for v in page["items"]]
    return page | {"items": items}


@router.delete("/packages/{name}/versions/{version}", response={204: None})
def remove_version(request: HttpRequest, name: str, version: str) -> None:
    """Not the newest, nor one that an unfinished job needs."""
    services.remove_version(signed_in(request), name, version)


@router.get("/packages/{name}/jobs", response=Page[PackageJobOut])
def list_package_jobs(request: HttpRequest, name: str, paging: Query[Paging]) -> dict[str, Any]:
    """Those that use it and that you may inspect, newest first."""
    user = signed_in(request)
    return paging.of(uses.jobs_shown_to(user, access.find(user, name)))


@router.put("/packages/{name}/repository", response=PackageOut)
def watch_repository(request: HttpRequest, name: str, body: Watch) -> dict[str, Any]:
    """From now on, each new commit becomes a version."""
    return _package(watching.watch(signed_in(request), name, body))


@router.delete("/packages/{name}/repository", response={204: None})
def stop_watching(request: HttpRequest, name: str) -> None:
    watching.unwatch(signed_in(request), name)


@router.post("/packages/{name}/check", response=PackageOut)
def check_repository(request: HttpRequest, name: str) -> dict[str, Any]:
    """The worker looks within seconds. `repository.is_being_checked` is true until it is done."""
    return _package(watching.check_soon(signed_in(request), name))
