"""The part of the Submit form that suggests a time limit and a memory size."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.jobs.suggestions import JobSketch, suggest
from gridconsole.ui.refusals import Refusal


@button
def suggestion(request: HttpRequest, user: User) -> HttpResponse:
    typed = {name: request.POST.get(name, "").strip() for name in ("command", "name", "nodes", "cpus", "gpus")}
    try:
        counts = {name: int(typed[name]) for name in ("nodes", "cpus", "gpus") if typed[name]}
        found = suggest(user, JobSketch.checked(script=typed["command"] or None, name=typed["name"], **counts))
    except (ValueError, Refusal):  # It is half typed. The form says what is wrong when it is sent.
        return HttpResponse()
    context = {
        "found": found,
        "time": found.time_limit_s and exact_duration_s(found.time_limit_s),
        "memory": found.memory_mb and exact_size_mb(found.memory_mb),
    }
    return render(request, "jobs/suggestion.html", context)
