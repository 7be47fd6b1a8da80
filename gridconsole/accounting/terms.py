"""Reading and changing a dataset's fields of study and charge rates."""

from django.db import transaction

from gridconsole.accounting.models import Terms
from gridconsole.accounting.requests import MAX_FIELDS, TermsChange
from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.formats.text import counted
from gridconsole.ledger import sources
from gridconsole.ledger.models import Source
from gridconsole.ledger.packing import unpack
from gridconsole.ui.refusals import Refusal

_SEGMENTS_SEARCHED = 64


def terms_of(source: Source) -> Terms:
    return Terms.objects.filter(source=source).first() or Terms(source=source)


def projects_in(source: Source) -> list[str]:
    """Those of its latest jobs, which bounds the work."""
    latest = source.segments.reverse().values_list("data", flat=True)[:_SEGMENTS_SEARCHED]
    return list(dict.fromkeys(name for data in latest for name in unpack(data, details=False).project.names if name))


@transaction.atomic
def change_terms(actor: User, name: str, wanted: TermsChange) -> Terms:
    require(actor, Action.MANAGE_DATASETS)
    source = Source.objects.select_for_update().get(id=sources.dataset(actor, name).id)
    terms, changes = terms_of(source), wanted.given()
    before = terms.fields_of_study
    after = {project: field for project, field in (before | changes.pop("fields_of_study", {})).items() if field}
    if len(after) > MAX_FIELDS:
        raise Refusal({"fields_of_study": f"would name {len(after):,} projects, and the limit is {MAX_FIELDS:,}"})
    changes = {rate: value for rate, value in changes.items() if value != getattr(terms, rate)}
    for rate, value in changes.items():
        setattr(terms, rate, value)
    if terms.units_per_gpu_hour is not None and terms.units_per_core_hour is None:
        raise Refusal({"units_per_core_hour": "is required with a rate for GPUs, and may be 0"})
    if projects := {project for project, _ in before.items() ^ after.items()}:
        changes["fields_of_study"] = f"new for {counted(len(projects), 'project')}"
    terms.fields_of_study = after
    if changes:
        terms.save()
        audit.record(actor, "changed", "dataset", source.dataset, audit.describe(changes))
    return terms
