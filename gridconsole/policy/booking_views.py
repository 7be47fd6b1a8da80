from collections.abc import Sequence

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require_somewhere
from gridconsole.policy import booking_services
from gridconsole.policy.booking_calendar import Week, entries_for, lay_out
from gridconsole.policy.booking_forms import BookingForm, MaintenanceForm, PeriodForm, booking_request
from gridconsole.policy.booking_queries import all_bookings
from gridconsole.policy.booking_zone import viewer_zone
from gridconsole.policy.models import BookedPart
from gridconsole.pools.forms import offer_pools
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.navigation import choose_pool
from gridconsole.ui.forms import Values

_NODES_PER_PAGE = 25
_NODES_IN_FORM = 200
_HAS_GPUS = Q(gpus__gt=0)


def _bookable(pools: Sequence[Pool]) -> QuerySet[Node]:
    return Node.objects.filter(pool__in=pools, credential_digest__isnull=False)


def _in_order(nodes: QuerySet[Node], first: Q) -> QuerySet[Node]:
    """On either side of `first`, those with GPUs lead."""
    return nodes.order_by(*(Case(When(each, then=0), default=1) for each in (first, _HAS_GPUS)), "name")


def _searched(request: HttpRequest) -> str:
    return request.GET.get("q", "").strip()[:200]


@page
def calendar(request: HttpRequest, user: User) -> HttpResponse:
    pool, zone = choose_pool(request).pool, viewer_zone(request)
    week = Week.starting(request.GET.get("from", ""), zone)
    bookings = all_bookings(user).filter(Q(pool=pool) if pool else Q())
    nodes = _bookable([pool] if pool else choose_pool(request).pools)
    if text := _searched(request):
        nodes = nodes.filter(name__icontains=text)
        bookings = bookings.filter(
            id__in=BookedPart.objects.held().filter(node__name__icontains=text).values("booking")
        )
    this_week = bookings.filter(starts_at__lt=week.end, ends_at__gt=week.start)
    is_booked = Exists(BookedPart.objects.held().filter(node=OuterRef("id"), booking__in=this_week))
    nodes = _in_order(nodes, first=_HAS_GPUS | Q(is_booked))
    shown = Paginator(nodes, _NODES_PER_PAGE).get_page(request.GET.get("page"))
    entries = entries_for(list(this_week), zone)
    later = bookings.filter(starts_at__gte=week.end)
    next_booking = later.first()
    context = {
        "week": week,
        "page": shown,
        "rows": lay_out(week, shown, entries),
        "entries": entries,
        "later_count": later.count(),
        "later_day": next_booking and timezone.localdate(next_booking.starts_at, zone),
    }
    return render(request, "policy/bookings.html", context)


@page
def book(request: HttpRequest, user: User) -> HttpResponse:
    return _book(request, user, BookingForm, title="Book GPUs or nodes", verb="Book")


@page
def plan_maintenance(request: HttpRequest, user: User) -> HttpResponse:
    return _book(request, user, MaintenanceForm, title="Plan maintenance", verb="Plan maintenance")


def _book(request: HttpRequest, user: User, kind: type[PeriodForm], **labels: str) -> HttpResponse:
    require_somewhere(user, Action.MANAGE_BOOKINGS)
    navigation = choose_pool(request)
    pool, zone = navigation.pool, viewer_zone(request)
    own = [each for each in navigation.pools if each.id in navigation.run_pool_ids]

    def make(values: Values) -> HttpResponse:
        [entry] = entries_for([booking_services.book(user, booking_request(values, zone))], zone)
        messages.success(request, f"Booked {entry.parts} for {entry.holder}, {entry.period}.")
        if entry.warnings:
            messages.warning(request, " ".join(entry.warnings))
        query = {"pool": entry.booking.pool.name} if pool else {}
        if entry.booking.starts_at >= Week.starting("", zone).end:
            query["from"] = timezone.localdate(entry.booking.starts_at, zone).isoformat()
        return redirect(reverse("bookings", query=query))

    form = kind.of(request, initial=_suggested(request))
    if "whole_pool" in form.fields:
        offer_pools(form.fields["whole_pool"], own, "All of pool {}")
    if response := form.attempt(make):
        return response
    ticked = {*form["nodes"].value(), *form["gpus"].value()}
    context = {**labels, "section": "bookings", "zone": zone, "ticked": ticked}
    choices = _choices([pool] if pool and pool in own else own, _searched(request), ticked)
    return form.page(request, "policy/booking_form.html", **context, **choices)


def _choices(pools: Sequence[Pool], text: str, ticked: set[str]) -> Values:
    """Nodes with something ticked come first, so that they are in sight however large the pool is."""
    is_ticked = Q(name__in={value.partition(":")[0] for value in ticked})
    nodes = _bookable(pools).filter(Q(name__icontains=text) | is_ticked)
    shown = _in_order(nodes, first=is_ticked)[:_NODES_IN_FORM]
    choices = [(node, [(f"{node.name}:{device['uuid']}", device) for device in node.devices]) for node in shown]
    return {"choices": choices, "unlisted_count": _bookable(pools).count() - len(choices)}


def _suggested(request: HttpRequest) -> Values:
    """From the place on the calendar that was clicked."""
    values: Values = {field: request.GET.getlist(field) for field in ("nodes", "gpus")}
    if text := request.GET.get("day"):
        week = Week.starting(text, viewer_zone(request))
        values["ends_at"] = f"{week.days[1].date}T00:00"
        if week.start > timezone.now():
            values["starts_at"] = f"{week.first_day}T00:00"
    return values


@button
def cancel(request: HttpRequest, user: User, booking_id: int) -> HttpResponse:
    booking_services.cancel(user, booking_id)
    messages.success(request, f"Cancelled booking {booking_id}.")
    return redirect(reverse("bookings", query=request.GET))
