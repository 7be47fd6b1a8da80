"""Every change to projects, and finding those that a user may name."""

from django.db import IntegrityError, transaction
from django.db.models import ProtectedError, QuerySet

from gridconsole.accounts import audit
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.accounts.requests import NewProject, ProjectChange
from gridconsole.formats.text import counted
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

_MOST_NAMED = 20


def projects_for(user: User) -> QuerySet[Project]:
    """Their own; for an admin, all."""
    projects = Project.objects.all() if allowed(user, Action.MANAGE_USERS) else user.projects.all()
    return projects.prefetch_related("members")


def find_project(actor: User, name: str) -> Project:
    require(actor, Action.MANAGE_USERS)
    if project := Project.objects.filter(name__iexact=name).first():
        return project
    raise NotFound(f"There is no project named {name[:100]!r}.")


def project_of(member: User, name: str) -> Project:
    """The project that a request's `project` field means."""
    if project := member.projects.filter(name__iexact=name).first():
        return project
    theirs = ", ".join(member.projects.values_list("name", flat=True)[:_MOST_NAMED]) or "none; an admin can add them"
    raise Refusal({"project": f"there is no project {name!r} with {member} in it (their projects: {theirs})"})


@transaction.atomic
def add_project(actor: User, request: NewProject) -> Project:
    require(actor, Action.MANAGE_USERS)
    members = _users_named(request.members)
    try:
        project = Project.objects.create(name=request.name)
    except IntegrityError:
        raise Conflict({"name": f"there is already a project named {request.name!r}"}) from None
    project.members.set(members)
    audit.record(actor, "added", "project", project, audit.describe({"members": _listed(members)}))
    return project


@transaction.atomic
def change_project(actor: User, name: str, request: ProjectChange) -> Project:
    """The jobs of a member who is taken out stay in the project."""
    project = find_project(actor, name)
    before, after = set(project.members.all()), _users_named(request.members)
    if before != after:
        project.members.set(after)
        moves = {"added": after - before, "removed": before - after}
        detail = "; ".join(f"{move} {_listed(users)}" for move, users in moves.items() if users)
        audit.record(actor, "changed", "project", project, detail)
    return project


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


def _users_named(names: list[str]) -> set[User]:
    users = set(User.objects.filter(username__in=names))
    if unknown := sorted(set(names) - {user.username for user in users}):
        raise Refusal({"members": f"there is no user named {' or '.join(map(repr, unknown[:_MOST_NAMED]))}"})
    return users


def _listed(users: set[User]) -> str:
    return ", ".join(sorted(user.username for user in users))
