import time

from django.contrib import messages
from django.db.models import Count, Exists, OuterRef, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, permitted, require
from gridconsole.formats.text import counted
from gridconsole.jobs.advice import slots_of
from gridconsole.jobs.attribute_lines import format_attribute_lines, parse_attribute_lines
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import summary_for
from gridconsole.policy.booking_queries import booked_now
from gridconsole.policy.current import policy_of
from gridconsole.policy.maintenance import when, windows_ahead
from gridconsole.pools import enrolment, node_page, selection, services
from gridconsole.pools.forms import DrainForm, LabelsForm, PoolForm, VisibilityForm
from gridconsole.pools.models import Lease, Node, Pool
from gridconsole.pools.navigation import choose_pool, may_in
from gridconsole.pools.requests import Drain, NewPool, NodeChange, NodeFilter
from gridconsole.pools.tables import UNLISTED, NodeTable
from gridconsole.pools.visibility import visible_among
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Conflict, Refusal

_RECENT = 10
_MOST_REQUESTS_SHOWN = 3


@page
def nodes(request: HttpRequest, user: User) -> HttpResponse:
    navigation = choose_pool(request)
    wanted = {name: request.GET.get(name, "") for name in ("state", "q", "where")}
    wanted["pool"] = navigation.pool.name if navigation.pool else ""
    problems: dict[str, str] = {}
    try:
        found, unknown = selection.matching(**NodeFilter.checked(**wanted).model_dump(), viewer=user)
    except Refusal as refusal:
        found, unknown, problems = Node.objects.with_allocation().none(), [], refusal.problems
    pools = [navigation.pool] if navigation.pool else navigation.pools
    in_pools, may_manage = Node.objects.filter(pool__in=pools), navigation.may_in_view[Action.MANAGE_NODES.name]
    is_shown = {
        "tick": may_manage,
        "pool": len(pools) > 1,
        "allocated_gpus": in_pools.filter(gpus__gt=0).exists(),
        "labels": in_pools.exclude(labels={}).exists(),
        "power_w": in_pools.filter(power_w__isnull=False).exists(),
    }
    hidden = [column for column, shown in is_shown.items() if not shown]
    rows = found.with_state().defer(*UNLISTED).prefetch_related("claims", "moving_to")
    context = {
        "table": NodeTable.paged(request, rows, booked=booked_now(pools), exclude=hidden),
        "wanted": wanted,
        "problems": problems,
        "unknown": selection.in_brief(unknown, 1000),
        "retired_count": 0 if wanted["state"] else in_pools.filter(retired_at__isnull=False).count(),
        "conditions": selection.CONDITIONS,
        "states": Node.State.values,
        "join_requests": enrolment.join_requests(user) if may_manage else (),
        "asking": enrolment.join_requests(user).count() if may_manage else 0,
        "most_requests_shown": _MOST_REQUESTS_SHOWN,
    }
    return render(request, "pools/nodes.html", context)


