"""Finding the history that a request names."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.formats.text import inert
from gridconsole.ledger.models import Chore, Segment, Source
from gridconsole.pools.models import Pool
from gridconsole.ui.refusals import NotFound

IMPORT = "import"  # A kind of chore.


def of_pool(pool: Pool) -> Source:
    return Source.objects.get_or_create(pool=pool)[0]


def is_stillborn() -> Q:
    """For datasets whose every import has ended without storing a job. They are kept only to say why."""
    imports = Chore.objects.filter(source=OuterRef("id"), kind=IMPORT)
    has_jobs = Exists(Segment.objects.filter(source=OuterRef("id")))
    return Q(~has_jobs, Exists(imports), ~Exists(imports.filter(ended_at=None)), pool=None)


def _datasets() -> QuerySet[Source]:
    return Source.objects.filter(pool=None).exclude(is_stillborn())


def named(name: str) -> Source | None:
    """Even a stillborn one."""
    return Source.objects.filter(pool=None, dataset__iexact=inert(name)).first()


def datasets(actor: User) -> list[Source]:
    return list(_datasets()) if allowed(actor, Action.SEE_DATASETS) else []


def dataset(actor: User, name: str) -> Source:
    require(actor, Action.SEE_DATASETS)
    if found := _datasets().filter(dataset__iexact=inert(name)).first():
        return found
    raise NotFound(f"There is no dataset named {name[:100]!r}.")
