"""Taking bytes in, a piece at a time, from someone who may stop at any point and go on later."""

import contextlib
import errno
import hashlib
import uuid
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Annotated, Any

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone
from pydantic import BaseModel, Field

from gridconsole.accounts.models import User
from gridconsole.storage import quotas
from gridconsole.storage.models import Blob, Piece, Upload
from gridconsole.storage.reading import read_spans, spans_of
from gridconsole.ui.refusals import Refusal

MAX_BLOB_BYTES = 1024**4
_SMALLEST_PIECE_BYTES = 64 * 1024  # It bounds the files and rows that an upload can make.
_FREE_PIECES = 64
_VERIFIED_AT_ONCE = 512 * 1024**2
_MOST_HASHES = 1000

# How far each upload has been hashed. It is only a saving: a process that lacks it reads the pieces again.
_hashes: dict[uuid.UUID, tuple[int, Any]] = {}


class Position(BaseModel):
    size: Annotated[int, Field(ge=0, le=MAX_BLOB_BYTES, description="Of the whole file.")]
    offset: Annotated[int, Field(ge=0, le=MAX_BLOB_BYTES, description="Of this piece.")] = 0


class Overtaken(Exception):
    """Another request has finished or dropped the upload."""


def begin(owner: User, digest: str, size: int, *, purpose: str = "", name: str = "", freed: int = 0) -> Upload:
    """Finds the upload, or starts it if the owner has room. `freed` is the size of what it will replace."""
    same = Upload.objects.filter(owner=owner, purpose=purpose, digest=digest)
    if upload := same.filter(size=size).first():
        return upload
    try:
        with transaction.atomic():
            same.exclude(size=size).delete()
            if purpose:  # Its sender has given up on any other.
                Upload.objects.filter(owner=owner, purpose=purpose).exclude(digest=digest).delete()
            if upload := same.first():
                return upload
            quotas.require_room(owner, size, freed)
            return Upload.objects.create(owner=owner, purpose=purpose, digest=digest, size=size, name=name)
    except IntegrityError:
        raise Overtaken from None


def add(upload: Upload, offset: int, data: bytes) -> None:
    """Stores whatever part of `data` comes next, if any does."""
    if offset + len(data) > upload.size:
        raise Refusal({"size": f"is {upload.size:,}, and this piece ends at byte {offset + len(data):,}"})
    if offset > upload.stored or not (fresh := data[upload.stored - offset :]):
        return
    if len(fresh) < _SMALLEST_PIECE_BYTES and offset + len(data) < upload.size and upload.pieces.count() > _FREE_PIECES:
        raise Refusal({"body": f"must be at least {_SMALLEST_PIECE_BYTES:,} bytes, unless it is the last piece"})
    path = _save(fresh)
    with transaction.atomic():
        as_it_was = Upload.objects.filter(id=upload.id, stored=upload.stored)
        is_next = as_it_was.update(stored=F("stored") + len(fresh), used_at=timezone.now())
        Piece.objects.create(upload=upload if is_next else None, offset=upload.stored, size=len(fresh), path=path)
    if not is_next:
        raise Overtaken
    upload.stored += len(fresh)


def _save(data: bytes) -> str:
    name = uuid.uuid4().hex
    path = f"blobs/{name[:2]}/{name}"
    try:
        return default_storage.save(path, ContentFile(data))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        default_storage.delete(path)
        raise Refusal(
            "The console's disk is full. Tell an admin; what has been sent so far is kept.",
            HTTPStatus.INSUFFICIENT_STORAGE,
        ) from None


def verify(upload: Upload) -> bool:
    """Hashes what storage gives back. True once all of it is there and matches; a mismatch drops the upload."""
    done, sha = _hashes.pop(upload.id, None) or (0, hashlib.sha256())
    stop = min(upload.stored, done + _VERIFIED_AT_ONCE)
    for data in read_spans(spans_of(upload.pieces.filter(offset__gte=done, offset__lt=stop)), done, upload.stored):
        sha.update(data)
        done += len(data)
    if done < upload.size:
        if len(_hashes) >= _MOST_HASHES:
            _hashes.clear()
        _hashes[upload.id] = done, sha
        return False
    if sha.hexdigest() != upload.digest:
        Upload.objects.filter(id=upload.id).delete()
        raise Refusal({"digest": "is not the SHA-256 of what was sent. Was the file changed meanwhile? Send it again"})
    return True


def next_offset(upload: Upload) -> int:
    """Of one that is not yet verified. Asking for the last byte again gives the hashing more time."""
    return min(upload.stored, max(0, upload.size - 1))


@contextlib.contextmanager
def committing(upload: Upload) -> Iterator[Blob]:
    """A transaction in which a verified upload becomes a blob, and the caller refers to it."""
    with transaction.atomic():
        if not Upload.objects.filter(id=upload.id).update(used_at=timezone.now()):
            raise Overtaken
        # The lock makes collection wait, or shows that it has been.
        blob, is_new = Blob.objects.select_for_update().get_or_create(
            digest=upload.digest, defaults={"size": upload.size}
        )
        if is_new:
            upload.pieces.update(blob=blob)
        elif blob.due_at:
            Blob.objects.filter(digest=blob.digest).update(due_at=None)
        Upload.objects.filter(id=upload.id).delete()
        yield blob


def retrying(step: Callable[[], int]) -> int:
    """A request that was overtaken looks again, and finds how far the other has got."""
    for _ in range(5):
        with contextlib.suppress(Overtaken):
            return step()
    raise Refusal("The same bytes are being sent by another request. Try again.", HTTPStatus.SERVICE_UNAVAILABLE)
