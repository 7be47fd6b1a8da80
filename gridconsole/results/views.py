"""The Storage page."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.formats.quantities import exact_size_mb, format_bytes
from gridconsole.results import removal, usage
from gridconsole.results.requests import QuotaChange
from gridconsole.storage import quotas, services
from gridconsole.ui.refusals import Conflict, NotFound, Refusal
from gridconsole.ui.tags import Segment, bar

_ROWS = 25
_KINDS = ("uploads", "results", "checkpoints", "output")


@page
def storage(request: HttpRequest, user: User) -> HttpResponse:
    owner, tab = usage.find_owner(user, request.GET.get("user", "")), request.GET.get("show", "jobs")
    standing = usage.standings([owner])[0]
    items: Any = usage.all_users(user) if tab == "users" else usage.uploads_of(owner)
    if tab not in ("users", "uploads"):
        tab, items = "jobs", usage.jobs_of(owner)
    shown = Paginator(items, _ROWS).get_page(request.GET.get("page"))
    describe: Any = {"jobs": usage.describe_jobs, "uploads": usage.describe_uploads, "users": list}[tab]
    segments = [Segment(standing[kind], f"of-{kind}", f"{kind}: {format_bytes(standing[kind])}") for kind in _KINDS]
    label = f"{format_bytes(standing['used'])} of {format_bytes(standing['quota'])}"
    context = {
        "owner": owner,
        "standing": standing,
        "kinds": [(kind, standing[kind]) for kind in _KINDS],
        "bar": bar(segments, max(standing["quota"], standing["used"]), label),
        "tab": tab,
        "page": shown,
        "rows": describe(list(shown)),
        "own_quota": exact_size_mb(standing["quota"] // 1024**2) if standing["has_own_quota"] else "",
        "default_quota": exact_size_mb(settings.STORAGE_QUOTA_MB),
        "spares_older": not settings.EXPIRE_OLDER_OUTPUT and usage.has_older_output(owner),
        "may_see_all": allowed(user, Action.MANAGE_FILES),
        "may_set_quota": allowed(user, Action.MANAGE_QUOTAS),
    }
    return render(request, "results/storage.html", context)


def _back(request: HttpRequest) -> HttpResponse:
    return redirect(reverse("storage", query=request.GET))


@button
def delete(request: HttpRequest, user: User) -> HttpResponse:
    job, digest = request.POST.get("job", ""), request.POST.get("upload", "")
    try:
        if job.isdecimal() and len(job) < 19:
            removal.delete_files(user, int(job))
            messages.success(request, f"The files of job {job} were deleted.")
        elif digest.isalnum():
            services.delete_upload(user, usage.find_owner(user, request.GET.get("user", "")), digest)
            messages.success(request, "The upload was deleted.")
        else:
            raise Refusal({"job": "give a job or an upload"})
    except (Conflict, NotFound) as refusal:  # Things moved on while the page was open.
        messages.info(request, str(refusal))
    return _back(request)


@button
def set_quota(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_QUOTAS)
    owner = usage.find_owner(user, request.GET.get("user", ""))
    try:
        change = QuotaChange.checked(quota_mb=request.POST.get("quota", "").strip() or None)
    except Refusal as refusal:
        messages.warning(request, f"The quota was not changed: {refusal.problems['quota_mb']}.")
    else:
        quotas.set_quota(user, owner, change.quota_mb)
        messages.success(request, f"The quota of {owner} was set.")
    return _back(request)
