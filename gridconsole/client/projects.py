"""Projects and fair share: their records, and a method for each of their routes."""

from collections.abc import Sequence
from datetime import date
from typing import Literal, TypedDict, Unpack

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment


class ProjectOptions(TypedDict, total=False):
    field_of_study: str
    allocation_units: int | None
    allocation_starts_on: date | str | None
    allocation_ends_on: date | str | None


class Project(Struct):
    name: str
    members: list[str]
    field_of_study: str
    allocation_units: int | None
    allocation_starts_on: date | None
    allocation_ends_on: date | None
    used_units: float
    left_units: float | None
    state: Literal["active", "low", "ending", "exhausted", "upcoming", "ended"]
    notice: str


class UserUsage(Struct):
    user: str
    is_member: bool
    units: float
    core_hours: float
    gpu_hours: float


class QueueUsage(Struct):
    pool: str
    queue: str
    units: float
    core_hours: float
    gpu_hours: float


class DayUsage(Struct):
    day: date
    units: float
    core_hours: float
    gpu_hours: float


class ProjectUsage(Struct):
    by_user: list[UserUsage]
    by_queue: list[QueueUsage]
    by_day: list[DayUsage]
    runs_out_on: date | None
    shares: dict[str, int]


class Standing(Struct):
    user: str
    project: str | None
    place: int
    among: int
    score: float
    weight: float
    share: int
    share_fraction: float
    units: float
    usage_fraction: float
    own_units: float
    project_cpus: int
    cpus: int
    queued_tasks: int
    explanation: list[str]


class ProjectCalls(Transport):
    def projects(self, *, limit: int = 100, offset: int = 0) -> Page[Project]:
        """Your own; for an admin, all."""
        return self._call(Page[Project], "GET", "/projects", limit=limit, offset=offset)

    def project(self, name: str) -> Project:
        return self._call(Project, "GET", f"/projects/{segment(name)}")

    def project_usage(self, name: str) -> ProjectUsage:
        return self._call(ProjectUsage, "GET", f"/projects/{segment(name)}/usage")

    def add_project(self, name: str, members: Sequence[str] = (), **options: Unpack[ProjectOptions]) -> Project:
        return self._call(Project, "POST", "/projects", {"name": name, "members": members, **options})

    def change_project(
        self, name: str, *, members: Sequence[str] | None = None, **changes: Unpack[ProjectOptions]
    ) -> Project:
        """Only what is given is changed. `members` replaces them all."""
        body = changes if members is None else {"members": members, **changes}
        return self._call(Project, "PATCH", f"/projects/{segment(name)}", body)

    def remove_project(self, name: str) -> None:
        self._send("DELETE", f"/projects/{segment(name)}")

    def standings(self, pool: str, *, user: str | None = None, limit: int = 100, offset: int = 0) -> Page[Standing]:
        """In the order in which like jobs would start."""
        wanted = {"user": user, "limit": limit, "offset": offset}
        return self._call(Page[Standing], "GET", f"/pools/{segment(pool)}/standings", **wanted)
