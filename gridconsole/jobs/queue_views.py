"""The queue page, and acting on many jobs from it."""

from django.contrib import messages
from django.db.models import Count, F, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed_somewhere
from gridconsole.formats.text import counted
from gridconsole.jobs import services
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import search_jobs
from gridconsole.jobs.requests import BulkAction, JobFilter
from gridconsole.jobs.tables import JobTable
from gridconsole.pools.navigation import Navigation, choose_pool
from gridconsole.pools.outside import Ability
from gridconsole.ui.refusals import Refusal

_IN_URL = JobFilter.model_fields.keys() - {"mine", "pool"}


def _filter_in_url(request: HttpRequest, user: User, navigation: Navigation) -> JobFilter:
    usual_scope = "all" if allowed_somewhere(user, Action.MANAGE_JOB) else "mine"
    return JobFilter.checked(
        mine=(request.GET.get("scope") or usual_scope) == "mine",
        pool=navigation.pool.name if navigation.pool else "",
        **{name: value for name in _IN_URL if (value := request.GET.get(name))},
    )


@page
def queue(request: HttpRequest, user: User) -> HttpResponse:
    navigation = choose_pool(request)
    wanted = _filter_in_url(request, user, navigation)
    hidden = {"pool": bool(navigation.pool) or len(navigation.pools) == 1, "owner": wanted.mine}
    hidden["tick"] = bool(navigation.pool and Ability.ACT.name in navigation.pool.cannot)
    jobs = search_jobs(user, wanted).as_rows()
    table = JobTable.paged(request, jobs, viewer=user, exclude=[name for name in hidden if hidden[name]])
    table.explain_waiting(request)
    if not any(row.record.queue for row in table.paginated_rows):
        table.columns.hide("queue")
    context = {"table": table, "wanted": wanted, "states": ["unfinished", *Job.State.values]}
    return render(request, "jobs/queue.html", context)


@button
def bulk(request: HttpRequest, user: User) -> HttpResponse:
    """Acts on the ticked jobs, or with none ticked, on all that match the filter."""
    back = reverse("jobs", query=request.GET)
    try:
        ids = [int(each) for each in request.POST.getlist("ids")]
        confirmed = int(request.POST.get("confirmed", 0))
    except ValueError:
        raise Refusal({"ids": "must be whole numbers"}) from None
    chosen = {"ids": ids} if ids else {"filter": _filter_in_url(request, user, choose_pool(request))}
    wanted = BulkAction.checked(action=request.POST.get("action"), **chosen)
    reach = services.bulk_targets(user, wanted).aggregate(
        jobs=Count("id"), unfinished=Sum(F("queued") + F("running"), default=0), active=Sum("running", default=0)
    )
    if not reach["jobs"]:
        messages.info(request, f"None of those jobs can be {services.PAST_TENSE[wanted.action]}.")
    elif (wanted.action == "cancel" or not ids) and reach["jobs"] > confirmed:
        return render(request, "jobs/confirm_bulk.html", {"wanted": wanted, "reach": reach, "back": back})
    else:
        count = services.act_on_many(user, wanted)
        messages.success(request, f"{services.PAST_TENSE[wanted.action].capitalize()} {counted(count, 'job')}.")
        if wanted.action == "retry" and count < reach["jobs"]:
            refused = counted(reach["jobs"] - count, "job")
            messages.warning(request, f"Queue limits kept back {refused}. Retry one from its page to see which.")
    return redirect(back)
