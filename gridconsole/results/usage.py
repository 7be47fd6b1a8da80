"""What a user has stored, for the Storage page and for REST."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db.models import BooleanField, ExpressionWrapper, F, QuerySet, Sum, Value

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.results import listing, schedule
from gridconsole.storage import collection, quotas
from gridconsole.storage.models import TAKES_ROOM, Holding, JobFiles, Upload
from gridconsole.ui.refusals import NotFound

_LARGE_FIELDS = [f"job__{name}" for name in ("command", "script", "env", "staging", "indices")]


def find_owner(user: User, name: str) -> User:
    """With no name, the user."""
    if not name or name == user.username:
        return user
    require(user, Action.MANAGE_FILES)
    if (owner := User.objects.filter(username=name).first()) is None:
        raise NotFound(f"There is no user {name[:200]}.")
    return owner


def all_users(user: User) -> list[dict[str, Any]]:
    """Those who use most come first."""
    require(user, Action.MANAGE_FILES)
    return sorted(standings(list(User.objects.order_by("username"))), key=lambda each: -each["used"])


def standings(users: Sequence[User]) -> list[dict[str, Any]]:
    ids = [user.id for user in users]
    uses, own = quotas.uses_of(ids), quotas.own_quotas_mb(ids)
    return [
        {
            "user": user.username,
            "quota": own.get(user.id, settings.STORAGE_QUOTA_MB) * 1024**2,
            "has_own_quota": user.id in own,
            "used": uses[user.id].total,
            **uses[user.id]._asdict(),
            "keep_days": {kind: schedule.days(kind) for kind in schedule.KINDS},
        }
        for user in users
    ]


def jobs_of(owner: User) -> QuerySet[JobFiles]:
    """Largest first."""
    taking_room = JobFiles.objects.filter(TAKES_ROOM, owner=owner).values("job")
    rows = JobFiles.objects.filter(job__in=taking_room.union(listing.inputs().filter(job__owner=owner).values("job")))
    by_size = (F("output") + F("results") + F("checkpoints")).desc()
    return rows.select_related("job").defer(*_LARGE_FIELDS).order_by(by_size, "-job_id")


def describe_jobs(rows: Sequence[JobFiles]) -> list[dict[str, Any]]:
    of_these = listing.inputs().filter(job__in=[row.job.id for row in rows])
    inputs = dict(of_these.values_list("job").annotate(Sum("blob__size")))
    return [_describe_job(row, int(inputs.get(row.job.id, 0))) for row in rows]


def _describe_job(files: JobFiles, inputs: int) -> dict[str, Any]:
    sizes = {"output": files.output, "results": files.results + files.checkpoints, "inputs": inputs}
    expiries = {kind: schedule.job_expiry(files, kind) for kind, size in sizes.items() if size}
    return {
        "job": files.job.id,
        "name": files.job.name,
        "state": files.job.state,
        "finished_at": files.job.finished_at,
        **{kind: getattr(files, kind) for kind in quotas.JOB_KINDS},
        "inputs": inputs,
        "expires_at": dict(sorted(((kind, at) for kind, at in expiries.items() if at), key=lambda pair: pair[1])),
        "gone": {kind: fate for kind in sizes if (fate := files.fate_of(kind))},
    }


def uploads_of(owner: User) -> QuerySet[Any]:
    """Largest first."""
    in_use = ExpressionWrapper(collection.holding_is_in_use(), BooleanField())
    whole = Holding.objects.filter(owner=owner).values_list(
        "blob_id", "name", "blob__size", F("blob__size") + 0, "used_at", in_use, Value("inputs")
    )
    partial = Upload.objects.filter(owner=owner, purpose="").values_list(
        "digest", "name", "size", "stored", "used_at", Value(False), Value("partial")
    )
    return partial.union(whole, all=True).order_by("-size", "digest")


def describe_uploads(rows: Sequence[tuple[Any, ...]]) -> list[dict[str, Any]]:
    return [
        {"digest": digest, "name": name, "size": size, "stored": stored, "used_at": used_at, "in_use": bool(in_use)}
        | {"expires_at": None if in_use else schedule.expiry(kind, used_at)}
        for digest, name, size, stored, used_at, in_use, kind in rows
    ]


def has_older_output(owner: User) -> bool:
    return JobFiles.objects.filter(TAKES_ROOM, owner=owner, output__gt=0, predates_expiry=True).exists()
