from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.queries import find_job
from gridconsole.jobtemplates import checking, from_job, services
from gridconsole.jobtemplates.editor import TemplateForm
from gridconsole.jobtemplates.models import Template
from gridconsole.jobtemplates.requests import NewTemplate, TemplateChange
from gridconsole.jobtemplates.run_form import RunForm, described
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import NotFound, Refusal
from gridconsole.ui.tables import ROWS_PER_PAGE

_SECTION = {"section": "templates"}


def _find(user: User, template_id: int) -> Template:
    if found := services.visible(user).filter(id=template_id).first():
        return found
    raise NotFound("There is no such template that you may see.")


@page
def templates(request: HttpRequest, user: User) -> HttpResponse:
    text = request.GET.get("q", "").replace("\0", "").strip()[:200]
    matches = Q(name__icontains=text) | Q(description__icontains=text) | Q(owner__username=text)
    rows = Paginator(services.visible(user).filter(matches).defer("job"), ROWS_PER_PAGE)
    return render(request, "jobtemplates/list.html", {"rows": rows.get_page(request.GET.get("page")), "q": text})


def _preview(form: RunForm, template: Template) -> Values:
    try:
        job = services.request_for(template, form.run())
    except Refusal as refusal:
        lacking = [f"{name.removeprefix('values.')} {problem}" for name, problem in refusal.problems.items()]
        return {"preview": described(template.job), "lacking": lacking}
    return {"preview": described(job.model_dump(mode="json", exclude_defaults=True))}


@page
def template(request: HttpRequest, user: User, template_id: int) -> HttpResponse:
    found = _find(user, template_id)
    form = RunForm.of(request, template=found)

    def send(values: Values) -> HttpResponse:
        seen = request.POST.get("revision", "")
        job = services.run(user, found, form.run(int(seen) if seen.isdecimal() and len(seen) < 10 else 0))
        for warning in submission_warnings(job):
            messages.warning(request, warning)
        return redirect("job", job.id)

    return form.attempt(send) or form.page(
        request,
        "jobtemplates/run.html",
        saved=found,
        warnings=checking.warnings(found.job, found.declared),
        may_edit=allowed(user, Action.REWRITE_TEMPLATE, found.owner_id),
        may_delete=allowed(user, Action.DELETE_TEMPLATE, found.owner_id),
        **_preview(form, found) | _SECTION,
    )


@button
def preview(request: HttpRequest, user: User, template_id: int) -> HttpResponse:
    found = _find(user, template_id)
    return render(
        request, "jobtemplates/preview.html", {"saved": found} | _preview(RunForm(request.POST, found), found)
    )


def _create(
    request: HttpRequest, user: User, form: TemplateForm, env: dict[str, str], **context: object
) -> HttpResponse:
    def save(values: Values) -> HttpResponse:
        return redirect(services.create(user, NewTemplate.checked(name=values["name"], **form.request_fields(env))))

    return form.attempt(save) or form.page(request, "jobtemplates/editor.html", verb="Save", **context | _SECTION)


@page
def new(request: HttpRequest, user: User) -> HttpResponse:
    return _create(
        request, user, TemplateForm.of(request, user=user, job={}, parameters=[]), {}, title="Add a template"
    )


@page
def copy(request: HttpRequest, user: User, template_id: int) -> HttpResponse:
    like = _find(user, template_id)
    names = {"name": f"{like.name[:95]}-copy", "description": like.description}
    form = TemplateForm.of(request, user=user, job=like.job, parameters=like.parameters, **names)
    return _create(request, user, form, {}, title=f"Copy template {like.name}")


@page
def save_job(request: HttpRequest, user: User, job_id: int) -> HttpResponse:
    job = find_job(user, job_id, Action.INSPECT_JOB)
    form = TemplateForm.of(request, user=user, job=from_job.request_of(job), parameters=[])
    kept = {name: text for name, text in job.env_for(user).items() if name in request.POST.getlist("keep_env")}
    offered = [(name, name in kept) for name in from_job.variables_left(job)]
    title = f"Save job {job.id} as a template"
    return _create(request, user, form, kept, title=title, variables=offered, left_out=from_job.left_out(job))


@page
def edit(request: HttpRequest, user: User, template_id: int) -> HttpResponse:
    found = _find(user, template_id)
    require(user, Action.REWRITE_TEMPLATE, found.owner_id)
    initial = {"description": found.description, "project": found.project and found.project.name}
    form = TemplateForm.of(request, user=user, job=found.job, parameters=found.parameters, **initial)
    del form.fields["name"]

    def save(values: Values) -> HttpResponse:
        return redirect(services.change(user, found, TemplateChange.checked(**form.request_fields({}))))

    context = {"title": f"Edit template {found.name}", "verb": "Save", "saved": found}
    return form.attempt(save) or form.page(request, "jobtemplates/editor.html", **context | _SECTION)


@button
def delete(request: HttpRequest, user: User, template_id: int) -> HttpResponse:
    services.delete(user, found := _find(user, template_id))
    messages.success(request, f"Deleted template {found.name}.")
    return redirect("templates")
