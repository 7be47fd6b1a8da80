from http import HTTPStatus
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from pydantic import ValidationError

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.text import counted
from gridconsole.ledger import exporting, services, sources
from gridconsole.ledger.describing import described
from gridconsole.ledger.forms import SIZES, ImportForm, SiteForm
from gridconsole.ledger.requests import DatasetChange, Export, NewImport, PlannedImport, zones
from gridconsole.pools.models import Pool
from gridconsole.storage import services as storage
from gridconsole.storage.api import piece_in
from gridconsole.storage.uploads import Position
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Refusal

_LATEST_IMPORTS = 8
_IMPORTS_PER_PAGE = 20
_SECTION = {"section": "datasets"}


@page
def datasets(request: HttpRequest, user: User) -> HttpResponse:
    context = {"imports": services.imports(user)[:_LATEST_IMPORTS], "pools": Pool.objects.all()}
    return render(request, "ledger/datasets.html", context | {"datasets": described(sources.datasets(user))})


@page
def dataset(request: HttpRequest, user: User, name: str) -> HttpResponse:
    imports = services.imports(user)
    source = sources.named(name) or sources.dataset(user, name)  # A stillborn one's page says what went wrong.
    listed = Paginator(imports.filter(source=source), _IMPORTS_PER_PAGE).get_page(request.GET.get("page"))
    context = {"dataset": described([source])[0], "listed": listed, "has_jobs": source.segments.exists()}
    return render(request, "ledger/dataset.html", context | _SECTION)


def _options(values: Values) -> dict[str, Any]:
    columns = values["columns"].split(",") if values["columns"] else None
    return {name: values[name] for name in SIZES} | {
        "zone": values["zone"] or None,
        "format": values["format"] or None,
        "columns": columns,
    }


@page
def import_logs(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_DATASETS)
    known = sources.named(name := request.GET.get("dataset", ""))
    form = ImportForm.of(request, initial={"dataset": name, "zone": known.zone if known else ""})

    @transaction.atomic
    def start(values: Values) -> HttpResponse:
        if not (uploads := dict(zip(request.POST.getlist("digest"), request.POST.getlist("file"), strict=False))):
            raise Refusal({"digest": "choose a log"})
        for digest, file in uploads.items():
            wanted = NewImport.checked(digest=digest, file=file, **_options(values))
            chore = services.start_import(user, values["dataset"], wanted)
        return redirect("dataset", chore.source.dataset)

    context = {"title": "Import logs", "zones": zones().values(), "datasets": sources.datasets(user)}
    return form.attempt(start) or form.page(request, "ledger/import.html", **context | _SECTION)


@button
def check(request: HttpRequest, user: User) -> HttpResponse:
    """That form's script asks before it sends any log, and shows the answer without losing the choice of files."""
    form = ImportForm.of(request)

    def try_out(values: Values) -> HttpResponse:
        services.check_import(user, PlannedImport.checked(dataset=values["dataset"], **_options(values)))
        return JsonResponse({})

    if accepted := form.attempt(try_out):
        return accepted
    problems = [f"{field.label}: {error}" for field in form for error in field.errors]
    return JsonResponse(
        {"detail": " ".join([*problems, *map(str, form.non_field_errors())])}, status=HTTPStatus.UNPROCESSABLE_ENTITY
    )


@button
def upload(request: HttpRequest, user: User, digest: str) -> HttpResponse:
    """A piece of a log for that form."""
    try:
        require(user, Action.MANAGE_DATASETS)
        position = Position.model_validate(request.GET.dict())
        stored = storage.receive(user, digest, position, piece_in(request), request.GET.get("name", ""))
    except ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None
    except Refusal as refusal:
        return JsonResponse({"detail": str(refusal)}, status=refusal.status)
    return JsonResponse({"stored": stored})


@page
def settings(request: HttpRequest, user: User, name: str) -> HttpResponse:
    require(user, Action.MANAGE_DATASETS)
    source = sources.dataset(user, name)
    form = SiteForm.of(request, initial={field: getattr(source, field) for field in ("zone", *SIZES)})
    if source.zone_is_fixed:
        form.fields["zone"].disabled, form.fields["zone"].help_text = True, "Its logs have been read in this zone."

    def save(values: Values) -> HttpResponse:
        services.change(user, name, DatasetChange.checked(**{field: values[field] for field in form.changed_data}))
        return redirect("dataset", source.dataset)

    context = {"title": f"Size and time zone of {source}", "verb": "Save", "zones": zones().values()}
    return form.attempt(save) or form.page(request, "ledger/settings.html", **context | _SECTION)


@button
def delete(request: HttpRequest, user: User, name: str) -> HttpResponse:
    source = sources.dataset(user, name)
    services.delete(user, name)
    messages.success(request, f"Deleted {source} and its {counted(source.job_count, 'job')}.")
    return redirect("datasets")


@page
def export(request: HttpRequest, user: User) -> Any:
    given = {name: request.GET[name] for name in Export.model_fields if name in request.GET}
    return exporting.download(user, Export.checked(**given))
