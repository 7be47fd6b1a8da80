"""One row for each attempt, however often and in whatever order it was reported."""

from dataclasses import replace
from typing import Any

import numpy as np

from gridconsole.formats.accounting.records import UNFINISHED, Outcome
from gridconsole.ledger.table import LABELS, MEASURES, Labels, Numbers, Table

_REPEATED_S = 3600
_GROWING = ("ended", "run_s", "cpu_s", "units", "exit_code")  # What was true of a running job is not of a finished one.


def merged(table: Table) -> Table:
    """In stored order. Of rows about one attempt the most advanced counts, and then the last; others fill its gaps."""
    filed, started = table.filed, _settled(table, _starts(table))
    is_finished = ~np.isin(table.outcome, UNFINISHED)
    advance = np.where(is_finished, np.inf, np.nan_to_num(table.run_s))
    order = np.lexsort((table.outcome != Outcome.UNKNOWN, advance, started, table.key, filed))
    table, filed, started, is_finished = table.take(order), filed[order], started[order], is_finished[order]
    same_job = (filed[1:] == filed[:-1]) & (table.key[1:] == table.key[:-1])
    if not same_job.any():
        return table
    is_last = np.append(~(same_job & (started[1:] == started[:-1])), True)
    # Waiting sorts after all of a job's starts. It is no attempt of its own, since the job has started since or before.
    is_stale = np.append(False, same_job & np.isfinite(started[:-1])) & np.isinf(started)
    last_of = np.flatnonzero(is_last)[np.cumsum(is_last) - is_last]
    is_stale[last_of[is_stale]] = True
    kept = is_last & ~(is_stale & (table.outcome == Outcome.PENDING))
    return _filled(table, last_of, is_finished == is_finished[last_of]).take(kept)


def _starts(table: Table) -> Numbers:
    """What tells a job's attempts apart. It is infinite for one that never ran.

    A run from a log without start times is taken for the one that ended with it, or else for the job's latest.
    """
    started = np.nan_to_num(table.started, nan=np.inf)
    if not (is_vague := table.ran & np.isinf(started)).any():
        return started
    places, ends = table.places(), table.ended.tolist()
    known = [row for row in np.argsort(started).tolist() if np.isfinite(started[row])]
    by_end = {(places[row], ends[row]): started[row] for row in known}
    latest = {places[row]: started[row] for row in known}
    for row in np.flatnonzero(is_vague).tolist():
        started[row] = by_end.get((places[row], ends[row]), latest.get(places[row], np.inf))
    return started


def _settled(table: Table, started: Numbers) -> Numbers:
    """A start in the hour that comes twice is read as the first until the job has ended, and may be the second."""
    is_running = table.outcome == Outcome.RUNNING
    if not is_running.any():
        return started
    places, ends = table.places(), np.flatnonzero(~is_running & np.isin(table.key, table.key[is_running])).tolist()
    known, settled = {(places[row], started[row]) for row in ends}, started.copy()
    for row in np.flatnonzero(is_running).tolist():
        if (places[row], started[row] + _REPEATED_S) in known:
            settled[row] += _REPEATED_S
    return settled


def _filled(table: Table, last_of: Numbers, is_as_advanced: Numbers) -> Table:
    def from_earlier(values: Numbers, is_known: Numbers) -> Numbers:
        latest = np.maximum.accumulate(np.where(is_known, np.arange(len(values)), 0))
        return np.where(is_known[latest] & (last_of[latest] == last_of), values[latest], values)

    columns: dict[str, Any] = {}
    for name in MEASURES:
        values = getattr(table, name)
        columns[name] = from_earlier(values, ~np.isnan(values) & (is_as_advanced if name in _GROWING else True))
    for name in LABELS:
        labels = getattr(table, name)
        columns[name] = Labels(from_earlier(labels.codes, ~labels.equal_to("")), labels.names)
    return replace(table, **columns)
