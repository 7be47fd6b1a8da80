from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require
from gridconsole.alerts import destinations
from gridconsole.alerts.forms import DestinationForm
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.requests import DestinationChange, NewDestination
from gridconsole.ui.forms import Values

_FORM = "alerts/destination_form.html"


@page
def listing(request: HttpRequest, user: User) -> HttpResponse:
    rows = [(each, [Kind(kind).label for kind in each.kinds]) for each in destinations.all_destinations(user)]
    return render(request, "alerts/destinations.html", {"destinations": rows, "section": "alerts"})


@page
def add(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.ROUTE_ALERTS)
    form = DestinationForm.of(request)

    def save(values: Values) -> HttpResponse:
        added = destinations.add(user, NewDestination.checked(**values))
        messages.success(request, f"Added {added}. Send it a test to be sure that it works.")
        return redirect("destinations")

    return form.attempt(save) or form.page(
        request, _FORM, title="Add a destination", verb="Add destination", section="alerts"
    )


@page
def edit(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = destinations.find(user, name)
    initial = {"severity": found.severity, "kinds": found.kinds, "pools": found.pools, "paused": not found.enabled}
    form = DestinationForm.of(request, initial=initial)

    def save(values: Values) -> HttpResponse:
        changes = {field: values[field] for field in ("severity", "kinds", "pools")} | {"enabled": not values["paused"]}
        changes |= {"url": values["url"]} if values["url"] else {}
        destinations.change(user, name, DestinationChange.checked(**changes))
        messages.success(request, f"Saved {name}.")
        return redirect("destinations")

    context = {"title": f"Destination {name}", "verb": "Save", "destination": found, "section": "alerts"}
    return form.attempt(save) or form.page(request, _FORM, **context)


@button
def send_test(request: HttpRequest, user: User, name: str) -> HttpResponse:
    if error := destinations.send_test(user, name):
        messages.error(request, f"The test did not reach {name}. {error}", extra_tags="urgent")
    else:
        messages.success(request, f"{name} accepted the test.")
    return redirect("destinations")


@button
def remove(request: HttpRequest, user: User, name: str) -> HttpResponse:
    destinations.remove(user, name)
    messages.success(request, f"Removed {name}.")
    return redirect("destinations")
