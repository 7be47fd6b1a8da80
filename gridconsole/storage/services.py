"""A user's own uploads."""

import hashlib
from typing import IO

from django.db import transaction
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import one_line
from gridconsole.storage import collection, holdings, uploads
from gridconsole.storage.models import Blob, Holding, Upload
from gridconsole.storage.reading import MAX_PIECE_BYTES
from gridconsole.ui.refusals import Conflict, NotFound, Refusal


def receive(user: User, digest: str, position: uploads.Position, data: bytes, name: str = "") -> int:
    """Takes the next piece, and returns the offset to go on from, which is the size once the user holds the blob."""
    require(user, Action.SUBMIT)
    return uploads.retrying(lambda: _receive(user, digest, position, data, one_line(name)[-200:]))


def _receive(owner: User, digest: str, position: uploads.Position, data: bytes, name: str) -> int:
    if (size := holdings.renew(owner, [digest]).get(digest)) is not None:
        if size != position.size:
            raise Refusal({"size": f"is {position.size:,}, and what you sent with this digest has {size:,} bytes"})
        return size
    upload = uploads.begin(owner, digest, position.size, name=name)
    uploads.add(upload, position.offset, data)
    if not uploads.verify(upload):
        return uploads.next_offset(upload)
    with uploads.committing(upload) as blob:
        Holding.objects.update_or_create(
            owner=owner, blob=blob, defaults={"name": upload.name, "used_at": timezone.now()}
        )
        audit.record(owner, "uploaded", "file", digest[:12], f"{upload.name} {format_bytes(blob.size)}".strip())
    return blob.size


def store(owner: User, file: IO[bytes], name: str = "") -> Blob:
    """Keeps a file that can seek as an upload of the owner's. Refuses one that the owner has no room for."""
    sha, size = hashlib.sha256(), 0
    file.seek(0)
    while data := file.read(MAX_PIECE_BYTES):
        sha.update(data)
        size += len(data)
    digest, name = sha.hexdigest(), one_line(name)[-200:]

    def send(offset: int, data: bytes) -> int:
        return uploads.retrying(lambda: _receive(owner, digest, uploads.Position(size=size, offset=offset), data, name))

    offset = send(0, b"")
    while offset < size:
        file.seek(offset)
        if not (data := file.read(min(MAX_PIECE_BYTES, size - offset))):
            raise Refusal("The file changed while it was being stored.")
        offset = send(offset, data)
    return Blob.objects.get(digest=digest)


@transaction.atomic
def delete_upload(user: User, owner: User, digest: str) -> None:
    """Whole or not."""
    require(user, Action.MANAGE_FILES, owner.id)
    held = Holding.objects.filter(owner=owner, blob=digest)
    if held.filter(collection.holding_is_in_use()).exists():
        raise Conflict("A job or a package uses this upload. Delete that job's files, or that package's version.")
    if not held.delete()[0] + collection.drop_uploads(Upload.objects.filter(owner=owner, purpose="", digest=digest)):
        raise NotFound(f"{owner} has no upload {digest[:12]}.")
    audit.record(user, "deleted", "file", digest[:12], "" if user == owner else f"of {owner}")
