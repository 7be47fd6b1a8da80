"""The period that a replay covers."""

from gridconsole.accounting.periods import Period
from gridconsole.ledger import store
from gridconsole.ledger.models import Source
from gridconsole.reports.tally import DAY
from gridconsole.whatif.requests import NewReplay

POOL_DAYS = 30


def asked(source: Source, wanted: NewReplay) -> Period:
    period = Period.between(wanted.since, wanted.until, source.time_zone)
    return usual(source) if period.is_all_time else period


def usual(source: Source) -> Period:
    """A pool's older jobs met other policies and other nodes."""
    span = store.span([source]) if source.pool_id else None
    return Period(span[1] - POOL_DAYS * DAY) if span else Period()


def start_of_latest(source: Source, attempts: int, until: float | None = None) -> float | None:
    """When about that many of the latest began, without reading them. None if there are hardly more."""
    segments = source.segments.all() if until is None else source.segments.filter(first_at__lt=until)
    counted, start = 0, None
    for first_at, count in segments.reverse().values_list("first_at", "count"):
        if counted >= attempts:
            return start
        counted, start = counted + count, first_at
    return None
