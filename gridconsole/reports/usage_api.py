import time
from datetime import date
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.allocation import day_of
from gridconsole.accounts.permissions import signed_in
from gridconsole.accounts.projects import visible_project
from gridconsole.accounts.services import user_named
from gridconsole.pools.services import find_pool
from gridconsole.reports.project_usage import ProjectUsage, usage_of
from gridconsole.reports.standing_words import explain
from gridconsole.reports.standings import standings
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Reports"])


class AmountsOut(Schema):
    units: float
    core_hours: float
    gpu_hours: float


class UserUsageOut(AmountsOut):
    user: str
    is_member: bool


class QueueUsageOut(AmountsOut):
    pool: str
    queue: str


class DayUsageOut(AmountsOut):
    day: date


class ProjectUsageOut(Schema):
    by_user: list[UserUsageOut]
    by_queue: list[QueueUsageOut]
    by_day: list[DayUsageOut] = Field(description="The last 30 days, in UTC.")
    runs_out_on: date | None = Field(description="At the last week's pace, if that is before the allocation ends.")
    shares: dict[str, int] = Field(description="By pool.")


class StandingOut(Schema):
    user: str
    project: str | None = Field(description="Null for work outside any, in which the user stands as a project would.")
    place: int
    among: int
    score: float = Field(description="`weight` times one more than `project_cpus`. The lowest goes first.")
    weight: float
    share: int
    share_fraction: float
    units: float = Field(description="The project's usage, as it has faded.")
    usage_fraction: float
    own_units: float
    project_cpus: int
    cpus: int
    queued_tasks: int
    explanation: list[str]


class StandingQuery(Paging):
    user: str = Field("", max_length=200, description="Only this user's.")


@router.get("/projects/{name}/usage", response=ProjectUsageOut)
def project_usage(request: HttpRequest, name: str) -> ProjectUsage:
    """Since its allocation's first day, or ever if it has none. For its members and admins."""
    user = signed_in(request)
    return usage_of(visible_project(user, name), day_of(time.time()), user)


@router.get("/pools/{name}/standings", response=Page[StandingOut])
def list_standings(request: HttpRequest, name: str, query: Query[StandingQuery]) -> dict[str, Any]:
    """Fair share: one for each user in each project, in the order in which like jobs would start."""
    reader = signed_in(request)
    policy, rows = standings(find_pool(name, reader), user_named(query.user) if query.user else reader, time.time())
    found = query.of([row for row in rows if query.user in ("", row.user)])
    found["items"] = [
        {**vars(row), "score": row.score, "explanation": explain(row, policy, reader.username)}
        for row in found["items"]
    ]
    return found
