from typing import Any

from django.contrib import messages
from django.db.models import Count, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole import configfile
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, signed_in
from gridconsole.elastic import forms, power, provisioners, services, status
from gridconsole.elastic.backlogs import waiting_jobs
from gridconsole.elastic.requests import GroupChange, NewGroup, PowerBudget
from gridconsole.jobs.models import Claim
from gridconsole.pools.models import Lease, Pool
from gridconsole.pools.navigation import may_in
from gridconsole.pools.selection import fold
from gridconsole.pools.services import find_pool, managed_pool
from gridconsole.ui.forms import Values
from gridconsole.ui.tags import Segment, bar

_NODES_SHOWN = 12
_RUNS_SHOWN = 15
_MOST_ROWS = 500  # Once all are asked for.
_LONGEST_LINKED_RANGE = 2000


@page
def pool(request: HttpRequest, user: User, name: str) -> HttpResponse:
    if (found := find_pool(name, user)).is_bridged:
        return redirect("bridge", name)
    groups = status.statuses(found, list(found.elastic_groups.all()))
    most_runs = _MOST_ROWS if "runs" in request.GET else _RUNS_SHOWN
    may = may_in(user, found.id)
    recent = list(status.runs_in(user, found)[: most_runs + 1]) if may[Action.MANAGE_NODES.name] else []
    context = {
        "pool": found,
        "may": may,
        "section": "pools",
        "has_controller": Lease.objects.held().filter(pool=found).exists(),
        "groups": [_panel(each, is_unfolded=each.group.name == request.GET.get("all")) for each in groups],
        "runs": recent[:most_runs],
        "has_more_runs": len(recent) > most_runs and most_runs < _MOST_ROWS,
        "configured": provisioners.offered(user),
        "config_file": configfile.path(),
        **_figures(found),
        **_power_panel(found),
    }
    return render(request, "elastic/pool.html", context)


def _figures(pool: Pool) -> dict[str, Any]:
    online = Q(online=True)
    return {
        "nodes": pool.nodes.filter(credential_digest__isnull=False).aggregate(
            all=Count("id"),
            up=Count("id", filter=online),
            cores=Sum("cpus", filter=online & Q(monitor_only=False), default=0),
        ),
        "cores_allocated": Claim.objects.filter(node__pool=pool).aggregate(all=Sum("cpus", default=0))["all"],
        "tasks_waiting": waiting_jobs(pool.id).aggregate(all=Sum("queued", default=0))["all"],
    }


def _power_panel(pool: Pool) -> dict[str, Any]:
    drawn = power.power_of(pool)
    budget_w = drawn.budget_w or 0
    used = Segment(min(drawn.draw_w, budget_w), "held" if drawn.at_budget else "running", "")
    unknown = pool.nodes.filter(power.UNKNOWN, online=True).values_list("name", flat=True)
    host_range = fold(unknown) if drawn.unknown_nodes else ""
    return {
        "power": drawn,
        "power_bar": bar([used], budget_w, f"{drawn.draw_w:,.0f} of {budget_w:,} W"),
        "unknown_range": host_range if len(host_range) <= _LONGEST_LINKED_RANGE else "",
    }


def _panel(found: status.GroupStatus, is_unfolded: bool) -> dict[str, Any]:
    """Stopped nodes that have nothing to say share one row."""
    plain = {each.name for each in found.nodes if each.state == "stopped" and not each.remark}
    told = [each for each in found.nodes if each.name not in plain]
    most = _MOST_ROWS if is_unfolded else _NODES_SHOWN
    counts = {state: count for state, count in found.counts.items() if count}
    segments = [Segment(count, state, f"{count:,} {state}") for state, count in counts.items() if state != "stopped"]
    return {
        "status": found,
        "group": found.group,
        "counts": counts,
        "bar": bar(segments, len(found.nodes), f"{found.running:,} of {len(found.nodes):,} running"),
        "rows": told[:most],
        "unshown": max(0, len(told) - most),
        "is_unfolded": is_unfolded,
        "stopped": fold(plain),
        "is_linkable": len(found.host_range) <= _LONGEST_LINKED_RANGE,
    }


@page
def power_budget(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = managed_pool(user, name, Action.MANAGE_POOLS)

    def save(values: Values) -> HttpResponse:
        power.set_budget(user, name, PowerBudget.checked(**values))
        return redirect("pool", name)

    form = forms.BudgetForm.of(request, initial={"budget_w": found.power_budget_w})
    context = {"title": f"Power budget of {name}", "verb": "Save", "section": "pools", "power": power.power_of(found)}
    return form.attempt(save) or form.page(request, "elastic/budget_form.html", pool=found, **context)


def _group_page(request: HttpRequest, form: forms.GroupForm, pool: Pool, **context: Any) -> HttpResponse:
    configuration = {"configured": provisioners.offered(signed_in(request)), "config_file": configfile.path()}
    return form.page(request, "elastic/group_form.html", pool=pool, section="pools", **configuration, **context)


def _to_group(pool_name: str, name: str) -> HttpResponse:
    return redirect(reverse("pool", args=[pool_name], fragment=f"group-{name}"))


@page
def add_group(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = managed_pool(user, name, Action.MANAGE_POOLS)

    def add(values: Values) -> HttpResponse:
        return _to_group(name, services.add_group(user, name, NewGroup.checked(**forms.as_requested(values))).name)

    form = forms.GroupForm.of(request, viewer=user)
    return form.attempt(add) or _group_page(
        request, form, found, title=f"Add an elastic group to {name}", verb="Add group"
    )


@page
def edit_group(request: HttpRequest, user: User, name: str, group: str) -> HttpResponse:
    found = services.find_group(managed_pool(user, name, Action.MANAGE_POOLS).name, group)

    def save(values: Values) -> HttpResponse:
        emptied = GroupChange().model_dump()
        services.change_group(user, name, group, GroupChange.checked(**emptied | forms.as_requested(values)))
        return _to_group(name, group)

    form = forms.GroupForm.of(request, viewer=user, initial=forms.as_typed(found, fold(services.node_names(found))))
    return form.attempt(save) or _group_page(request, form, found.pool, title=f"Elastic group {group}", verb="Save")


@button
def pause_group(request: HttpRequest, user: User, name: str, group: str, paused: bool) -> HttpResponse:
    services.set_paused(user, name, group, paused=paused)
    return redirect("pool", name)


@button
def try_again(request: HttpRequest, user: User, name: str, group: str) -> HttpResponse:
    services.try_again(user, name, group)
    return redirect("pool", name)


@button
def remove_group(request: HttpRequest, user: User, name: str, group: str) -> HttpResponse:
    if services.remove_group(user, name, group, at_once="at_once" in request.POST):
        messages.success(request, f"Removed elastic group {group}.")
    return redirect("pool", name)
