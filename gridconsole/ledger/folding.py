"""Attempts as jobs. It is done on reading, so that the order in which files were imported cannot matter."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gridconsole.formats.accounting.records import Outcome
from gridconsole.ledger.table import Numbers, Table

# Slurm gives a requeued job a new submit time. An id that comes back later than this has been reused.
REQUEUE_GAP_S = 3600
_MAY_RETURN = (Outcome.REQUEUED, Outcome.PREEMPTED, Outcome.NODE_FAIL)
_FOLDS: dict[str, Any] = {
    **dict.fromkeys(("submitted", "eligible", "started"), np.fmin),
    **dict.fromkeys(("peak_memory_mb", "ran"), np.fmax),
}
_SUMS = ("run_s", "cpu_s", "units")


class History(NamedTuple):
    """A job has its first attempt's submission and start, the sums of all their times, and the rest from its last."""

    jobs: Table
    attempts: Table  # What usage is added up from. It has a row, too, for a job that never ran.


def fold(attempts: Table) -> History:
    keys = np.sort(attempts.key)
    rows = np.flatnonzero(np.isin(attempts.key, keys[1:][keys[1:] == keys[:-1]]))
    alike = attempts.take(rows)
    order = np.lexsort((alike.started, alike.filed, alike.key))
    rows, alike = rows[order], alike.take(order)
    if not (continues := _continuations(alike)).any():
        return History(attempts, attempts)
    firsts = np.flatnonzero(np.append(True, ~continues))
    folded = {name: how.reduceat(getattr(alike, name), firsts) for name, how in _FOLDS.items()}
    folded["attempts"] = np.maximum(1, np.add.reduceat(alike.attempts * alike.ran, firsts))
    for name in _SUMS:
        values = getattr(alike, name)
        is_known = np.logical_or.reduceat(~np.isnan(values), firsts)
        folded[name] = np.where(is_known, np.add.reduceat(np.nan_to_num(values), firsts), np.nan)
    columns = {name: getattr(attempts, name).copy() for name in folded}
    for name, values in folded.items():
        columns[name][rows[np.append(~continues, True)]] = values
    is_job = np.ones(len(attempts), bool)
    is_job[rows[:-1][continues]] = False
    return History(replace(attempts, **columns).take(is_job), attempts)


def _continuations(rows: Table) -> Numbers:
    """For each row but the last, whether the next is another attempt of the same job."""
    filed, user = rows.filed, rows.user.codes
    left_at = np.fmax(rows.ended, filed)[:-1]
    returned = (
        np.isin(rows.outcome[:-1], _MAY_RETURN) & (filed[1:] <= left_at + REQUEUE_GAP_S) & (user[1:] == user[:-1])
    )
    return (rows.key[1:] == rows.key[:-1]) & ((filed[1:] == filed[:-1]) | returned)
