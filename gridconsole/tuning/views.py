from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import page
from gridconsole.ledger.models import Source
from gridconsole.policy.views import open_draft
from gridconsole.pools.navigation import choose_pool
from gridconsole.tuning import services
from gridconsole.tuning.adjustments import KINDS
from gridconsole.tuning.forms import SearchForm, TuningForm, initial_of
from gridconsole.tuning.requests import LEAST_JOBS, NewSearch, Studied, TuningChange
from gridconsole.tuning.showing import shown
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import NotFound
from gridconsole.whatif import setups
from gridconsole.whatif.services import with_history
from gridconsole.whatif.views import form_with_draft

_TRIALS_PER_PAGE = 20
_SECTION = {"section": "recommendations"}


@page
def recommendations(request: HttpRequest, user: User) -> HttpResponse:
    sources = with_history(user)
    source = _chosen(request, user, sources)
    named = {"pool": source.pool.name} if source.pool else {"dataset": source.dataset}
    form = SearchForm.of(request)

    def search(values: Values) -> HttpResponse:
        services.start_search(user, NewSearch.checked(**named, **{} if values["jobs"] is None else values))
        return redirect(reverse("recommendations", query=named))

    if started := form.attempt(search):
        return started
    context: dict[str, Any] = {
        "source": source,
        "sources": sources if source in sources else [source, *sources],
        "has_history": source in sources,
        "chore": services.searches(user, source).defer("result").first(),
        "tuning": source.pool and services.self_tuning(user, source.pool),
        "kinds": KINDS.values(),
        "least_jobs": LEAST_JOBS,
    }
    if latest := services.latest_completed(user, source):
        found = services.findings_of(latest)
        context |= {"found": found, "recommended": [shown(each) for each in found.recommendations]}
        context["is_stale"] = (
            source.pool and source.pool.policy_versions.filter(number__gt=found.policy_version).exists()
        )
    return form.page(request, "tuning/recommendations.html", **context | _SECTION)


def _chosen(request: HttpRequest, user: User, sources: list[Source]) -> Source:
    """What the address names, else the pool in view, else the first that has any history."""
    if dataset := request.GET.get("dataset"):
        return services.source_of(user, Studied.checked(dataset=dataset))
    navigation = choose_pool(request)
    pool = navigation.pool
    # A pool that was chosen on an earlier page may be one whose history is not theirs to study.
    own = [each for each in (pool, *navigation.pools) if each and each.id in navigation.run_pool_ids]
    studied = pool if pool and "pool" in request.GET else next(iter(own), None)
    in_view = services.source_of(user, Studied(pool=studied.name if studied else None))
    return in_view if in_view in sources or not sources or (pool and "pool" in request.GET) else sources[0]


@page
def to_editor(request: HttpRequest, user: User, search_id: int, kind: str) -> HttpResponse:
    draft = services.draft(user, search_id, kind, request.GET.get("pool"))
    title = draft.finding.title
    return open_draft(request, user, draft.pool, draft.document, f"the recommendation “{title}”", title)


@page
def to_what_if(request: HttpRequest, user: User, search_id: int, kind: str) -> HttpResponse:
    """The What if form, with the change made to the current setup of the history that was searched."""
    search = services.find_search(user, search_id)
    finding = next((each for each in services.findings_of(search).recommendations if each.kind == kind), None)
    if not (finding and finding.adjustment):
        raise NotFound(f"Search {search.id} has no recommendation of kind {kind[:100]!r}.")
    document = finding.adjustment.applied_to(setups.current(search.source).policy)
    return form_with_draft(request, user, search.source, document, finding.title)


@page
def self_tuning(request: HttpRequest, user: User) -> HttpResponse:
    pool = choose_pool(request).one_pool
    tuning = services.self_tuning(user, pool)
    form = TuningForm.of(request, initial=initial_of(tuning))

    def save(values: Values) -> HttpResponse:
        services.change_self_tuning(user, pool, TuningChange.checked(**values))
        return redirect(reverse("self-tuning", query={"pool": pool.name}))

    trials = Paginator(services.trials(user, pool), _TRIALS_PER_PAGE).get_page(request.GET.get("page"))
    context = {"pool": pool, "tuning": tuning, "trials": trials}
    return form.attempt(save) or form.page(request, "tuning/self_tuning.html", **context | _SECTION)
