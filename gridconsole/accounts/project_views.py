"""The pages on which admins keep projects."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts import projects as services
from gridconsole.accounts.forms import NewProjectForm, ProjectForm
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.requests import NewProject, ProjectChange
from gridconsole.accounts.tables import ProjectTable
from gridconsole.ui.forms import Values


@page
def projects(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_USERS)
    found = services.projects_for(user).filter(name__icontains=request.GET.get("q", "").strip()[:200])
    return render(request, "accounts/projects.html", {"table": ProjectTable.paged(request, found)})


@page
def add_project(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_USERS)

    def add(values: Values) -> HttpResponse:
        messages.success(request, f"Added project {services.add_project(user, NewProject.checked(**values))}.")
        return redirect("projects")

    form = NewProjectForm.of(request)
    return form.attempt(add) or form.page(request, title="Add a project", verb="Add project", section="projects")


@page
def edit_project(request: HttpRequest, user: User, name: str) -> HttpResponse:
    project = services.find_project(user, name)

    def save(values: Values) -> HttpResponse:
        services.change_project(user, name, ProjectChange.checked(**values))
        messages.success(request, f"Saved project {project}.")
        return redirect("projects")

    members = [member.username for member in project.members.all()]
    form = ProjectForm.of(request, initial={"members": "\n".join(members)})
    context = {"title": f"Project {project}", "verb": "Save", "section": "projects", "project": project}
    return form.attempt(save) or form.page(
        request, "accounts/project.html", member_count=len(members), uses=services.uses_of(project), **context
    )


@button
def remove_project(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.remove_project(user, name)
    messages.success(request, f"Removed project {name}.")
    return redirect("projects")
