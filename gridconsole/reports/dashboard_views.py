"""The dashboard and the map."""

from collections.abc import Iterable
from urllib.parse import quote

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.gzip import gzip_page

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require_somewhere
from gridconsole.celery import SAMPLE_EVERY_S
from gridconsole.pools import selection
from gridconsole.pools.models import Pool
from gridconsole.pools.navigation import Navigation, choose_pool
from gridconsole.reports.carried import carried
from gridconsole.reports.charts import charts_context
from gridconsole.reports.pool_map import pool_map
from gridconsole.reports.requests import MapView, Period
from gridconsole.reports.shades import SCALES
from gridconsole.ui.refusals import Refusal

_RANGE_WORDS = {
    "1h": "Hour",
    "6h": "6 hours",
    "1d": "Day",
    "7d": "Week",
    "30d": "Month",
    "90d": "Quarter",
    "1y": "Year",
}
_SLOWEST_PACE_S = 60
_LONGEST_RANGE_IN_URL = 7000  # Proxies commonly refuse a request line beyond 8 KiB.


def _given(request: HttpRequest, names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in names if (value := request.GET.get(name))}


def _pools(navigation: Navigation) -> list[Pool]:
    return [navigation.pool] if navigation.pool else navigation.pools


@gzip_page
@page
def dashboard(request: HttpRequest, user: User) -> HttpResponse:
    period = Period.checked(**_given(request, Period.model_fields))
    navigation = choose_pool(request)
    context = charts_context(_pools(navigation), navigation.pool_name, period)
    step_s = context["history"].step_s
    context |= {
        "period": period,
        "is_zoomed": bool(period.since or period.until),
        "ranges": _RANGE_WORDS,
        "pace_ms": round(1000 * min(max(SAMPLE_EVERY_S / 2, step_s / 10), _SLOWEST_PACE_S)),
    }
    return render(request, "reports/dashboard.html", context)


@gzip_page
@page
def node_map(request: HttpRequest, user: User) -> HttpResponse:
    view = MapView.checked(**_given(request, MapView.model_fields))
    found, scale = pool_map(_pools(choose_pool(request)), view), SCALES[view.colour]
    count = sum(len(group.nodes) for group in found.groups)
    data = {
        "measure": scale.title,
        "unit": scale.unit,
        "groups": [(name, [(spot.name, spot.shade.look, *spot[2:]) for spot in spots]) for name, spots in found.groups],
    }
    context = {
        "view": view,
        "scales": SCALES,
        "legend": [(shade, nodes) for shade, nodes in found.legend if nodes or shade.look.startswith("level")],
        "attributes": found.attributes,
        "count": count,
        "map_data": carried("map-data", data),
        "pace_ms": max(1000, count),
    }
    return render(request, "reports/map.html", context)


@button
def map_selection(request: HttpRequest, user: User) -> HttpResponse:
    """On to the nodes list, where something can be done with them."""
    require_somewhere(user, Action.MANAGE_NODES)
    names = selection.expand(request.POST.get("nodes", ""))
    if not names:
        raise Refusal({"nodes": "must name at least one node"})
    host_range = selection.fold(names)
    if len(quote(host_range)) > _LONGEST_RANGE_IN_URL:
        raise Refusal({"nodes": f"these {len(names):,} names are too unlike to fit in an address; select fewer"})
    q = host_range if selection.is_range(host_range) else f"{host_range},"  # Or n1 would also find n10.
    return redirect(reverse("nodes", query={"pool": choose_pool(request).pool_name, "q": q}))
