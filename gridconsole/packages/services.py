"""Sharing and removing packages."""

from django.db import transaction
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.projects import project_of
from gridconsole.formats.text import counted
from gridconsole.packages import access, uses
from gridconsole.packages.models import Circle, Package, Repository, Version
from gridconsole.packages.requests import PackageChange
from gridconsole.storage import holdings
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

_MOST_NAMED = 5


def _locked(user: User, name: str) -> Package:
    package = access.find(user, name)
    require(user, Action.MANAGE_PACKAGE, package.owner_id)
    return Package.objects.select_for_update().get(id=package.id)


@transaction.atomic
def change(user: User, name: str, request: PackageChange) -> Package:
    package, given = _locked(user, name), request.given()
    if "project" in given:
        given["project"] = project_of(package.owner, request.project) if request.project else None
    changes = {field: value for field, value in given.items() if getattr(package, field) != value}
    if changes.get("used_by") == Circle.EVERYONE or changes.get("on_every_node"):
        require(user, Action.SPREAD_PACKAGE)
    for field, value in changes.items():
        setattr(package, field, value)
    if package.published_by == Circle.PROJECT and changes.keys() & {"published_by", "project"}:
        require(user, Action.PUBLISH_PACKAGE, package.owner_id)
    if Circle.PROJECT in (package.used_by, package.published_by) and not package.project:
        raise Refusal({"project": "is needed, for its members to use the package or publish to it"})
    if (package.published_by, package.used_by) == (Circle.PROJECT, Circle.OWNER):
        raise Refusal({"used_by": "must include the project, if its members are to publish"})
    if changes:
        package.needs_refresh |= bool(changes.get("on_every_node"))
        package.save()
        if "used_by" in changes or "on_every_node" in changes:
            package.offers.all().delete()
        audit.record(user, "changed", "package", package, audit.describe(changes))
    return access.find(user, name)


@transaction.atomic
def remove_version(user: User, name: str, label: str) -> None:
    package = _locked(user, name)
    if (version := package.kept_versions().filter(label=label.replace("\0", " ")).first()) is None:
        raise NotFound(f"{package} has no version {label[:100]!r}.")
    if version.id == package.newest_id:
        raise Conflict(f"{version} is the newest version. Publish another first, or remove the whole package.")
    _require_unused(package, version)
    discard(user, version)


def discard(actor: User | str, version: Version) -> None:
    _empty(version)
    audit.record(actor, "removed a version of", "package", version.package, f"version {version.label}")


def _empty(version: Version) -> None:
    """A job that is submitted at this very moment is safe all the same, since it keeps its own hold on the bytes."""
    Version.objects.filter(id=version.id).update(blob=None)
    holdings.let_go(version.package.owner if version.commit else version.publisher, [version.digest])


@transaction.atomic
def remove(user: User, name: str) -> None:
    """The name stays its owner's."""
    package = _locked(user, name)
    _require_unused(package)
    for version in (versions := list(package.kept_versions())):
        _empty(version)
    Repository.objects.filter(package=package).delete()
    package.offers.all().delete()
    private = {"used_by": Circle.OWNER, "published_by": Circle.OWNER, "on_every_node": False, "project": None}
    Package.objects.filter(id=package.id).update(removed_at=timezone.now(), newest=None, description="", **private)
    audit.record(user, "removed", "package", package, counted(len(versions), "version"))


def _require_unused(package: Package, version: Version | None = None) -> None:
    jobs = uses.jobs_using(package, [version.digest] if version else None).filter(finished_at=None)
    if count := jobs.count():
        ids = ", ".join(map(str, jobs.values_list("id", flat=True)[:_MOST_NAMED])) + "…" * (count > _MOST_NAMED)
        raise Conflict(f"{version or package} is needed by {counted(count, 'unfinished job')} ({ids}).")
