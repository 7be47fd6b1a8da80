"""The page that takes a pasted or dropped job file, and shows how it is understood before it is submitted."""

from http import HTTPStatus
from itertools import zip_longest
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import page
from gridconsole.formats.jobfiles.reading import JobFileError, Remark
from gridconsole.formats.request_words import listed
from gridconsole.jobfiles.forms import JobFileForm
from gridconsole.jobfiles.preview import as_remarks, check, job_file_among, preview
from gridconsole.jobfiles.requests import MAX_FILES
from gridconsole.jobfiles.services import JobFile
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.forms import JobForm
from gridconsole.jobs.models import Job
from gridconsole.pools.navigation import choose_pool
from gridconsole.ui.refusals import Refusal
from gridconsole.workflows.forewarning import workflow_warnings


@page
def submit_file(request: HttpRequest, user: User) -> HttpResponse:
    chosen, is_fragment = choose_pool(request), "HX-Request" in request.headers
    data = request.POST.copy() if request.method == "POST" else None
    form = JobFileForm(data, user, chosen.pools, chosen.pool_name)
    context: dict[str, Any] = {"form": form, "section": "submit", "title": "Submit a job"}
    context |= {"most_files": MAX_FILES, "most_bytes": settings.DATA_UPLOAD_MAX_MEMORY_SIZE}
    if data is not None:
        outcome = _answer(request, user, form, data)
        if isinstance(outcome, str):
            return HttpResponseClientRedirect(outcome) if is_fragment else redirect(outcome)
        context |= {"preview": outcome, "left_behind": _left_behind(request, form)}
    status = HTTPStatus.UNPROCESSABLE_ENTITY if context.get("preview", {}).get("refusals") else HTTPStatus.OK
    return render(request, "jobs/file_preview.html" if is_fragment else "jobs/file.html", context, status=status)


def _answer(request: HttpRequest, user: User, form: JobFileForm, data: QueryDict) -> str | dict[str, Any]:
    """The address of what was submitted, or else the preview."""
    dropped, reading, refusals = _dropped(request), None, []
    extra: dict[str, Any] = {}
    try:
        fresh = {name: dropped[name] for name in data.getlist("fresh") or () if name in dropped}
        candidates = fresh if "paths" in data else dropped
        if picked := job_file_among(candidates, data.get("command", ""), data.get("file_name", "")):
            data["file_name"], data["command"] = extra["picked"] = picked
        if not data.get("command", "").strip():
            if dropped:
                raise JobFileError("There is no job file among these. Paste it, or drop it by itself")
            return {}
        if not form.is_valid():
            raise Refusal({str(form[name].label): str(errors[0]) for name, errors in form.errors.items()})
        file = JobFile(user, form.request(), dropped)
        reading = file.reading
        if missing := file.missing:
            refusals.append(Remark(f"It sends files that are not here. Drop these beside it: {listed(missing)}"))
        check(user, reading)
        if data.get("action") == "submit" and not (refusals or picked):
            return _submit(request, file)
    except JobFileError as error:
        refusals.append(error.remark)
    except Refusal as refusal:
        if refusal.status == HTTPStatus.FORBIDDEN:
            raise
        refusals += as_remarks(refusal)
    return preview(data.get("command", ""), reading, refusals) | extra


def _submit(request: HttpRequest, file: JobFile) -> str:
    made = file.submit()
    for warning in submission_warnings(made) if isinstance(made, Job) else workflow_warnings(made):
        messages.warning(request, warning)
    return reverse("job" if isinstance(made, Job) else "workflow", args=[made.id])


def _dropped(request: HttpRequest) -> dict[str, bytes]:
    """An upload's name loses its folder, so the page's script sends the paths as well."""
    files = request.FILES.getlist("files")
    paths = request.POST.getlist("paths")[: len(files)]
    return {path or file.name or "": file.read() for file, path in zip_longest(files, paths)}


def _left_behind(request: HttpRequest, form: JobFileForm) -> list[str]:
    """What was filled in on the form for a command, and has no place on this one."""
    filled = {*(name for name, value in request.POST.items() if value), *request.FILES} - {"rerunnable", *form.fields}
    return [str(field.label) for name, field in JobForm.base_fields.items() if name in filled]
