from datetime import datetime
from typing import Any, get_args

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounting import report, terms
from gridconsole.accounting.forms import FilterForm, TermsForm, fields_in
from gridconsole.accounting.pairing import changes_in
from gridconsole.accounting.requests import Filters, TableQuery, TermsChange
from gridconsole.accounting.scope import Scope
from gridconsole.accounting.selection import Selection
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import page
from gridconsole.accounts.permissions import Action, require
from gridconsole.client.accounting import Step
from gridconsole.ledger import sources
from gridconsole.ledger.requests import zones
from gridconsole.pools.navigation import choose_pool
from gridconsole.reports.tally import DAY, moment
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import NotFound

_NAMES_OFFERED = 500
_VERSIONS_OFFERED = 200
_RECENT_DAYS = {"Day": 1, "Week": 7, "Month": 30, "Year": 365}


@page
def reports(request: HttpRequest, user: User) -> HttpResponse:
    topic = request.GET.get("topic") or "jobs"
    if topic not in report.SUBJECTS:
        raise NotFound(f"There is no report named {topic[:100]!r}.")
    asked = request.GET.dict()
    dataset = sources.dataset(user, asked["dataset"]) if asked.get("dataset") else None
    if not dataset:
        pool = choose_pool(request).pool
        asked["pool"] = pool.name if pool else ""
    form = FilterForm(asked)
    context: dict[str, Any] = {
        "topic": topic,
        "subjects": report.SUBJECTS,
        "dataset": dataset,
        "datasets": sources.datasets(user),
        "steps": get_args(Step),
        "zones": zones().values(),
    }

    def show(values: Values) -> HttpResponse:
        given = {name: value for name, value in values.items() if value}
        scope = Scope(user, Filters.checked(**given))
        context.update(_offers(scope, form))
        if not (chosen := Selection(scope)).is_empty:
            found = report.SUBJECTS[topic].section(chosen)
            links = (reverse("report-table", query=given | {"table": each.name}) for each in found.figures)
            context.update(report=found, figures=list(zip(found.figures, links, strict=True)))
        # Not the scope itself: a template's context outlives the request, and would keep the whole history in memory.
        shown = {"name": str(scope), "zone": scope.zone.key, "span": scope.span}
        return render(request, "accounting/reports.html", context | {"form": form, "scope": shown})

    return form.attempt(show) or form.page(request, "accounting/reports.html", **context)


def _offers(scope: Scope, form: FilterForm) -> dict[str, Any]:
    """What the filters could be set to. Their placeholders say what they are while they are empty."""
    form.fields["zone"].widget.attrs["placeholder"] = scope.zone.key
    if not scope.span:
        return {}
    first, last = (datetime.fromtimestamp(at, scope.zone) for at in scope.span)
    form.fields["since"].widget.attrs["placeholder"] = f"{first:%Y-%m-%d}"
    form.fields["until"].widget.attrs["placeholder"] = "the end" if scope.dataset else "now"
    recent = {
        words: datetime.fromtimestamp(last.timestamp() - days * DAY, scope.zone)
        for words, days in _RECENT_DAYS.items()
        if days * DAY < scope.span.until - scope.span.since
    }
    jobs = scope.reading.history.jobs
    changes = changes_in(scope)[::-1][:_VERSIONS_OFFERED] if len(scope.pools) == 1 else []
    return {
        "recent": {
            words: f"{at:%Y-%m-%dT%H:00}" if words == "Day" else f"{at:%Y-%m-%d}" for words, at in recent.items()
        },
        "clusters": scope.clusters,
        "names": {
            f"{grouping}s": sorted(filter(None, getattr(jobs, grouping).names[:_NAMES_OFFERED]))
            for grouping in ("queue", "project", "user")
        },
        "versions": [(str(each.number), moment(each.at).astimezone(scope.zone).date(), each.note) for each in changes],
    }


@page
def table(request: HttpRequest, user: User) -> Any:
    return report.download(user, TableQuery.checked(**request.GET.dict()))


@page
def dataset_terms(request: HttpRequest, user: User, name: str) -> HttpResponse:
    require(user, Action.MANAGE_DATASETS)
    source = sources.dataset(user, name)
    now = terms.terms_of(source)
    listed = dict.fromkeys(terms.projects_in(source)[:_NAMES_OFFERED], "") | now.fields_of_study
    lines = "\n".join(f"{project} = {field}" for project, field in sorted(listed.items()))
    rates = {rate: getattr(now, rate) for rate in ("units_per_core_hour", "units_per_gpu_hour")}
    form = TermsForm.of(request, initial={"fields_of_study": lines, **rates})

    def save(values: Values) -> HttpResponse:
        fields = dict.fromkeys(now.fields_of_study, "") | fields_in(values["fields_of_study"])
        terms.change_terms(user, name, TermsChange.checked(**values | {"fields_of_study": fields}))
        return redirect(reverse("reports", query={"dataset": source.dataset, "topic": "usage"}))

    context = {"title": f"Fields of study and rates of {source}", "verb": "Save", "section": "reports"}
    return form.attempt(save) or form.page(request, **context)
