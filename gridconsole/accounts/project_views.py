"""The list of projects, and the forms in which admins keep them."""

from django.contrib import messages
from django.db.models import Q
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

_FORM = "accounts/project_form.html"


@page
def projects(request: HttpRequest, user: User) -> HttpResponse:
    text = request.GET.get("q", "").strip()[:200]
    found = services.projects_for(user).filter(Q(name__icontains=text) | Q(field_of_study__icontains=text))
    return render(request, "accounts/projects.html", {"table": ProjectTable.paged(request, found)})


@page
def add_project(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_USERS)

    def add(values: Values) -> HttpResponse:
        messages.success(request, f"Added project {services.add_project(user, NewProject.checked(**values))}.")
        return redirect("projects")

    form = NewProjectForm.of(request)
    return form.attempt(add) or form.page(request, _FORM, title="Add a project", verb="Add project", section="projects")


@page
def edit_project(request: HttpRequest, user: User, name: str) -> HttpResponse:
    project = services.find_project(user, name)

    def save(values: Values) -> HttpResponse:
        if values["allocation_units"] is None and project.allocation:  # The form still shows the old dates.
            values |= {"allocation_starts_on": None, "allocation_ends_on": None}
        services.change_project(user, name, ProjectChange.checked(**values))
        messages.success(request, f"Saved project {project}.")
        return redirect("project", project.name)

    members = [member.username for member in project.members.all()]
    initial = {field: getattr(project, field) for field in ProjectForm.base_fields} | {"members": "\n".join(members)}
    form = ProjectForm.of(request, initial=initial)
    context = {"title": f"Project {project}", "verb": "Save", "section": "projects", "project": project}
    return form.attempt(save) or form.page(
        request, _FORM, member_count=len(members), uses=services.uses_of(project), **context
    )


@button
def remove_project(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.remove_project(user, name)
    messages.success(request, f"Removed project {name}.")
    return redirect("projects")
