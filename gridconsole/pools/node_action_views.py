"""The pages that confirm an action on many nodes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, permitted, require_somewhere
from gridconsole.formats.attributes import overlaid
from gridconsole.jobs.attribute_lines import parse_attribute_lines
from gridconsole.pools import forms, node_actions, requests, selection
from gridconsole.pools.models import NodeQuerySet, Pool
from gridconsole.ui.forms import Form, Values
from gridconsole.ui.refusals import NotFound, Refusal

_LONGEST_RANGE_IN_URL = 2000  # Escaped, it stays within the 8 KiB that proxies commonly allow.
_MOST_LABELS_OFFERED = 100


class Offer(NamedTuple):
    verb: str
    request: type[requests.OnNodes]
    form: type[Form]


OFFERS = {
    "drain": Offer("Drain", requests.DrainNodes, forms.ReasonForm),
    "resume": Offer("Resume", requests.ResumeNodes, Form),
    "evict": Offer("Evict the tasks on", requests.EvictNodes, forms.EvictForm),
    "label": Offer("Label", requests.LabelNodes, forms.RelabelForm),
    "move": Offer("Move", requests.MoveNodes, forms.MoveForm),
    "retire": Offer("Retire", requests.RetireNodes, forms.RetireForm),
    "benchmark": Offer("Benchmark", requests.BenchmarkNodes, Form),
    "power": Offer("Declare the power of", requests.DeclarePower, forms.PowerForm),
}


@button
def choose(request: HttpRequest, user: User) -> HttpResponse:
    """Takes what is selected in the nodes list to the page of the action that was pressed."""
    require_somewhere(user, Action.MANAGE_NODES)
    action, back = request.POST.get("action", ""), _way_back(request.POST)
    if request.POST.get("everything"):
        wanted = {name: request.POST.get(name, "") for name in requests.NodeFilter.model_fields}
        names = list(selection.matching(**wanted, viewer=user).nodes.values_list("name", flat=True))
    else:
        names = selection.expand(request.POST.get("nodes", ""))
    if not names:
        messages.info(request, "No node is selected.")
        return redirect(back)
    nodes = selection.fold(names)
    is_too_long = len(nodes) > _LONGEST_RANGE_IN_URL
    if action == "upgrade" and is_too_long:
        context = {"nodes": nodes, "count": len(names), "back": back, "section": "nodes"}
        return render(request, "pools/forward_selection.html", context)
    if action == "upgrade":
        return redirect(reverse("upgrade-nodes", query={"nodes": nodes}))
    if is_too_long or action not in OFFERS:
        return _confirm(request, user, action, nodes, back, None)
    return redirect(reverse("node-action", args=[action], query={"nodes": nodes, "back": back}))


@page
def node_action(request: HttpRequest, user: User, action: str) -> HttpResponse:
    require_somewhere(user, Action.MANAGE_NODES)
    sent = request.POST if request.method == "POST" else None
    given = request.GET if sent is None else sent
    return _confirm(request, user, action, given.get("nodes", ""), _way_back(given), sent)


def _way_back(given: Mapping[str, Any]) -> str:
    back = given.get("back", "")
    is_ours = back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
    return back if is_ours and len(back) <= _LONGEST_RANGE_IN_URL else reverse("nodes")


def _confirm(
    request: HttpRequest, user: User, action: str, host_range: str, back: str, sent: Mapping[str, Any] | None
) -> HttpResponse:
    """The form carries the names that the page shows, so nodes that come to match a filter later are not touched."""
    if (offer := OFFERS.get(action)) is None:
        raise NotFound(f"There is no action named {action[:100]!r}. The actions are {', '.join(OFFERS)}.")
    nodes, unknown = selection.in_range(host_range, viewer=user)
    plan = node_actions.plan(user, action, nodes)

    def carry_out(values: Values) -> HttpResponse:
        wanted = offer.request.checked(nodes=host_range, **_request_fields(values))
        done = node_actions.act(user, wanted)
        messages.add_message(
            request, messages.SUCCESS if done.count else messages.INFO, node_actions.summary(wanted, done)
        )
        for skipped in done.skipped:
            messages.warning(request, f"Left out {selection.in_brief(skipped.names)}: {skipped.reason}.")
        for warning in done.warnings if action == "label" else ():  # The others were on the confirming page.
            messages.warning(request, warning)
        return redirect(back)

    form = offer.form(sent)
    _tailor(form, user, plan.rows)
    return form.attempt(carry_out) or form.page(
        request,
        "pools/node_action.html",
        action=action,
        verb=offer.verb,
        plan=plan,
        unknown=selection.fold(unknown),
        states=_count_states(plan.rows),
        back=back,
        section="nodes",
    )


def _request_fields(values: Values) -> Values:
    try:
        return values | ({"labels": parse_attribute_lines(values["labels"])} if "labels" in values else {})
    except ValueError as error:
        raise Refusal({"labels": str(error)}) from None


def _tailor(form: Form, user: User, nodes: NodeQuerySet) -> None:
    """Offers the choices that make sense for these nodes."""
    if isinstance(form, forms.MoveForm):
        homes = set(nodes.values_list("pool", flat=True))
        targets = Pool.objects.filter(permitted(user, Action.MANAGE_NODES, pool_field="id"), kind=Pool.Kind.NATIVE)
        form.offer([pool.name for pool in targets if homes != {pool.id}])
    elif isinstance(form, forms.RelabelForm):
        present: dict[str, str] = {}
        for labels in nodes.values_list("labels", flat=True):
            present = overlaid(labels, present) if len(present) < _MOST_LABELS_OFFERED else present
        form.offer(sorted(present, key=str.lower))
    elif isinstance(form, forms.PowerForm):
        declared = list(nodes.order_by().values("idle_power_w", "busy_power_w").distinct()[:2])
        form.initial = dict(declared[0]) if len(declared) == 1 else {}


def _count_states(nodes: NodeQuerySet) -> list[tuple[str, int]]:
    standings = nodes.with_allocation().with_state().values_list("id", "standing")  # type: ignore[misc]
    return Counter(state for _, state in standings).most_common()
