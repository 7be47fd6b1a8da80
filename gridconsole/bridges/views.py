"""A bridged pool's own page, and the tab that compares its policy with the scheduler."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require
from gridconsole.bridge_protocol import NODES
from gridconsole.bridges import configuring, rows, services
from gridconsole.bridges.models import Bridge
from gridconsole.bridges.outside import Bridged
from gridconsole.bridges.policies import POLICIES
from gridconsole.bridges.requests import Applying, BridgeChange
from gridconsole.policy.history import version_in_force
from gridconsole.pools import enrolment, installers
from gridconsole.pools.join_inputs import NewJoinLines
from gridconsole.pools.join_lines import bridge_line
from gridconsole.pools.navigation import may_in
from gridconsole.pools.selection import in_brief
from gridconsole.ui.refusals import Conflict

_ORDERS_SHOWN = 15


@page
def bridge(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = services.find_bridge(name, user)
    settings, checks = found.settings, found.check_results
    context = {
        "section": "pools",
        "pool": found.pool,
        "may": may_in(user, found.pool_id),
        "bridge": found,
        "checks": sorted(checks, key=lambda each: each.passed),
        "lacking": sum(not each.passed for each in checks),
        "sources": found.pool.bridge_sources.all(),
        "nodes_source": NODES,
        "partitions": _partitions(found),
        "reservations": [
            (each, in_brief(each.nodes), rows.moment(each.starts_at), rows.moment(each.ends_at))
            for each in settings.reservations
        ],
        "orders": services.orders_of(user, found)[:_ORDERS_SHOWN],
        "tasks": found.pool.jobs.filter(finished_at=None).aggregate(
            jobs=Count("id"), running=Sum("running", default=0), queued=Sum("queued", default=0)
        ),
        "job_count": 0 if found.has_joined else found.pool.jobs.count(),
        "node_count": found.pool.nodes.filter(retired_at=None).count(),
    }
    return render(request, "bridges/bridge.html", context)


def _partitions(found: Bridge) -> list[dict[str, Any]]:
    if not found.settings.partitions:
        return []
    by_queue = found.pool.jobs.filter(finished_at=None).order_by().values_list("queue")
    tasks = {name: counts for name, *counts in by_queue.annotate(Sum("running"), Sum("queued"))}
    listed = found.pool.nodes.filter(retired_at=None).values_list("agent_attributes__Partitions", "cpus", "gpus")
    nodes = [((text or "").strip('"').split(","), cpus, gpus) for text, cpus, gpus in listed]
    shown = []
    for each in found.settings.partitions:
        own = [(cpus, gpus) for partitions, cpus, gpus in nodes if each.name in partitions]
        sizes = {"nodes": len(own), "cpus": sum(it[0] for it in own), "gpus": sum(it[1] for it in own)}
        shown.append({"partition": each, "tasks": tasks.get(each.name, (0, 0)), **sizes})
    return shown


@button
def make_line(request: HttpRequest, user: User, name: str) -> HttpResponse:
    pool = services.find_bridge(name, user).pool
    token, secret = enrolment.create_join_token(user, name, NewJoinLines())
    context = {"section": "pools", "pool": pool, "token": token, "line": bridge_line(secret, pool.kind)}
    return render(request, "bridges/line.html", context | {"local": installers.reachable_only_locally()})


@button
def control(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.change(user, name, BridgeChange(control=request.POST.get("control") == "on"))
    return redirect("bridge", name)


@button
def disconnect(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.disconnect(user, name)
    return redirect("bridge", name)


@button
def forget_source(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.forget_source(user, name, request.POST.get("source", ""))
    return redirect("bridge", name)


@page
def comparison(request: HttpRequest, user: User, name: str) -> HttpResponse:
    require(user, Action.SEE_POLICY)
    found = services.find_bridge(name, user)
    version = version_in_force(found.pool)
    context = {
        "section": "policy",
        "pool": found.pool,
        "may": may_in(user, found.pool_id),
        "version": version,
        "review": configuring.review(found, version),
        "has_drifted": found.has_drifted and found.matched_version == version.number,
        "has_queues": bool(POLICIES[found.pool.kind].queues_in(found)),
        "unsupported": Bridged(found.pool).unsupported(version.document),
        "orders": services.orders_of(user, found).filter(job=None)[:5],
    }
    return render(request, "bridges/comparison.html", context)


@page
def configuration(request: HttpRequest, user: User, name: str) -> HttpResponse:
    require(user, Action.SEE_POLICY)
    found = services.find_bridge(name, user)
    review = configuring.review(found, version_in_force(found.pool))
    disposition = str(content_disposition_header(True, review.file_name))
    return HttpResponse(review.configuration, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})


@button
def apply(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = services.find_bridge(name, user)
    try:
        configuring.apply_and_confirm(user, found, Applying.checked(digest=request.POST.get("digest", "")))
    except Conflict as conflict:
        stale = "Nothing was applied: the differences have changed since you saw them. Here they are now."
        messages.warning(request, stale if "digest" in conflict.problems else str(conflict))
    return redirect("comparison", name)


@button
def adopt(request: HttpRequest, user: User, name: str) -> HttpResponse:
    version = configuring.adopt(user, services.find_bridge(name, user))
    messages.success(request, f"The policy is at version {version.number}, with the scheduler's queues.")
    return redirect("comparison", name)
