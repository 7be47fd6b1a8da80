from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed_in_all, permitted, require_somewhere
from gridconsole.pools.forms import offer_pools
from gridconsole.pools.installers import current_build
from gridconsole.pools.models import Pool
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Conflict
from gridconsole.ui.tags import Segment, bar
from gridconsole.upgrades import readiness, services
from gridconsole.upgrades.forms import RolloutForm
from gridconsole.upgrades.models import Rollout, Step
from gridconsole.upgrades.requests import NewRollout
from gridconsole.upgrades.tables import StepTable

_ROLLOUTS_LISTED = 10
_ACTIONS = {"pause": services.pause, "continue": services.carry_on, "cancel": services.cancel}


@page
def upgrades(request: HttpRequest, user: User, rollout_id: int | None = None) -> HttpResponse:
    rollouts = services.with_counts(list(services.visible(user)[:_ROLLOUTS_LISTED]))
    builds = readiness.builds(user)
    total = sum(each.nodes for each in builds)
    context = {
        "builds": [(each, _share(each, total)) for each in builds],
        "outdated": sum(each.nodes for each in builds if not each.is_current),
        "ready": sum(each.ready for each in builds),
        "total": total,
        "rollouts": rollouts,
        "is_any_open": any(each.is_open for each in rollouts),
        "section": "upgrades",
    }
    if shown := services.find(rollout_id, user) if rollout_id is not None else next(iter(rollouts), None):
        state = request.GET.get("state", "") if request.GET.get("state") in Step.State.values else ""
        table = StepTable.paged(request, services.steps_of(shown, state))
        context |= {"rollout": shown, "progress": _progress(shown), "table": table, "chosen_state": state}
        context["may_steer"] = allowed_in_all(user, Action.MANAGE_NODES, services.pool_ids_of(shown))
    return render(request, "upgrades/upgrades.html", context)


def _share(build: readiness.Build, total: int) -> str:
    return bar([Segment(build.nodes, "upgraded" if build.is_current else "outdated", "")], total, f"of {total:,}")


def _progress(rollout: Rollout) -> str:
    counts, order = rollout.counts, (Step.State.UPGRADED, Step.State.FAILED, Step.State.UPGRADING)
    segments = [Segment(counts[state], state.value, f"{counts[state]:,} {state.value}") for state in order]
    total = sum(counts.values()) - counts[Step.State.SKIPPED]
    return bar(segments, total, f"{counts[Step.State.UPGRADED]:,} of {total:,} upgraded")


@page
def new_rollout(request: HttpRequest, user: User) -> HttpResponse:
    """Shows what it would do. Only a POST that asks to start, for the nodes that were shown, starts it."""
    require_somewhere(user, Action.MANAGE_NODES)
    form = RolloutForm(request.POST if request.method == "POST" else request.GET)
    offer_pools(form.fields["in_pool"], Pool.objects.filter(permitted(user, Action.MANAGE_NODES, pool_field="id")))
    context = {
        "build": current_build(),
        "open": services.visible(user).filter(is_open=True).first(),
        "section": "upgrades",
    }

    def plan_or_start(values: Values) -> HttpResponse:
        given = {"pool" if name == "in_pool" else name: value for name, value in values.items()}
        wanted = NewRollout.checked(**{name: value for name, value in given.items() if value not in (None, "")})
        ready, skipped = readiness.by_obstacle(services.chosen_nodes(wanted, user))
        choice = f"{wanted.pool or ''}/{wanted.nodes or ''}"
        if request.POST.get("start") == choice:
            services.start(user, wanted)
            return redirect("upgrades")
        return form.page(request, "upgrades/new.html", ready=ready, skipped=skipped, choice=choice, **context)

    return form.attempt(plan_or_start) or form.page(request, "upgrades/new.html", **context)


@button
def act(request: HttpRequest, user: User, rollout_id: int, action: str) -> HttpResponse:
    try:
        _ACTIONS[action](user, rollout_id)
    except Conflict as conflict:
        messages.info(request, str(conflict))
    return redirect("upgrades")
