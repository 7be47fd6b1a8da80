"""Letting go of what nothing needs.

A blob goes in two steps: it is marked as unused, and deleted if it is still so an hour later. Whoever found it through
a reference just before that went thus has the time to commit a new one, and a download has the time to end.
"""

import contextlib
from datetime import datetime, timedelta
from typing import Any

from django.core.files.storage import default_storage
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, ProtectedError, Q, QuerySet

from gridconsole import batches
from gridconsole.accounts.models import User
from gridconsole.storage.models import Blob, Holding, Piece, Upload

GRACE = timedelta(hours=1)
BRIEF_GRACE = timedelta(minutes=5)
_BATCH = 500


def _keepers() -> list[tuple[Any, str]]:
    """Each model that can refer to a blob, with its field."""
    relations: list[Any] = [each for each in Blob._meta.get_fields(include_hidden=True) if each.one_to_many]
    return [(each.related_model, each.field.name) for each in relations if each.related_model is not Piece]


def _belongs_to_a_job(model: Any) -> bool:
    return any(field.name == "job" for field in model._meta.fields)


def _any(querysets: list[QuerySet[Any]]) -> Q:
    return Q(*map(Exists, querysets), Q(pk__in=[]), _connector=Q.OR)


def _is_used() -> Q:
    return _any([model.objects.filter(**{field: OuterRef("digest")}) for model, field in _keepers()])


def kept_apart_from_jobs() -> Q:
    """For rows that have a `blob`: something that outlasts jobs and uploads, such as a package, refers to it."""
    lasting = [(model, field) for model, field in _keepers() if model is not Holding and not _belongs_to_a_job(model)]
    return _any([model.objects.filter(**{field: OuterRef("blob")}) for model, field in lasting])


def holding_is_in_use() -> Q:
    """Another user's job or package does not keep a holding, and so cannot be detected by it."""
    keepers = [(model, field) for model, field in _keepers() if model is not Holding]
    return _any([model.objects.filter(_of_the_holder(model), **{field: OuterRef("blob")}) for model, field in keepers])


def _of_the_holder(model: Any) -> Q:
    if _belongs_to_a_job(model):
        return Q(job__owner=OuterRef("owner"))
    holder = User.objects.filter(id=OuterRef(OuterRef("owner")))
    return model.charged_to(holder) if hasattr(model, "charged_to") else Q()


def drop_uploads(uploads: QuerySet[Upload]) -> int:
    with transaction.atomic():
        ids = list(uploads.select_for_update().values_list("id", flat=True)[:_BATCH])
        Upload.objects.filter(id__in=ids).delete()
    return len(ids)


def expire_holdings(unused_since: datetime) -> None:
    Holding.objects.filter(used_at__lt=unused_since).exclude(holding_is_in_use()).delete()


def collect(now: datetime) -> None:
    """Looks at every blob."""
    Blob.objects.filter(_is_used(), due_at__isnull=False).update(due_at=None)
    Blob.objects.filter(due_at=None).exclude(_is_used()).update(due_at=now + GRACE)
    sweep(now)


def discard(digest: str, now: datetime) -> None:
    """For one that has been replaced. An hour's worth of a task's checkpoints could fill the disk, past any quota."""
    Blob.objects.filter(digest=digest).exclude(_is_used()).update(due_at=now + BRIEF_GRACE)


def sweep(now: datetime) -> None:
    """Looks only at those that are due."""
    due = Blob.objects.filter(due_at__lt=now).select_for_update(skip_locked=True)
    # A reference that arrives at the last moment undoes its batch, which the next sweep takes up again.
    with contextlib.suppress(ProtectedError, IntegrityError):
        while _delete_unused(due):
            batches.give_way()
    _delete_garbage()


@transaction.atomic
def _delete_unused(due: QuerySet[Blob]) -> bool:
    """Returns whether there may be more."""
    digests = list(due.values_list("digest", flat=True)[:_BATCH])
    Blob.objects.filter(_is_used(), digest__in=digests).update(due_at=None)
    Blob.objects.filter(digest__in=digests, due_at__isnull=False).delete()
    return len(digests) == _BATCH


def _delete_garbage() -> None:
    """Each file goes before its row, so that a crash loses track of none."""
    while batch := dict(Piece.objects.filter(blob=None, upload=None).values_list("id", "path")[:_BATCH]):
        for path in batch.values():
            default_storage.delete(path)
        Piece.objects.filter(id__in=batch).delete()
