"""Finding the history that a request names."""

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.ledger.models import Source
from gridconsole.pools.models import Pool
from gridconsole.ui.refusals import NotFound


def of_pool(pool: Pool) -> Source:
    return Source.objects.get_or_create(pool=pool)[0]


def datasets(actor: User) -> list[Source]:
    return list(Source.objects.filter(pool=None)) if allowed(actor, Action.SEE_DATASETS) else []


def dataset(actor: User, name: str) -> Source:
    require(actor, Action.SEE_DATASETS)
    if found := Source.objects.filter(pool=None, dataset__iexact=name).first():
        return found
    raise NotFound(f"There is no dataset named {name[:100]!r}.")
