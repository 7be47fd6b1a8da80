"""What a project has used since its allocation began: by whom, where and when."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import F, QuerySet, Sum

from gridconsole.accounts.models import Project, User
from gridconsole.policy.current import policy_of
from gridconsole.policy.models import Usage
from gridconsole.pools.visibility import visible_pools

_DAYS_SHOWN = 30
_DAYS_OF_PACE = 7
_FURTHEST_FORECAST_DAYS = 366


@dataclass
class Amounts:
    units: float = 0.0
    core_hours: float = 0.0
    gpu_hours: float = 0.0


@dataclass(kw_only=True)
class UserUsage(Amounts):
    user: str
    is_member: bool


@dataclass(kw_only=True)
class QueueUsage(Amounts):
    pool: str
    queue: str


@dataclass(kw_only=True)
class DayUsage(Amounts):
    day: date


@dataclass
class ProjectUsage:
    by_user: list[UserUsage]
    by_queue: list[QueueUsage]
    by_day: list[DayUsage]
    runs_out_on: date | None
    shares: dict[str, int]


def usage_of(project: Project, today: date, viewer: User | None = None) -> ProjectUsage:
    """The allocation is for all pools together, so one that is hidden from the viewer still counts in the totals."""
    rows, pools = Usage.objects.charged_to(project), visible_pools(viewer)
    members = set(project.members.values_list("username", flat=True))
    users = {name: sums for (name,), sums in _added_up(rows, "user__username").items()}
    users |= dict.fromkeys(sorted(members - users.keys()), ())
    days = [today - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    daily = _added_up(rows.filter(day__gte=days[0]), "day")
    by_day = [DayUsage(*daily.get((day,), ()), day=day) for day in days]
    return ProjectUsage(
        [UserUsage(*sums, user=name, is_member=name in members) for name, sums in users.items()],
        [
            QueueUsage(*sums, pool=pool, queue=queue)
            for (pool, queue), sums in _added_up(rows.filter(pool__in=pools), "pool__name", "queue").items()
        ],
        by_day,
        _runs_out_on(project, by_day, today),
        {pool.name: policy_of(pool.id).compiled().share_of(project.name) for pool in pools},
    )


def _added_up(rows: QuerySet[Usage], *by: str) -> dict[tuple[Any, ...], tuple[float, ...]]:
    """The fields of `Amounts` for each group, largest first."""
    sums = {"total": Sum("units"), "cores": Sum(F("core_s") / 3600), "gpus": Sum(F("gpu_s") / 3600)}
    groups = rows.values_list(*by).annotate(**sums).order_by(F("total").desc(), *by)
    return {tuple(group[: len(by)]): tuple(group[len(by) :]) for group in groups}


def _runs_out_on(project: Project, by_day: list[DayUsage], today: date) -> date | None:
    """At the pace of the last whole days. None if that is after the allocation ends, or far off."""
    allocation = project.allocation
    if allocation is None or allocation.holds_work(today):
        return None
    recent = [each.units for each in by_day[-_DAYS_OF_PACE - 1 : -1] if each.day >= allocation.starts_on]
    if not any(recent):
        return None
    days_left = allocation.left_units * len(recent) / sum(recent)
    horizon = (allocation.ends_on - today).days if allocation.ends_on else _FURTHEST_FORECAST_DAYS
    return today + timedelta(days=int(days_left)) if days_left <= min(horizon, _FURTHEST_FORECAST_DAYS) else None
