"""Every change to a dataset that a person asks for."""

from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.text import counted
from gridconsole.ledger import chores, importing, sources, store
from gridconsole.ledger.models import Chore, Source
from gridconsole.ledger.requests import DatasetChange, NewImport, PlannedImport
from gridconsole.storage import holdings
from gridconsole.storage.models import Blob
from gridconsole.ui.refusals import Conflict

MAX_DATASETS = 1000
STILLBORN_KEPT = timedelta(days=7)


def check_import(actor: User, planned: PlannedImport) -> None:
    """What can be refused before any of the file is sent."""
    require(actor, Action.MANAGE_DATASETS)
    if source := sources.named(planned.dataset):
        importing.check_zone(source, planned.zone)
    elif len(sources.datasets(actor)) >= MAX_DATASETS:
        raise Conflict({"dataset": f"would be one more than the limit of {MAX_DATASETS:,}. Delete one first"})


@transaction.atomic
def start_import(actor: User, name: str, wanted: NewImport) -> Chore:
    check_import(actor, PlannedImport.checked(dataset=name, zone=wanted.zone))
    holdings.sizes_of_uploads(actor, [wanted.digest], "digest")
    source = sources.named(name) or _new_dataset(name)
    request = wanted.model_dump(exclude={"digest"})
    chore = chores.start(sources.IMPORT, source, actor, request, Blob.objects.get(digest=wanted.digest))
    chore.result = importing.Account().result(is_whole=False)
    chore.save(update_fields=["result"])
    audit.record(actor, "imported into", "dataset", source.dataset, wanted.file or wanted.digest[:12])
    return chore


def _new_dataset(name: str) -> Source:
    try:
        with transaction.atomic():
            return Source.objects.create(dataset=name)
    except IntegrityError:  # Another import has just made it.
        return Source.objects.get(pool=None, dataset__iexact=name)


def imports(actor: User) -> QuerySet[Chore]:
    require(actor, Action.SEE_DATASETS)
    return chores.visible(actor).filter(kind=sources.IMPORT)


@transaction.atomic
def change(actor: User, name: str, wanted: DatasetChange) -> Source:
    """A size of None is unknown again."""
    require(actor, Action.MANAGE_DATASETS)
    source = Source.objects.select_for_update().get(id=sources.dataset(actor, name).id)
    importing.check_zone(source, wanted.zone)
    if changes := {field: value for field, value in wanted.given().items() if value or field != "zone"}:
        Source.objects.filter(id=source.id).update(**changes)
        audit.record(actor, "changed", "dataset", source.dataset, audit.describe(changes))
    return sources.dataset(actor, name)


def delete(actor: User, name: str) -> None:
    require(actor, Action.MANAGE_DATASETS)
    source = sources.dataset(actor, name)
    with transaction.atomic():
        for chore in source.chores.filter(ended_at=None):
            chores.cancel(chore)
        audit.record(actor, "deleted", "dataset", source.dataset, counted(source.job_count, "job"))
    store.remove(source)


def remove_stillborn() -> None:
    recent = Chore.objects.filter(created_at__gt=timezone.now() - STILLBORN_KEPT).values("source")
    with transaction.atomic():
        Source.objects.filter(sources.is_stillborn()).exclude(id__in=recent).delete()
