from datetime import datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounting.periods import Period, in_words
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.limits import ORDERS
from gridconsole.jobs import advice
from gridconsole.ledger import store
from gridconsole.ledger.models import Source
from gridconsole.policy import changes
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.editor.draft import Draft
from gridconsole.policy.editor.reading import Reading
from gridconsole.policy.editor.values import Vocabulary
from gridconsole.policy.views import open_draft
from gridconsole.pools.navigation import choose_pool
from gridconsole.pools.services import pool_for
from gridconsole.ui.forms import Values, WholeNumber
from gridconsole.ui.refusals import NotFound, Refusal
from gridconsole.whatif import figures, periods, services, setups, tiles
from gridconsole.whatif.forms import ReplayForm, as_text, initial_of, key_of
from gridconsole.whatif.requests import NewReplay

_REPLAYS_PER_PAGE = 20
_JOBS_OFFERED = 100_000  # Of a longer history, the form offers only the latest.
_SECTION = {"section": "what-if"}


@page
def what_if(request: HttpRequest, user: User) -> HttpResponse:
    sources = services.with_history(user)
    if request.method == "POST":
        form = ReplayForm(request.POST, sources=sources)

        def start(values: Values) -> HttpResponse:
            return redirect("replay", services.start(user, form.wanted(values)).id)

        chosen = _among(sources, request.POST.get("history", ""))
        return form.attempt(start) or _form_page(request, user, form, chosen)
    if "again" in request.GET:
        return _again(request, user, sources)
    if name := request.GET.get("dataset"):
        key = key_of(services.source_named(user, name, ""))
    else:
        key = f"pool={pool.name}" if (pool := choose_pool(request).pool) else ""
    return _blank_form(request, user, sources, _among(sources, request.GET.get("history", key)), {})


def _among(sources: list[Source], key: str) -> Source | None:
    return next((each for each in sources if key_of(each) == key), sources[0] if sources else None)


def _again(request: HttpRequest, user: User, sources: list[Source]) -> HttpResponse:
    if not isinstance(replay_id := WholeNumber().to_python(request.GET["again"]), int):
        raise NotFound("There is no such replay.")
    chore = services.find(user, replay_id)
    wanted = NewReplay.checked(**chore.request)
    initial = {"since": ""} | initial_of(wanted)
    if wanted.policy.model_fields_set - {"order"}:
        drafted = setups.drafted_policy(setups.current(chore.source).policy, wanted)
        initial |= {"base": "file", "file": as_text(drafted)}
    return _blank_form(request, user, sources, _among(sources, key_of(chore.source)), initial)


@button
def from_editor(request: HttpRequest, user: User) -> HttpResponse:
    """The form, holding the policy editor's unsaved draft."""
    pool, packed = pool_for(request.GET.get("pool"), user), request.POST.get("packed")
    require(user, Action.MANAGE_POLICY, pool_id=pool.id)
    draft = Draft.posted(request.POST if packed is None else dict(parse_qsl(packed, keep_blank_values=True)))
    if not (document := draft.document(Reading(Vocabulary(advice.known_attributes(pool.id))))):
        raise Refusal("The draft has things to fix before it can be replayed. The editor's preview lists them.")
    chosen = _among(services.with_history(user), f"pool={pool.name}")
    lacks_history = not chosen or chosen.pool_id != pool.id
    return form_with_draft(request, user, chosen, document, draft.note, drafted_for=pool, lacks_history=lacks_history)


def form_with_draft(
    request: HttpRequest, user: User, chosen: Source | None, document: PolicyDocument, note: str, **context: Any
) -> HttpResponse:
    initial: Values = {"base": "file", "file": as_text(document), "note": note}
    if chosen and (now := _current(chosen).get("now")):
        present = {it.name.lower() for it in now.policy.queues}
        initial["reroute"] = any(it.name.lower() not in present for it in document.queues)
    return _blank_form(request, user, services.with_history(user), chosen, initial, **context)


def _blank_form(
    request: HttpRequest, user: User, sources: list[Source], chosen: Source | None, initial: Values, **context: Any
) -> HttpResponse:
    if chosen:
        since = periods.start_of_latest(chosen, _JOBS_OFFERED)
        is_sooner = since is not None and since > periods.usual(chosen).since
        context |= _current(chosen)
        offered = {"history": key_of(chosen), "file": as_text(context["now"].policy) if "now" in context else ""}
        initial = offered | ({"since": _day(since, chosen)} if since and is_sooner else {}) | initial
    return _form_page(request, user, ReplayForm(sources=sources, initial=initial), chosen, **context)


def _current(source: Source) -> dict[str, Any]:
    """Its setup, or why it has none. The form is shown either way, since that is where another is chosen."""
    try:
        return {"now": setups.current(source)}
    except Refusal as refusal:
        return {"obstacle": str(refusal)}


def _day(at: float, source: Source, days_later: int = 0) -> str:
    return str(datetime.fromtimestamp(at, source.time_zone).date() + timedelta(days_later))


def _form_page(
    request: HttpRequest, user: User, form: ReplayForm, chosen: Source | None, **context: Any
) -> HttpResponse:
    context["listed"] = Paginator(services.listed(user), _REPLAYS_PER_PAGE).get_page(request.GET.get("page"))
    if chosen and (span := store.span([chosen])):
        form.fields["since"].widget.attrs["placeholder"] = _day(max(span[0], periods.usual(chosen).since), chosen)
        form.fields["until"].widget.attrs["placeholder"] = _day(span[1], chosen, days_later=1)
        zone = chosen.time_zone
        context |= {} if context.keys() & {"now", "obstacle"} else _current(chosen)
        context |= {"chosen": chosen, "span": in_words(Period(*span), zone), "zone": zone}
    return form.page(request, "whatif/new.html", orders=ORDERS, **context | _SECTION)


@page
def replay(request: HttpRequest, user: User, replay_id: int) -> HttpResponse:
    chore = services.find(user, replay_id)
    context: dict[str, Any] = {"chore": chore}
    if chore.result:
        result = services.result_of(chore)
        period = Period(result.headline.since.timestamp(), result.headline.until.timestamp())
        context |= {
            "result": result,
            "period": in_words(period, chore.source.time_zone),
            "changes": changes.between(
                *map(PolicyDocument.model_validate, (result.current_policy, result.draft_policy))
            ),
            "tiles": tiles.of_result(result),
            "sections": figures.in_sections(result),
        }
    return render(request, "whatif/replay.html", context | _SECTION)


@page
def to_editor(request: HttpRequest, user: User, replay_id: int) -> HttpResponse:
    """The replayed policy, as an unsaved draft for the pool that the address names."""
    chore = services.find(user, replay_id)
    document = PolicyDocument.model_validate(services.result_of(chore).draft_policy)
    pool = pool_for(request.GET.get("pool"), user)
    return open_draft(request, user, pool, document, f"the policy of replay {chore.id}", chore.request["note"])


@page
def table(request: HttpRequest, user: User, replay_id: int, name: str) -> Any:
    return services.table(user, replay_id, name)
