from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.health import benchmarks, census, gpu_search, services, twins
from gridconsole.health.forms import TakeOutForm
from gridconsole.health.gpu_details import detailed
from gridconsole.health.requests import BenchmarkOnJoin, TakeOut, WhichGpu
from gridconsole.pools.navigation import choose_pool, may_in
from gridconsole.pools.scores import SCORE_ATTRIBUTES
from gridconsole.pools.services import managed_node
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Refusal
from gridconsole.ui.tables import ROWS_PER_PAGE

_SETS_PER_PAGE = 10
_MEMBERS_SHOWN = 8


@page
def gpus(request: HttpRequest, user: User) -> HttpResponse:
    navigation = choose_pool(request)
    pools = [navigation.pool] if navigation.pool else navigation.pools
    every = census.of_pools(pool.id for pool in pools)
    asked = {name: request.GET.get(name, "") for name in ("state", "q", "model", "owner", "sort")}
    try:
        found, problem = gpu_search.search(every, **asked), ""
    except Refusal as refusal:
        found, problem = gpu_search.search([]), str(refusal)
    shown = Paginator(found.devices, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    context = {
        **asked,
        "sort": asked["sort"] or gpu_search.default_sort(asked["state"]),
        "is_filtered": any(value for name, value in asked.items() if name != "sort"),
        "problem": problem,
        "has_gpus": bool(every),
        "counts": [
            (state, name, len(found.by_state[state])) for state, name in {"": "All", **gpu_search.STATES}.items()
        ],
        "idle_by_owner": gpu_search.idle_by_owner(found),
        "idle_count": len(found.by_state["idle-allocated"]),
        "idle_after_s": census.IDLE_AFTER_S,
        "simulated_idle_after_s": any(each.gpu.simulated for each in every) and census.SIMULATED_IDLE_AFTER_S,
        "models": sorted({each.gpu.model for each in every} | {asked["model"]} - {""}),
        "shows_pool": len(pools) > 1,
        "page": shown,
        "rows": detailed(user, list(shown)),
    }
    return render(request, "health/gpus.html", context)


@page
def gpu(request: HttpRequest, user: User, name: str, gpu: str) -> HttpResponse:
    device = services.find_gpu(name, gpu, user)
    entrants = twins.comparison().by_node.get(device.node.id, [])
    context = {
        "row": detailed(user, [device])[0],
        "device": device,
        "node": device.node,
        "may": may_in(user, device.node.pool_id),
        "result": next((each for each in entrants if each.gpu and each.gpu.uuid == device.gpu.uuid), None),
        "form": TakeOutForm(initial={"gpu": device.gpu.uuid}),
    }
    return render(request, "health/gpu.html", context)


@button
def take_out(request: HttpRequest, user: User, name: str) -> HttpResponse:
    managed_node(user, name)

    def act(values: Values) -> HttpResponse:
        return redirect("gpu", name, services.take_out(user, name, TakeOut.checked(**values)).gpu.uuid)

    form = TakeOutForm.of(request)
    return form.attempt(act) or form.page(request, title=f"Take out a GPU of {name}", verb="Take out", section="gpus")


@button
def return_to_service(request: HttpRequest, user: User, name: str) -> HttpResponse:
    device = services.return_to_service(user, name, WhichGpu.checked(gpu=request.POST.get("gpu", "")))
    messages.success(request, f"Cleared the faults of {device.name}. If a cause still holds, it is taken out again.")
    return redirect("gpu", name, device.gpu.uuid)


@button
def forget(request: HttpRequest, user: User, name: str) -> HttpResponse:
    device = services.forget(user, name, WhichGpu.checked(gpu=request.POST.get("gpu", "")))
    messages.success(request, f"Forgot {device.name}.")
    return redirect("node", name)


@page
def benchmark_results(request: HttpRequest, user: User) -> HttpResponse:
    navigation = choose_pool(request)
    pools = [navigation.pool] if navigation.pool else navigation.pools
    try:
        found, problem = benchmarks.results(pools, request.GET.get("q", "")), ""
    except Refusal as refusal:
        found, problem = [], str(refusal)
    groups, number = benchmarks.groups(found), request.GET.get("page")
    shown: Page[Any]
    if key := request.GET.get("twins"):
        chosen = [each for each in groups if each[0].key == key]
        shown = Paginator(chosen[0][1] if chosen else [], ROWS_PER_PAGE).get_page(number)
        sets = [(group, list(shown), len(every)) for group, every in chosen]
    else:
        shown = Paginator(groups, _SETS_PER_PAGE).get_page(number)
        sets = [(group, every[:_MEMBERS_SHOWN], len(every)) for group, every in shown]
    flagged = [each for entrants in found for each in entrants if each.is_flagged]
    context = {
        "problem": problem,
        "sets": sets,
        "page": shown,
        "flagged": sorted(flagged, key=lambda each: (not each.failed_pattern_test, each.worst)),
        "unmeasured": benchmarks.unmeasured(pools),
        "pools": pools,
        "attributes": SCORE_ATTRIBUTES,
        "lag": twins.LAG,
        "least_twins": twins.LEAST_TWINS,
        "memory_tolerance": twins.MEMORY_TOLERANCE,
    }
    return render(request, "health/benchmarks.html", context)


@button
def benchmark_on_join(request: HttpRequest, user: User, name: str) -> HttpResponse:
    services.set_benchmark_on_join(user, name, BenchmarkOnJoin(on_join=request.POST.get("on_join") == "on"))
    return redirect(reverse("benchmarks", fragment="on-join"))
