from collections import Counter
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.alerts import services, timing
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Alert, Destination
from gridconsole.alerts.requests import Acknowledgement, ChosenAlerts
from gridconsole.formats.text import counted
from gridconsole.pools.navigation import choose_pool
from gridconsole.ui.refusals import Refusal
from gridconsole.ui.tables import ROWS_PER_PAGE

_TABS = {Alert.State.OPEN: "Open", Alert.State.ACKNOWLEDGED: "Acknowledged", Alert.State.CLEARED: "Recent"}


def _filters(request: HttpRequest) -> dict[str, Any]:
    pool = choose_pool(request).pool
    return {"pool": pool and pool.name, "kind": request.GET.get("kind") or None, "q": request.GET.get("q", "")}


@page
def alerts(request: HttpRequest, user: User) -> HttpResponse:
    wanted, state = ChosenAlerts.checked(**_filters(request)), request.GET.get("state") or Alert.State.OPEN
    if state not in _TABS:
        raise Refusal({"state": f"must be one of {', '.join(_TABS)}"})
    try:
        found, problem = services.search(user, wanted.pool, None, None, wanted.q), ""
    except Refusal as refusal:
        found, problem = Alert.objects.none(), refusal.problems.get("q", str(refusal))
    by_kind = Counter(dict(found.in_state(state).values_list("kind").annotate(Count("id"))))
    found = found.filter(Q(kind=wanted.kind)) if wanted.kind else found
    context = {
        "state": state,
        "wanted": wanted,
        "problem": problem,
        "tabs": [(each, label, found.in_state(each).count()) for each, label in _TABS.items()],
        "kinds": [(kind, by_kind[kind]) for kind in Kind if by_kind[kind] or kind == wanted.kind],
        "page": Paginator(services.listed(found, state), ROWS_PER_PAGE).get_page(request.GET.get("page")),
        "failing": Destination.failing().values_list("name", flat=True),
        "is_sent_anywhere": Destination.objects.filter(enabled=True).exists(),
        "kept_days": timing.KEPT_FOR.days,
    }
    return render(request, "alerts/alerts.html", context)


@button
def acknowledge(request: HttpRequest, user: User) -> HttpResponse:
    count = services.acknowledge(user, Acknowledgement.checked(**_chosen(request), note=request.POST.get("note", "")))
    return _back(request, f"Acknowledged {counted(count, 'alert')}.")


@button
def reopen(request: HttpRequest, user: User) -> HttpResponse:
    count = services.reopen(user, ChosenAlerts.checked(**_chosen(request)))
    return _back(request, f"Reopened {counted(count, 'alert')}.")


def _chosen(request: HttpRequest) -> dict[str, Any]:
    """The row whose button was pressed, else those ticked, else all that match."""
    if typed := request.POST.getlist("only") or request.POST.getlist("ids"):
        return {"ids": [int(each) if each.isdecimal() and len(each) < 20 else each for each in typed]}
    return {**_filters(request), "all": "all" in request.POST}


def _back(request: HttpRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect(reverse("alerts", query=request.GET))
