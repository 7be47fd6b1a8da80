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
_HELD = ("cpus", "nodes", "gpus", "gpu_busy")  # Of its last run, even if it was then cancelled while it waited.


class History(NamedTuple):
    """A job has its first attempt's submission and start, the sums of all their times, and the rest from its last."""

    jobs: Table
    attempts: Table  # What usage is added up from. It has a row, too, for a job that never ran.


def fold(attempts: Table) -> History:
    keys = np.sort(attempts.key)
    rows = np.flatnonzero(np.isin(attempts.key, keys[1:][keys[1:] == keys[:-1]]))
    alike = attempts.take(rows)
    order = _in_turn(alike)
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
    runs = np.maximum.reduceat(np.where(alike.ran, np.arange(len(alike)), -1), firsts)
    last_runs = np.where(runs < 0, np.append(firsts[1:], len(alike)) - 1, runs)
    folded |= {name: getattr(alike, name)[last_runs] for name in _HELD}
    columns = {name: getattr(attempts, name).copy() for name in folded}
    for name, values in folded.items():
        columns[name][rows[np.append(~continues, True)]] = values
    is_job = np.ones(len(attempts), bool)
    is_job[rows[:-1][continues]] = False
    return History(replace(attempts, **columns).take(is_job), attempts)


def beginnings(attempts: Table) -> Numbers:
    """Whether each is its job's first."""
    order, begins = _in_turn(attempts), np.ones(len(attempts), bool)
    begins[order[1:]] = ~_continuations(attempts.take(order))
    return begins


def returns_by(rows: Table) -> Numbers:
    """The latest that each could be submitted again as the same job. NaN if it is over for good."""
    left_at = np.fmax(rows.ended, rows.filed)
    # One that was running when its log was written may have been requeued at any time up to its limit.
    running_until = np.fmax(left_at, rows.started + np.fmax(rows.run_s, rows.time_limit_s))
    cases = [np.isin(rows.outcome, _MAY_RETURN), rows.outcome == Outcome.RUNNING]
    return np.select(cases, [left_at, running_until], np.nan) + REQUEUE_GAP_S


def _in_turn(rows: Table) -> Numbers:
    return np.lexsort((np.fmin(rows.started, rows.ended), rows.filed, rows.key))


def _continuations(rows: Table) -> Numbers:
    """For each row but the last, whether the next is another attempt of the same job."""
    filed, user = rows.filed, rows.user.codes
    returned = (filed[1:] <= returns_by(rows)[:-1]) & (user[1:] == user[:-1])
    return (rows.key[1:] == rows.key[:-1]) & ((filed[1:] == filed[:-1]) | returned)
