"""The rows of a replay's tables. `figures.py` has their columns and charts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from zoneinfo import ZoneInfo

import numpy as np

from gridconsole.accounting.figures import cells
from gridconsole.accounting.periods import Period, iso, steps_of
from gridconsole.client.accounting import Cell
from gridconsole.ledger.table import Labels, Numbers
from gridconsole.whatif.comparison import Comparison
from gridconsole.whatif.measures import change, waits_among
from gridconsole.whatif.result import Rows

MOST_GROUPS = 500
MOST_JOBS_LISTED = 5000
_SIZES = {1: "1 core", 4: "2 to 4", 16: "5 to 16", 64: "17 to 64", 256: "65 to 256", 1024: "257 to 1,024"}
_LENGTHS = {60: "Up to 1m", 600: "1m to 10m", 3600: "10m to 1h", 6 * 3600: "1h to 6h", 86400: "6h to 1d"}


def tables(comparison: Comparison, zone: ZoneInfo) -> dict[str, Rows]:
    jobs = comparison.workload.jobs
    busiest = np.argsort(-np.bincount(jobs.queue.codes), kind="stable")[:MOST_GROUPS]
    return {
        "by-queue": _grouped(comparison, jobs.queue, busiest.tolist()),
        "by-size": _in_bands(comparison, jobs.asked_cpus, _SIZES, "Over 1,024"),
        "by-length": _in_bands(comparison, jobs.run_s, _LENGTHS, "Over 1d"),
        "by-project": _most_affected(comparison, jobs.project),
        **_gains_and_losses(comparison),
        **_refusals(comparison, zone),
        **_over_time(comparison, zone),
        "deciles": _deciles(comparison),
    }


def _grouped(comparison: Comparison, labels: Labels, codes: Iterable[int]) -> Rows:
    order = np.argsort(labels.codes, kind="stable")
    firsts = np.searchsorted(labels.codes[order], np.arange(len(labels.names) + 1))
    groups = ((labels.names[code], order[firsts[code] : firsts[code + 1]]) for code in codes)
    return [_group(comparison, name, rows) for name, rows in groups if len(rows)]


def _group(comparison: Comparison, name: str, rows: Numbers) -> dict[str, Cell]:
    both = rows[comparison.in_both[rows]]
    current, draft = waits_among(comparison.current, both), waits_among(comparison.draft, both)
    return {
        "name": name or "(none)",
        "jobs": len(rows),
        "refused": int(comparison.newly_refused[rows].sum()),
        "cut_short": int(comparison.newly_cut[rows].sum()),
        "saved_s": float(comparison.saved_s[rows].sum()),
        "change": change(current.mean_wait_s, draft.mean_wait_s),
        **{f"current_{key}": value for key, value in current if key != "jobs"},
        **{f"draft_{key}": value for key, value in draft if key != "jobs"},
    }


def _in_bands(comparison: Comparison, amounts: Numbers, tops: dict[int, str], beyond: str) -> Rows:
    bands = Labels(np.searchsorted(list(tops), amounts), [*tops.values(), beyond])
    return _grouped(comparison, bands, range(len(bands.names)))


def _stakes(comparison: Comparison, labels: Labels) -> tuple[Numbers, Numbers]:
    """By code: how many jobs are dropped, and how much waiting is saved."""
    dropped = comparison.newly_refused | comparison.newly_cut
    return np.bincount(labels.codes, dropped), np.bincount(labels.codes, comparison.saved_s)


def _most_affected(comparison: Comparison, labels: Labels) -> Rows:
    if not any((labels := labels.pruned()).names):
        return []
    dropped, saved_s = _stakes(comparison, labels)
    return _grouped(comparison, labels, np.lexsort((-np.abs(saved_s), -dropped))[:MOST_GROUPS].tolist())


def _gains_and_losses(comparison: Comparison) -> dict[str, Rows]:
    """Whoever has a job refused or cut short loses, however the rest of their jobs fare."""
    users = comparison.workload.jobs.user
    dropped, saved_s = _stakes(comparison, users)
    worst_first = np.lexsort((saved_s, -dropped))
    gainers = worst_first[((saved_s >= 1) & (dropped == 0))[worst_first]][::-1]
    losers = worst_first[((saved_s <= -1) | (dropped > 0))[worst_first]]
    return {
        name: _grouped(comparison, users, codes[:MOST_GROUPS].tolist())
        for name, codes in (("gains", gainers), ("losses", losers))
    }


def _refusals(comparison: Comparison, zone: ZoneInfo) -> dict[str, Rows]:
    jobs, draft = comparison.workload.jobs, comparison.draft
    why = {row: tuple(refused) for row, refused in draft.refusals.items()}
    for row in np.flatnonzero(draft.cut_short).tolist():
        why[row] = "cut short", f"it would start, and be ended at the default time of queue {_name(draft.queue, row)}"
    by_reason, cores = defaultdict[str, list[int]](list), jobs.asked_cpus
    for row, (reason, _) in why.items():
        by_reason[reason].append(row)
    is_new = comparison.newly_refused | comparison.newly_cut
    reasons: Rows = [
        {
            "reason": reason,
            "jobs": len(rows),
            "new": int(is_new[rows].sum()),
            "users": len(np.unique(jobs.user.codes[rows])),
            "core_hours": float((cores[rows] * jobs.run_s[rows]).sum() / 3600),
            "example": why[rows[0]][1],
        }
        for reason, rows in sorted(by_reason.items(), key=lambda pair: -len(pair[1]))
    ]
    listed = sorted(why, key=lambda row: (not is_new[row], row))[:MOST_JOBS_LISTED]
    some = jobs.take(np.array(listed, int))
    ids = [
        job if task is None else f"{job}_{task:.0f}"
        for job, task in zip(some.job.texts(), cells(some.task), strict=True)
    ]
    each = _rows(
        job=ids,
        user=some.user.texts(),
        queue=some.queue.texts(),
        submitted=[iso(at, zone) for at in some.submitted.tolist()],
        cpus=some.asked_cpus.astype(int),
        time_limit_s=some.time_limit_s,
        reason=[why[row][0] for row in listed],
        detail=[why[row][1] for row in listed],
    )
    return {"refusals": reasons, "refused-jobs": each}


def _over_time(comparison: Comparison, zone: ZoneInfo) -> dict[str, Rows]:
    workload = comparison.workload
    if workload.until <= workload.since:
        return {}
    _, times, edges = steps_of(Period(workload.since, workload.until), zone, None)
    steps = np.searchsorted(edges[1:-1], workload.jobs.submitted, "right")

    def means(wait_s: Numbers, among: Numbers) -> Numbers:
        counts = np.bincount(steps[among], minlength=len(times))
        return np.bincount(steps[among], wait_s[among], len(times)) / np.where(counts, counts, np.nan)

    real_s, current, draft = workload.jobs.wait_s, comparison.current, comparison.draft
    known, both = ~np.isnan(real_s + current.wait_s), comparison.in_both
    return {
        "waits": _rows(time=times, current=means(current.wait_s, both), draft=means(draft.wait_s, both)),
        "utilisation": _rows(time=times, current=current.busy.shares(edges), draft=draft.busy.shares(edges)),
        "real-waits": _rows(time=times, real=means(real_s, known), current=means(current.wait_s, known))
        if known.any()
        else [],
    }


def _deciles(comparison: Comparison) -> Rows:
    real_s, replayed_s = comparison.workload.jobs.wait_s, comparison.current.wait_s
    if not (known := ~np.isnan(real_s + replayed_s)).any():
        return []
    marks = np.arange(11) / 10
    return _rows(share=marks, real=np.quantile(real_s[known], marks), current=np.quantile(replayed_s[known], marks))


def _name(labels: Labels, row: int) -> str:
    return labels.names[int(labels.codes[row])]


def _rows(**columns: Numbers | Sequence[Cell]) -> Rows:
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(cells, columns.values()), strict=True)]
