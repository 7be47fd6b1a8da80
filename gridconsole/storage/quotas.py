"""How much each user has stored, and may store."""

from http import HTTPStatus
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F, Sum

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.quantities import exact_size_mb, format_bytes
from gridconsole.storage.models import TAKES_ROOM, Holding, JobFiles, Quota, Upload
from gridconsole.ui.refusals import Refusal

JOB_KINDS = ("output", "results", "checkpoints")


class Use(NamedTuple):
    """In bytes."""

    uploads: int = 0
    output: int = 0
    results: int = 0
    checkpoints: int = 0

    @property
    def total(self) -> int:
        return sum(self)


def uses_of(user_ids: list[int]) -> dict[int, Use]:
    of_jobs = JobFiles.objects.filter(TAKES_ROOM, owner__in=user_ids).values_list("owner")
    uses = dict.fromkeys(user_ids, Use())
    for owner, *sums in of_jobs.annotate(*(Sum(kind) for kind in JOB_KINDS)):
        uses[owner] = Use(0, *map(int, sums))
    for rows, field in ((Holding.objects.all(), "blob__size"), (Upload.objects.all(), "size")):
        for owner, size in rows.filter(owner__in=user_ids).values_list("owner").annotate(Sum(field)):
            uses[owner] = uses[owner]._replace(uploads=uses[owner].uploads + int(size))
    return uses


def own_quotas_mb(user_ids: list[int]) -> dict[int, int]:
    return dict(Quota.objects.filter(user__in=user_ids).values_list("user", "size_mb"))


def quota_of(owner: User) -> int:
    """In bytes."""
    return own_quotas_mb([owner.id]).get(owner.id, settings.STORAGE_QUOTA_MB) * 1024**2


def require_room(owner: User, size: int, freed: int = 0) -> None:
    """Call it in the transaction that takes the room, so that two uploads cannot both be given the last of it."""
    list(User.objects.select_for_update(no_key=True).filter(id=owner.id).values_list("id"))
    quota = quota_of(owner)
    used = uses_of([owner.id])[owner.id].total
    if size > freed and used + size - freed > quota:
        raise Refusal(
            f"There is no room for {format_bytes(size)} more: {owner} has used {format_bytes(used)} of a storage quota "
            f"of {format_bytes(quota)}. Delete files with `grid storage` or at {settings.PUBLIC_URL}/storage, or ask "
            "an admin for a larger quota.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )


@transaction.atomic
def set_quota(admin: User, user: User, size_mb: int | None) -> None:
    """None goes back to the site's default."""
    require(admin, Action.MANAGE_QUOTAS)
    if size_mb is None:
        Quota.objects.filter(user=user).delete()
    else:
        Quota.objects.update_or_create(user=user, defaults={"size_mb": size_mb})
    detail = "the default" if size_mb is None else exact_size_mb(size_mb)
    audit.record(admin, "set the storage quota of", "user", user.username, detail)


def lock_files(job_id: int, owner_id: int) -> JobFiles:
    """Until the transaction ends."""
    return JobFiles.objects.select_for_update().get_or_create(job_id=job_id, defaults={"owner_id": owner_id})[0]


def charge(job_id: int, kind: str, size: int) -> None:
    """`kind` is one of JOB_KINDS, and the job's files are locked."""
    JobFiles.objects.filter(job=job_id).update(**{kind: F(kind) + size})
