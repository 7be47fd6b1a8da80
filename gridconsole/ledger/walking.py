"""Going through a source in order of submission, with one segment in memory at a time."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from django.db.models import Q

from gridconsole.ledger import store
from gridconsole.ledger.folding import fold, returns_by
from gridconsole.ledger.models import Source
from gridconsole.ledger.packing import unpack
from gridconsole.ledger.table import Numbers, Table


def attempts(
    source: Source, since: float | None = None, until: float | None = None, *, details: bool = False
) -> Iterator[Table]:
    """At least those of the period. It holds no cursor, and segments that are rewritten meanwhile do no harm."""
    segments = store.touching([source], since, until).values_list("data", flat=True)
    data = segments.first()
    table = Table.of([]) if data is None else unpack(data, details=details)
    while len(table):
        yield table
        at, key = table.filed[-1].item(), table.key[-1].item()
        is_later = Q(first_at__gt=at) | Q(first_at=at, first_key__gt=key)
        # The same statement fetches what now holds the last row, in case it has grown, and the segment after that.
        holder = source.segments.exclude(is_later).reverse().values("id")[:1]
        found = [unpack(each, details=details) for each in segments.filter(is_later | Q(id__in=holder))[:2]]
        table = Table.joined([part for each in found if len(part := each.take(_after(each, at, key)))])


def _after(table: Table, at: float, key: int) -> Numbers:
    filed = table.filed
    return (filed > at) | ((filed == at) & (table.key > key))


def jobs(
    source: Source, since: float | None = None, until: float | None = None, *, details: bool = False
) -> Iterator[Table]:
    """Folded as `store.read` folds them."""
    marked = _with_strays(attempts(source, since, until, details=details))
    strays = Table.joined([table.take(is_stray).apart() for table, is_stray in marked])
    places, folded, last = set(strays.places()), fold(strays).jobs, (-math.inf, 0)
    for table in attempts(source, since, until, details=details):
        is_here, last = _after(folded, *last), (table.filed[-1].item(), table.key[-1].item())
        is_stray = np.isin(table.key, strays.key)
        is_stray[is_stray] = [place in places for place in table.take(is_stray).places()]
        both = Table.joined([fold(table.take(~is_stray)).jobs, folded.take(is_here & ~_after(folded, *last)).apart()])
        yield both.take(np.lexsort((both.key, both.filed)))


def count_jobs(source: Source, meanwhile: Callable[[], None]) -> int:
    count, strays = 0, []
    for table, is_stray in _with_strays(attempts(source)):
        count += len(fold(table.take(~is_stray)).jobs)
        strays.append(table.take(is_stray).apart())
        meanwhile()
    return count + len(fold(Table.joined(strays)).jobs)


def _with_strays(tables: Iterator[Table]) -> Iterator[tuple[Table, Numbers]]:
    """Marks the attempts of the few jobs that may have been submitted again in a later segment."""
    keys = np.empty(0, np.int64)
    for table in tables:
        keys = np.union1d(keys, table.key[returns_by(table) >= table.filed[-1]])
        yield table, np.isin(table.key, keys)
