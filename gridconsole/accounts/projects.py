"""Every change to projects, and finding those that a user may name."""

import time
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import ProtectedError, QuerySet
from django.dispatch import Signal

from gridconsole.accounts import audit
from gridconsole.accounts.allocation import day_of
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.accounts.requests import NewProject, ProjectChange
from gridconsole.formats.text import counted
from gridconsole.ui.refusals import Conflict, Forbidden, NotFound, Refusal

_MOST_NAMED = 20
_DATES = ("allocation_starts_on", "allocation_ends_on")

allocation_changed = Signal()  # Sent with `project`, whose row is locked.


def projects_for(user: User) -> QuerySet[Project]:
    """Their own; for an admin, all."""
    projects = Project.objects.all() if allowed(user, Action.MANAGE_USERS) else user.projects.all()
    return projects.prefetch_related("members")


def find_project(actor: User, name: str) -> Project:
    require(actor, Action.MANAGE_USERS)
    return visible_project(actor, name)


def visible_project(user: User, name: str) -> Project:
    project = Project.objects.filter(name__iexact=name).first()
    if project is None:
        raise NotFound(f"There is no project named {name[:100]!r}.")
    if not allowed(user, Action.MANAGE_USERS) and not project.members.filter(id=user.id).exists():
        raise Forbidden(f"Only its members or an admin may see project {project}.")
    return project


def project_of(member: User, name: str) -> Project:
    """The project that a request's `project` field means."""
    if project := member.projects.filter(name__iexact=name).first():
        return project
    theirs = ", ".join(member.projects.values_list("name", flat=True)[:_MOST_NAMED]) or "none; an admin can add them"
    raise Refusal({"project": f"there is no project {name!r} with {member} in it (their projects: {theirs})"})


@transaction.atomic
def add_project(actor: User, request: NewProject) -> Project:
    require(actor, Action.MANAGE_USERS)
    members = users_named(request.members)
    try:
        project = Project.objects.create(name=request.name)
    except IntegrityError:
        raise Conflict({"name": f"there is already a project named {request.name!r}"}) from None
    project.members.set(members)
    changes = _update(project, request)
    audit.record(actor, "added", "project", project, audit.describe({"members": _listed(members), **changes}))
    return project


@transaction.atomic
def change_project(actor: User, name: str, request: ProjectChange) -> Project:
    """Only the fields given are changed. The jobs of a member who is taken out stay in the project."""
    project = Project.objects.select_for_update(no_key=True).get(id=find_project(actor, name).id)
    details = []
    if "members" in request.model_fields_set:
        before, after = set(project.members.all()), users_named(request.members)
        project.members.set(after)
        moves = {"added": after - before, "removed": before - after}
        details += [f"{move} {_listed(users)}" for move, users in moves.items() if users]
    if changes := _update(project, request):
        details.append(audit.describe(changes))
    if details:
        audit.record(actor, "changed", "project", project, "; ".join(details))
    return project


def _update(project: Project, request: ProjectChange) -> dict[str, Any]:
    """Sets all but the members, and returns what that changed."""
    given = request.given()
    wanted = {
        field: given.get(field, getattr(project, field)) for field in ("field_of_study", "allocation_units", *_DATES)
    }
    if wanted["allocation_units"] is None:
        if any(given.get(field) for field in _DATES):
            raise Refusal({"allocation_units": "is required for an allocation with dates"})
        wanted |= dict.fromkeys(_DATES)
    else:
        start = wanted["allocation_starts_on"] = wanted["allocation_starts_on"] or day_of(time.time())
        if wanted["allocation_ends_on"] and wanted["allocation_ends_on"] < start:
            raise Refusal({"allocation_ends_on": f"must not be before the allocation's first day, {start}"})
    changes = {field: value for field, value in wanted.items() if value != getattr(project, field)}
    for field, value in changes.items():
        setattr(project, field, value)
    project.save(update_fields=changes)
    if changes.keys() - {"field_of_study"}:
        allocation_changed.send(Project, project=project)
    return changes


@transaction.atomic
def remove_project(actor: User, name: str) -> None:
    project = find_project(actor, name)
    if uses := uses_of(project):
        raise Conflict(f"Project {project} has {uses}, so it cannot be removed.")
    audit.record(actor, "removed", "project", project)
    try:
        project.delete()
    except ProtectedError:
        raise Conflict(f"Project {project} has just been used, so it cannot be removed.") from None


def uses_of(project: Project) -> str:
    """Such as "3 jobs and 1 booking". Empty if nothing names it."""
    counts = {"job": project.jobs.count(), "booking": project.bookings.count()}
    return " and ".join(counted(count, noun) for noun, count in counts.items() if count)


def users_named(names: list[str], field: str = "members") -> set[User]:
    users = set(User.objects.filter(username__in=names))
    if unknown := sorted(set(names) - {user.username for user in users}):
        raise Refusal({field: f"there is no user named {' or '.join(map(repr, unknown[:_MOST_NAMED]))}"})
    return users


def _listed(users: set[User]) -> str:
    return ", ".join(sorted(user.username for user in users))
