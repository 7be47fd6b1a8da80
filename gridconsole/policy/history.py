"""Reading a pool's versions."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.policy import changes
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.models import PolicyVersion
from gridconsole.policy.requests import MAX_VERSION
from gridconsole.pools.models import Pool
from gridconsole.ui.refusals import NotFound


@dataclass(frozen=True)
class Version:
    number: int
    document: PolicyDocument
    author: str = ""
    note: str = ""
    created_at: datetime | None = None  # None for version 0, which nobody saved.

    @classmethod
    def of(cls, row: PolicyVersion | None) -> "Version":
        if row is None:
            return cls(0, PolicyDocument())
        return cls(row.number, PolicyDocument.model_validate(row.document), row.author, row.note, row.created_at)


def version_in_force(pool: Pool) -> Version:
    return Version.of(pool.policy_versions.first())


def version_before(pool: Pool, number: int) -> Version:
    return Version.of(pool.policy_versions.filter(number=number - 1).first())


def saved(user: User, pool: Pool) -> QuerySet[PolicyVersion]:
    """Newest first."""
    require(user, Action.SEE_POLICY)
    return pool.policy_versions.all()


def latest(user: User, pool: Pool) -> Version:
    require(user, Action.SEE_POLICY)
    return version_in_force(pool)


def find(user: User, pool: Pool, number: int) -> Version:
    row = saved(user, pool).filter(number=number).first() if number <= MAX_VERSION else None
    if row is None and number != 0:
        raise NotFound(f"The policy of pool {pool} has no version {number}.")
    return Version.of(row)


def with_changes(pool: Pool, rows: Iterable[PolicyVersion]) -> list[tuple[Version, list[changes.Change]]]:
    """Each of consecutive versions, newest first, with what it changed."""
    versions = [Version.of(row) for row in rows]
    if not versions:
        return []
    earlier = [*versions[1:], version_before(pool, versions[-1].number)]
    return [(new, changes.between(old.document, new.document)) for new, old in zip(versions, earlier, strict=True)]
