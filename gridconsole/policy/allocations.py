"""Recording usage, and reading what it means for allocations and for fair share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Sum
from django.dispatch import receiver

from gridconsole.accounts.allocation import Allocation, day_of
from gridconsole.accounts.models import Project
from gridconsole.accounts.projects import allocation_changed
from gridconsole.policy.models import Usage
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.ui import live

_HALF_LIVES_REMEMBERED = 12  # What is older counts for under a four-thousandth.

# These are written out because each batch that closes a claim runs them. PostgreSQL refuses a product that underflows.
_ADD_USAGE = """INSERT INTO policy_usage AS stored
        (pool_id, day, user_id, project, queue, core_s, gpu_s, units, faded_units, faded_at)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (pool_id, day, user_id, project, queue) DO UPDATE SET
        core_s = stored.core_s + excluded.core_s,
        gpu_s = stored.gpu_s + excluded.gpu_s,
        units = stored.units + excluded.units,
        faded_at = excluded.faded_at,
        faded_units = excluded.units + CASE
            WHEN excluded.faded_at <= stored.faded_at THEN stored.faded_units
            WHEN stored.faded_units < 1e-12 OR excluded.faded_at - stored.faded_at > 64 * %s THEN 0
            ELSE stored.faded_units * POWER(0.5, (excluded.faded_at - stored.faded_at) / %s) END"""
# It locks the row even when it adds nothing, so that it takes turns with a recount.
_ADD_TO_PROJECT = """UPDATE accounts_project
    SET used_units = used_units + CASE WHEN allocation_starts_on > %s THEN 0 ELSE %s END WHERE name = %s"""
_MARK = """INSERT INTO policy_chargemark (pool_id, charged_until) VALUES (%s, %s)
    ON CONFLICT (pool_id) DO UPDATE SET charged_until = excluded.charged_until"""


class Account(NamedTuple):
    """What a pool's usage is added up by."""

    day: date
    user_id: int
    project: str
    queue: str


@dataclass(slots=True)
class Charge:
    core_s: float = 0.0
    gpu_s: float = 0.0
    units: float = 0.0
    at: float = 0.0


def record(pool_id: int, charges: Mapping[Account, Charge], half_life_s: float, charged_until: float | None) -> None:
    """Only the pool's controller calls this, in the transaction that closes the claims or moves the mark."""
    rows, by_project, half_life_s = [], defaultdict[tuple[str, str], float](float), float(half_life_s)
    for (day, user_id, project, queue), each in charges.items():
        amounts = each.core_s, each.gpu_s, each.units, each.units, each.at
        rows.append((pool_id, day.isoformat(), user_id, project, queue, *amounts, half_life_s, half_life_s))
        if project:
            by_project[project, day.isoformat()] += each.units
    with connection.cursor() as cursor:
        if rows:
            cursor.executemany(_ADD_USAGE, rows)
        if by_project:  # In order, so that the controllers of two pools cannot deadlock.
            totals = [(day, units, name) for (name, day), units in sorted(by_project.items())]
            cursor.executemany(_ADD_TO_PROJECT, totals)
        if charged_until is not None:
            cursor.execute(_MARK, [pool_id, charged_until])


def all_allocations() -> dict[str, Allocation]:
    """By project name."""
    projects = Project.objects.filter(allocation_units__isnull=False)
    return {project.name: allocation for project in projects if (allocation := project.allocation)}


def holding(now: float) -> dict[str, str]:
    """The projects for which nothing new may start, each with a sentence that says why."""
    today = day_of(now)
    return {name: each.notice(today) for name, each in all_allocations().items() if each.holds_work(today)}


def recent_usage(pool_id: int, now: float, half_life_s: float) -> Iterator[tuple[int, str | None, float, float]]:
    """The arguments of `FairShare.charge`, oldest first."""
    since = max(0.0, now - _HALF_LIVES_REMEMBERED * half_life_s)
    rows = Usage.objects.filter(pool=pool_id, day__gte=day_of(since), faded_at__gte=since).order_by("faded_at")
    for user_id, project, units, at in rows.values_list("user_id", "project", "faded_units", "faded_at"):
        yield user_id, project or None, units, at


@receiver(allocation_changed)
def _recount(project: Project, **_: Any) -> None:
    project.used_units = Usage.objects.charged_to(project).aggregate(total=Sum("units"))["total"] or 0.0
    project.save(update_fields=["used_units"])
    for pool_id in Pool.objects.values_list("id", flat=True):
        inbox.post(pool_id, Intent.Action.REREAD_PROJECTS)
    live.nudge_pages()
