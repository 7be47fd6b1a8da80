"""Saying which git repository a package comes from. `polling.py` then follows it."""

from django.db import transaction
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.packages import access, git, publishing
from gridconsole.packages.models import Package, Repository
from gridconsole.packages.requests import Named, Watch
from gridconsole.ui.refusals import Conflict


@transaction.atomic
def watch(user: User, name: str, request: Watch) -> Package:
    require(user, Action.WATCH_REPOSITORY)
    package = publishing.claim(user, Named.checked(name=name).name)
    if not package.watch:
        access.require_publisher(user, package)
    url, credentials = git.split_credentials(request.url)
    if package.watch and package.watch.url == request.url:  # As it is shown, without them.
        credentials = package.watch.credentials
    source = {"url": url, "ref": request.ref, "folder": request.folder, "every_s": request.every_s}
    Repository(package=package, credentials=credentials, **source).save()
    audit.record(user, "watched a repository for", "package", package, audit.describe(source))
    return access.find(user, name)


def _watched(user: User, name: str) -> Package:
    if not (package := access.find(user, name)).watch:
        raise Conflict(f"{package} does not come from a git repository.")
    return package


@transaction.atomic
def unwatch(user: User, name: str) -> None:
    require(user, Action.WATCH_REPOSITORY)
    Repository.objects.filter(package=(package := _watched(user, name))).delete()
    audit.record(user, "stopped watching for", "package", package)


def check_soon(user: User, name: str) -> Package:
    package = _watched(user, name)
    require(user, Action.MANAGE_PACKAGE, package.owner_id)
    Repository.objects.filter(package=package).update(due_at=timezone.now())
    return access.find(user, name)
