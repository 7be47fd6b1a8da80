from datetime import UTC, datetime, tzinfo
from typing import Any

from django import forms

from gridconsole.accounts.models import Project, User
from gridconsole.policy.booking_requests import YEARS, NewBooking
from gridconsole.ui.forms import Form, Values, text
from gridconsole.ui.refusals import Refusal


class Ticked(forms.Field):
    """Whatever was ticked. The service decides whether it exists."""

    widget = forms.CheckboxSelectMultiple


def _holders() -> list[tuple[str, Any]]:
    users = User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
    projects = Project.objects.values_list("name", flat=True)
    groups = [
        ("Users", [(f"user:{name}", name) for name in users]),
        ("Projects", [(f"project:{name}", name) for name in projects]),
    ]
    return [("", "Choose a user or a project"), *(group for group in groups if group[1])]


def as_local_time(label: str, help_text: str = "", *, required: bool) -> forms.CharField:
    widget = forms.TextInput({"type": "datetime-local"})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


class PeriodForm(Form):
    starts_at = as_local_time("From", "Leave it empty to start now.", required=False)
    ends_at = as_local_time("Until", required=True)
    nodes = Ticked(required=False)
    gpus = Ticked(required=False)
    note = text("Note", "Everyone can read it.", maxlength=200)


class BookingForm(PeriodForm):
    holder = forms.ChoiceField(label="For", choices=_holders)

    shown_on = {"user": "holder", "project": "holder", "gpus": "nodes"}


class MaintenanceForm(PeriodForm):
    whole_pool = forms.ChoiceField(label="Of", choices=[("", "The nodes ticked below")], required=False)

    shown_on = {"gpus": "nodes"}


def booking_request(values: Values, zone: tzinfo) -> NewBooking:
    if "holder" in values:
        kind, _, name = values["holder"].partition(":")
        purpose = {kind: name}
    else:
        purpose = {"maintenance": True, "whole_pool": values["whole_pool"] or None}
        values = {**values, "nodes": []} if values["whole_pool"] else values  # The list is hidden then.
    times = {field: in_zone(field, values[field], zone) for field in ("starts_at", "ends_at") if values[field]}
    return NewBooking.checked(**purpose, **times, **{field: values[field] for field in ("nodes", "gpus", "note")})


def in_zone(field: str, typed: str, zone: tzinfo) -> datetime:
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise Refusal({field: "must be a date and a time, such as 2030-01-31 09:00"}) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.year in YEARS and moment.astimezone(UTC).astimezone(zone).time() != moment.time():
            raise Refusal({field: f"the clocks in {zone} skip that time"})
    return moment
