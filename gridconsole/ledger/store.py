"""Writing to the ledger, and reading from it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, groupby

import numpy as np
from django.db import transaction
from django.db.models import F, Max, Min, QuerySet, Sum

from gridconsole import batches
from gridconsole.formats.accounting.records import Record
from gridconsole.ledger.folding import REQUEUE_GAP_S, History, beginnings, fold
from gridconsole.ledger.merging import merged
from gridconsole.ledger.models import Segment, Source
from gridconsole.ledger.packing import pack, unpack
from gridconsole.ledger.table import Table
from gridconsole.ui.refusals import Refusal

SEGMENT_ROWS = 8192
MAX_ROWS_AT_ONCE = 10_000_000
_REMOVED_AT_ONCE = 16


# Told how many more jobs have been dealt with, and how many of those were new. What it raises undoes their storing.
Tally = Callable[[int, int], None]


def add(source: Source, records: Sequence[Record], tally: Tally = lambda jobs, new: None) -> int:
    """Returns how many attempts were new. It is safe to repeat, to interrupt, and to run twice at once."""
    table, added, done = merged(Table.of(records, source.home_cluster)), 0, 0
    places, begins = table.places(), beginnings(table)
    while done < len(table):
        revision = Source.objects.values_list("revision", flat=True).get(id=source.id)
        starts = list(source.segments.values_list("first_at", "first_key", "id"))
        at = max(1, bisect_right(starts, (*places[done], math.inf)))
        stop = bisect_left(places, starts[at][:2]) if at < len(starts) else len(table)
        stop = min(stop, done + 2 * SEGMENT_ROWS)
        old = source.segments.filter(id=starts[at - 1][2]).first() if starts else None
        before = [unpack(old.data, details=True)] if old else []
        after = merged(Table.joined([*before, table.take(slice(done, stop))]))
        jobs = list(compress(places[done:stop], begins[done:stop]))
        new = set(jobs).difference(*(each.places() for each in before))
        if _replace(source, revision, old, after, partial(tally, len(jobs), len(new))):
            added, done = added + len(after) - sum(map(len, before)), stop
    return added


def _replace(source: Source, revision: int, old: Segment | None, table: Table, tell: Callable[[], None]) -> bool:
    """False if another writer came between."""
    segments = [_segment(source, part) for part in _cut(table)]
    is_changed = not old or [each.data for each in segments] != [bytes(old.data)]
    with transaction.atomic():
        if is_changed:
            if not Source.objects.filter(id=source.id, revision=revision).update(revision=F("revision") + 1):
                return False
            if old:
                old.delete()
            Segment.objects.bulk_create(segments)
        tell()
    batches.give_way()
    return True


def remove(source: Source) -> None:
    """A few segments at a time."""
    while ids := list(source.segments.values_list("id", flat=True)[:_REMOVED_AT_ONCE]):
        with transaction.atomic():
            Source.objects.filter(id=source.id).update(revision=F("revision") + 1)
            Segment.objects.filter(id__in=ids).delete()
        batches.give_way()
    Source.objects.filter(id=source.id).delete()


def _cut(table: Table) -> Iterator[Table]:
    """Into even parts, and never between the attempts of one job."""
    filed, parts = table.filed, math.ceil(len(table) / SEGMENT_ROWS)
    jobs = np.flatnonzero(np.append(True, (filed[1:] != filed[:-1]) | (table.key[1:] != table.key[:-1])))
    firsts = np.unique(jobs[np.arange(parts) * len(jobs) // parts]).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(table)], strict=True):
        yield table.take(slice(first, stop))


def _segment(source: Source, table: Table) -> Segment:
    filed = table.filed
    last_at = np.fmax(np.fmax(filed, table.ended), np.fmax(filed, table.started) + np.nan_to_num(table.run_s)).max()
    place = {"first_at": float(filed[0]), "first_key": int(table.key[0]), "last_at": float(last_at)}
    return Segment(source=source, **place, count=len(table), data=pack(table))


def span(sources: Iterable[Source]) -> tuple[float, float] | None:
    """The first and last times in them."""
    found = Segment.objects.filter(source__in=sources).aggregate(first=Min("first_at"), last=Max("last_at"))
    return None if found["first"] is None else (found["first"], found["last"])


def read(
    sources: Iterable[Source], since: float | None = None, until: float | None = None, *, details: bool = False
) -> History:
    """At least every job that was waiting or running at some time in the period: callers cut it to size.

    `details` reads ids and names too.
    """
    segments = touching(sources, since, until)
    if (count := segments.aggregate(count=Sum("count", default=0))["count"]) > MAX_ROWS_AT_ONCE:
        raise Refusal(f"That period has {count:,} jobs, and the limit is {MAX_ROWS_AT_ONCE:,}. Choose a shorter one.")
    rows = segments.order_by("source_id", "first_at", "first_key").values_list("source_id", "data")
    histories = [
        fold(Table.joined([unpack(data, details=details) for _, data in of_source]))
        for _, of_source in groupby(rows.iterator(chunk_size=8), key=lambda row: row[0])
    ]
    attempts = Table.joined([each.attempts for each in histories])
    if all(each.jobs is each.attempts for each in histories):
        return History(attempts, attempts)
    return History(Table.joined([each.jobs for each in histories]), attempts)


def touching(sources: Iterable[Source], since: float | None, until: float | None) -> QuerySet[Segment]:
    """With a margin, for the attempts before and after those in the period."""
    segments = Segment.objects.filter(source__in=sources)
    if since is not None:
        segments = segments.filter(last_at__gte=since - REQUEUE_GAP_S)
    if until is not None:
        latest = segments.filter(first_at__lt=until).aggregate(latest=Max("last_at", default=until))["latest"]
        segments = segments.filter(first_at__lte=max(latest, until) + REQUEUE_GAP_S)
    return segments
