from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import page
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import visible_jobs
from gridconsole.jobs.tables import JobTable
from gridconsole.jobs.waiting import explains_later
from gridconsole.policy.booking_queries import booked_now
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.navigation import ALL_POOLS, choose_pool
from gridconsole.pools.tables import NodeTable
from gridconsole.pools.visibility import in_sight
from gridconsole.reports.attention import OLDEST_JOBS_EXPLAINED, across_pools, concerns
from gridconsole.reports.charts import CHARTS, charts_context
from gridconsole.reports.requests import Period
from gridconsole.reports.totals import totals
from gridconsole.ui.menu import route_named

_ROWS = 8
_FEWEST_EXPLAINED = 2  # Of each pool's jobs.
_NODE_DETAILS = ("tick", "memory_used_mb", "disk_free_mb", "labels")
_CHARTS = [chart for chart in CHARTS if chart.key in ("cpus", "waiting_by_user")]


def _notable_nodes(pools: list[Pool]) -> list[Node]:
    """Those that are offline and should not be, and then the busiest. Only these few are read whole."""
    members = Node.objects.filter(pool__in=pools, credential_digest__isnull=False).values_list("id")
    ranked = members.annotate(held=Sum("claims__cpus", default=0)).order_by("stopped", "online", "-held", "name")
    ids = [node_id for node_id, _ in ranked[:_ROWS]]
    rows = Node.objects.with_allocation().prefetch_related("claims").in_bulk(ids)
    return [rows[node_id] for node_id in ids if node_id in rows]


@page
def overview(request: HttpRequest, user: User) -> HttpResponse:
    navigation = choose_pool(request)
    pools = [navigation.pool] if navigation.pool else navigation.pools
    hidden = ["pool"] if len(pools) == 1 else []
    latest = [each for pool in pools for each in pool.jobs.values_list("id", flat=True)[:_ROWS]]
    jobs = Job.objects.filter(id__in=sorted(latest)[-_ROWS:]).as_rows()  # One query for all would sort every job.
    nodes = _notable_nodes(pools)
    is_checking = explains_later(request, [pool.id for pool in pools])
    explained = 0 if is_checking else max(_FEWEST_EXPLAINED, OLDEST_JOBS_EXPLAINED // max(1, len(pools)))
    found = [(pool.name, concern) for pool in pools for concern in concerns(user, pool, explained)]
    found += [("", concern) for concern in across_pools(user)]
    without_gpus = [] if any(node.gpus for node in nodes) else ["allocated_gpus"]
    context = {
        "concerns": sorted(found, key=lambda pair: not pair[1].is_urgent),
        "is_checking": is_checking,
        "pools": totals(pools).items(),
        **charts_context(pools, navigation.pool_name, Period(), _CHARTS),
        "jobs": JobTable(list(jobs), user, exclude=["tick", *hidden], orderable=False),
        "nodes": NodeTable(nodes, booked_now(pools), exclude=[*_NODE_DETAILS, *hidden, *without_gpus], orderable=False),
    }
    return render(request, "reports/overview.html", context)


@page
def jump(request: HttpRequest, user: User) -> HttpResponse:
    """To a job by its id, a node or a page by its name, and otherwise to a search."""
    text = request.GET.get("q", "").strip()[:200]
    jobs = visible_jobs(user)
    if (digits := text.removeprefix("#")).isdecimal() and jobs.filter(id=int(digits)).exists():
        return redirect("job", int(digits))
    elsewhere = jobs.filter(outside_id=text, outside_id__gt="").values_list("id", flat=True)[:2]
    if len(elsewhere) == 1:
        return redirect("job", elsewhere[0])
    if node := Node.objects.filter(in_sight(user), name__iexact=text).first():
        return redirect("node", node.name)
    if route := route_named(text):
        return redirect(route)
    return redirect(reverse("jobs", query={"q": text, "scope": "all", "pool": ALL_POOLS}))
