"""Every change to where alerts are sent. A URL goes into its row, and nowhere else."""

from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.alerts import messages, transport
from gridconsole.alerts.models import Destination
from gridconsole.alerts.requests import DestinationChange, NewDestination
from gridconsole.pools.models import Pool
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

MAX_DESTINATIONS = 50


def all_destinations(actor: User) -> QuerySet[Destination]:
    """Each with `waiting`, the number of its notices."""
    require(actor, Action.ROUTE_ALERTS)
    return Destination.objects.annotate(waiting=Count("notices")).order_by("name")


def find(actor: User, name: str) -> Destination:
    if destination := all_destinations(actor).filter(name=name).first():
        return destination
    raise NotFound(f"There is no destination named {name[:100]!r}.")


def add(actor: User, request: NewDestination) -> Destination:
    if all_destinations(actor).count() >= MAX_DESTINATIONS:
        raise Conflict(f"There can be at most {MAX_DESTINATIONS} destinations.")
    fields = _checked(request.model_dump(mode="json"))
    try:
        with transaction.atomic():
            Destination.objects.create(**fields)
            audit.record(actor, "added", "destination", request.name, _described(fields))
    except IntegrityError:
        raise Conflict({"name": f"there is already a destination named {request.name!r}"}) from None
    return find(actor, request.name)


def change(actor: User, name: str, request: DestinationChange) -> Destination:
    destination = find(actor, name)
    given = request.model_dump(mode="json", exclude_unset=True)
    # A URL counts as a change even if it is the same, or this would be a way to guess it.
    fields = _checked(
        {key: value for key, value in given.items() if key == "url" or value != getattr(destination, key)},
        destination.pools,
    )
    if fields:
        afresh = {"error": "", "failures": 0, "retry_at": None, "sent_at": None} if "url" in fields else {}
        with transaction.atomic():
            Destination.objects.filter(id=destination.id).update(**fields, **afresh)
            if fields.get("enabled") is False:
                destination.notices.all().delete()
            audit.record(actor, "changed", "destination", name, _described(fields))
    return find(actor, name)


@transaction.atomic
def remove(actor: User, name: str) -> None:
    find(actor, name).delete()
    audit.record(actor, "removed", "destination", name)


def send_test(actor: User, name: str) -> str:
    """What went wrong, or nothing. If it arrives, what was waiting for a retry follows at once."""
    destination = find(actor, name)
    error = transport.send(destination.url, messages.trial(name, actor.username))
    worked = {} if error else {"failures": 0, "retry_at": None, "sent_at": timezone.now()}
    with transaction.atomic():
        Destination.objects.filter(id=destination.id).update(error=error, **worked)
        audit.record(actor, "tested", "destination", name, error)
    return error


def _checked(fields: dict[str, Any], own_pools: Sequence[str] = ()) -> dict[str, Any]:
    """A destination may keep a pool that has been removed since it was chosen."""
    lists = {name: list(dict.fromkeys(fields[name])) for name in ("kinds", "pools") if name in fields}
    if unknown := {*lists.get("pools", ())} - {*own_pools, *Pool.objects.values_list("name", flat=True)}:
        raise Refusal({"pools": f"there is no pool named {min(unknown)!r}"})
    try:
        service = {"service": transport.service_of(fields["url"])} if "url" in fields else {}
    except ValueError as error:
        raise Refusal({"url": str(error)}) from None
    return fields | lists | service


def _described(fields: dict[str, Any]) -> str:
    shown = {name: " ".join(value) or "all" if isinstance(value, list) else value for name, value in fields.items()}
    shown.pop("name", None)
    return audit.describe(shown | ({"url": "(hidden)"} if "url" in fields else {}))