@page
def node(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = services.find_node(name, user)
    claims = list(found.claims.all())
    holdings = (
        Job.objects.filter(claims__node=found)
        .as_rows()
        .annotate(tasks_here=Count("claims"), cpus_here=Sum("claims__cpus"), memory_here=Sum("claims__memory_mb"))
        .annotate(gpus_here=Sum("claims__gpus"))
    )
    ended = found.attempts.filter(claim_id=None).defer("stdout", "stderr").order_by("-id")
    ended = ended.filter(permitted(user, Action.INSPECT_JOB, "job__owner_id", "job__pool"))  # It may have moved here.
    may_manage = allowed(user, Action.MANAGE_NODES, pool_id=found.pool_id)
    context = {
        "node": found,
        "may": may_in(user, found.pool_id),
        **node_page.panels(found, claims, slots_of(found)),
        "owner": ""
        if found.outside_name
        else node_page.owning_project(found, policy_of(found.pool_id).compiled(), time.time()),
        "claim_count": len(claims),
        "holdings": [(job, summary_for(user, job)) for job in holdings.order_by("id")],
        "ended": ended[:_RECENT] if allowed(user, Action.INSPECT_JOB, pool_id=found.pool_id) else (),
        "events": audit.about("node", name)[:_RECENT] if may_manage else (),
        "drain_form": DrainForm(),
        "windows": [(each, when(each)) for each in windows_ahead([found.pool]).filter(parts__node=found)[:_RECENT]],
    }
    return render(request, "pools/node.html", context)


@button
def drain(request: HttpRequest, user: User, name: str) -> HttpResponse:
    def start_draining(values: Values) -> HttpResponse:
        services.drain(user, name, Drain.checked(**values))
        return redirect("node", name)

    form = DrainForm.of(request)
    return form.attempt(start_draining) or form.page(request, title=f"Drain {name}", verb="Drain", section="nodes")


@button
def resume(request: HttpRequest, user: User, name: str) -> HttpResponse:
    try:
        services.resume(user, name)
    except Conflict as conflict:
        messages.warning(request, str(conflict))
    return redirect("node", name)


@button
def revoke(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.revoke(user, name)
    return redirect("node", name)


@button
def open_node(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.change_node(user, name, NodeChange(open_to_all=request.POST.get("open_to_all") == "on"))
    return redirect("node", name)


@page
def label_node(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = services.managed_node(user, name)

    def save(values: Values) -> HttpResponse:
        try:
            labels = parse_attribute_lines(values["labels"])
        except ValueError as error:
            raise Refusal({"labels": str(error)}) from None
        services.change_node(user, name, NodeChange.checked(labels=labels))
        return redirect(reverse("node", args=[name], fragment="attributes"))

    form = LabelsForm.of(request, initial={"labels": format_attribute_lines(found.labels)})
    context = {"node": found, "from_agent": format_attribute_lines(found.agent_attributes)}
    return form.attempt(save) or form.page(
        request, "pools/labels.html", title=f"Labels of {name}", verb="Save", **context
    )


@page
def pools(request: HttpRequest, user: User) -> HttpResponse:
    listed = Pool.objects.order_by("id").annotate(
        node_count=Count("nodes", filter=Q(nodes__retired_at=None)),
        has_jobs=Exists(Job.objects.filter(pool=OuterRef("id"))),
        has_controller=Exists(Lease.objects.held().filter(pool=OuterRef("id"))),
    )
    return render(request, "pools/pools.html", {"pools": visible_among(user, listed)})


@page
def add_pool(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.ADD_POOLS)

    def add(values: Values) -> HttpResponse:
        pool = services.add_pool(user, NewPool.checked(name=values["name"], kind=values["kind"] or "native"))
        if pool.is_bridged:
            return redirect("bridge", pool.name)
        messages.success(request, f"Added pool {pool}. Now give it some nodes.")
        return redirect(reverse("join", query={"pool": pool.name}))

    form = PoolForm.of(request)
    return form.attempt(add) or form.page(request, title="Add a pool", verb="Add pool", section="pools")


@page
def visibility(request: HttpRequest, user: User, name: str) -> HttpResponse:
    now = services.visibility_of(services.managed_pool(user, name, Action.MANAGE_POOLS))

    def save(values: Values) -> HttpResponse:
        saved = services.set_visibility(user, name, form.request())
        named = f"{counted(len(saved.users), 'user')}, {counted(len(saved.projects), 'project')}"
        who = f"only by {named}, and its operators and admins" if saved.restricted else "by everyone"
        messages.success(request, f"Pool {name} is seen {who}.")
        return redirect("pool", name)

    typed = {"users": "\n".join(now.users), "projects": "\n".join(now.projects)}
    form = VisibilityForm.of(request, initial={"seen_by": "named" if now.restricted else "everyone", **typed})
    return form.attempt(save) or form.page(request, title=f"Who sees pool {name}", verb="Save", section="pools")


@button
def remove_pool(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.remove_pool(user, name)
    messages.success(request, f"Removed pool {name}.")
    return redirect("pools")
