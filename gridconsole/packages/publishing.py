"""Making versions."""

import tempfile
from typing import IO, NamedTuple

from django.db import transaction
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats import archives, repacking
from gridconsole.packages import access
from gridconsole.packages.models import Package, Version
from gridconsole.packages.requests import Named, NewVersion
from gridconsole.storage import holdings, quotas
from gridconsole.storage.models import Blob
from gridconsole.storage.reading import open_blob
from gridconsole.storage.services import store
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, Refusal


class Content(NamedTuple):
    blob: Blob
    files: int


class Published(NamedTuple):
    version: Version
    is_new: bool


def publish(user: User, name: str, request: NewVersion) -> Published:
    check_name(user, name)
    holdings.sizes_of_uploads(user, [request.digest], "digest")
    upload = Blob.objects.get(digest=request.digest)
    try:
        with open_blob(upload) as file:
            is_packed = repacking.is_packed(file, limits_of(user), unwrap=request.unwrap)
            content = Content(upload, _count_files(file)) if is_packed else repacked(user, file, name, request.unwrap)
    except archives.ArchiveError as error:
        raise Refusal({"digest": f"this cannot be a package: {error}"}) from None
    try:
        with transaction.atomic():
            package = claim(user, name)
            check_name(user, name)  # Again, now that nobody else can change it.
            return add_version(package, content, user, request.version or "")
    finally:
        if content.blob != upload:
            holdings.let_go(user, [content.blob.digest])


def check_name(user: User, name: str) -> None:
    """Refuses unless the user may upload a version under it."""
    require(user, Action.SUBMIT)
    Named.checked(name=name)
    if (package := Package.objects.filter(name__iexact=name).first()) is None:
        return
    access.require_publisher(user, package)
    if package.watch:
        raise Conflict(f"{package} comes from a git repository. Commit there, or have an admin stop watching it.")


def claim(user: User, name: str) -> Package:
    """The package of that name, which is made if need be, and locked until the transaction ends."""
    named = Package.objects.select_for_update()
    package, _ = named.get_or_create(name__iexact=name, defaults={"name": name, "owner": user})
    if package.removed_at:
        package.removed_at = None
        package.save(update_fields=["removed_at"])
    return package


def limits_of(owner: User) -> archives.Limits:
    return archives.LIMITS._replace(size=quotas.quota_of(owner))


def _count_files(tar: IO[bytes]) -> int:
    if count := sum(not member.isdir() for member in archives.members(tar, compressed=False)):
        return count
    raise archives.ArchiveError("it has no files")


def repacked(owner: User, archive: IO[bytes], name: str, unwrap: bool = False) -> Content:
    """It is stored as an upload of the owner's, which is how a version comes to count against a quota."""
    with tempfile.TemporaryFile() as tar:
        repacking.repack(archive, tar, limits_of(owner), unwrap=unwrap)
        files = _count_files(tar)
        return Content(store(owner, tar, name), files)


def add_version(package: Package, content: Content, publisher: User | str, label: str, commit: str = "") -> Published:
    """The package is locked. Bytes that it has had before become its newest again, under their old label."""
    digest = content.blob.digest
    if label and package.versions.filter(label=label).exclude(digest=digest).exists():
        raise Conflict({"version": f"{package}@{label} is taken by other files, and a version never changes"})
    version = package.versions.filter(digest=digest).first()
    if version and version.blob_id and label not in ("", version.label) and not commit:
        raise Conflict({"version": f"these very files are already {version}, so no version {label} was made"})
    if version and not version.blob_id and label:
        version = package.versions.filter(label=label).first()
    is_new = version is None or version.blob_id is None
    if version is None:
        version = Version(package=package, label=label or _next_label(package), digest=digest)
        version.size, version.files = content.blob.size, content.files
    if is_new:  # These say whose quota it counts against.
        version.publisher, version.commit = str(publisher), commit
    if is_new or version.id != package.newest_id:
        version.blob, version.published_at = content.blob, timezone.now()
        version.save()
        Package.objects.filter(id=package.id).update(newest=version, needs_refresh=True)
        audit.record(publisher, "published", "package", package, f"version {version.label}, {digest[:12]}")
        live.nudge_pages()
    return Published(version, is_new)


def _next_label(package: Package) -> str:
    numbered = package.versions.filter(label__regex=r"^[0-9]{1,50}$", commit="").values_list("label", flat=True)
    return str(max(map(int, numbered), default=0) + 1)
