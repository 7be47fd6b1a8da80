"""For each kind of change: what in the jobs speaks for it, and which settings are worth a replay."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gridconsole.formats.quantities import exact_duration_s, format_duration_s, format_percent, format_units
from gridconsole.formats.text import counted
from gridconsole.jobs.queue_limits import time_limit_in
from gridconsole.ledger.table import Numbers
from gridconsole.policy.document import Queue
from gridconsole.tuning import adjustments
from gridconsole.tuning.adjustments import Adjustment, Kind
from gridconsole.tuning.judging import LEAST_AIMED_JOBS
from gridconsole.tuning.usage import Usage

_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1080, 1440, 2880, 4320, 5760, 10080, 20160)
_ROUND_TIMES_S = [60 * each for each in _MINUTES]
_LONGEST_SHORT_S = 4 * 3600
_CROWD = 0.15  # Of the jobs.
_SLIVERS = (0.01, 0.03, 0.1)  # Of the core-hours.
_DEVELOPMENT = re.compile(r"(?<![a-z])(dev(el(op(ment)?)?)?|debug|test(ing)?|interactive)(?![a-z])", re.IGNORECASE)


class Lead(NamedTuple):
    evidence: list[str]
    candidates: Sequence[Adjustment] = ()  # The most promising first.


def _short_queue(usage: Usage) -> Lead:
    queues: Sequence[Queue | None] = [*usage.policy.queues] or [None]
    crowds = [crowd for queue in queues for crowd in _crowds(usage, queue)]
    if not crowds:
        return Lead([f"No queue has a crowd of short, small jobs: {_CROWD:.0%} of all jobs, using a tenth or less."])
    crowds.sort(key=lambda each: (-each.rows.sum(), each.change.max_time_s, each.change.max_cpus))
    largest = [crowd for most in _SLIVERS for crowd in [each for each in crowds if each.share <= most][:1]]
    rows, share, change = largest[-1]
    where = f" in queue {change.beside}" if change.beside else ""
    evidence = (
        f"{_some(rows)} asked for at most {exact_duration_s(change.max_time_s)} and "
        f"{counted(change.max_cpus, 'core')}{where}, and used {format_percent(share)} of the core-hours."
    )
    return Lead([evidence, *_waited(usage, rows, "They")], [each.change for each in (*largest, *crowds)])


class _Crowd(NamedTuple):
    rows: Numbers
    share: float
    change: adjustments.ShortQueue


def _crowds(usage: Usage, queue: Queue | None) -> list[_Crowd]:
    name, core_s, cpus, found = queue.name if queue else "", usage.core_s, usage.jobs.asked_cpus, []
    members = usage.in_queue(name) & ~usage.gave_no_time
    if (queue and not queue.open) or members.sum() < max(LEAST_AIMED_JOBS, _CROWD * len(usage.jobs)):
        return []
    longest_s = min(_LONGEST_SHORT_S, ((queue and queue.max_time_s) or math.inf) / 2)
    for time_s in (each for each in _ROUND_TIMES_S if each <= longest_s):
        for width in (2**power for power in range(max(1, usage.cpus // 4).bit_length())):
            rows = members & (usage.jobs.time_limit_s <= time_s) & (cpus <= width)
            share = core_s[rows].sum() / (core_s.sum() or 1)
            if rows.sum() >= max(LEAST_AIMED_JOBS, _CROWD * len(rows)) and share <= _SLIVERS[-1]:
                found.append(
                    _Crowd(rows, share, adjustments.ShortQueue(beside=name, max_time_s=time_s, max_cpus=width))
                )
    return found


def _development_limits(usage: Usage) -> Lead:
    queues = [each for each in usage.policy.queues if _DEVELOPMENT.search(each.name)]
    if not (queue := _busiest(queues, lambda each: usage.in_queue(each.name))):
        return Lead(["No queue with a name such as dev, debug or test has enough jobs."])
    rows = usage.in_queue(queue.name)
    run_s, core_s, cpus = usage.jobs.run_s[rows], usage.core_s[rows], usage.jobs.asked_cpus[rows]
    limits = [
        (time_s, 2 ** math.ceil(math.log2(max(1, np.quantile(cpus, 0.95)))))
        for time_s in _round_times(np.quantile(run_s, 0.7), queue.max_time_s)
    ]
    limits = [(time_s, min(width, queue.max_cpus or width)) for time_s, width in limits]
    outliers = [(run_s > time_s) | (cpus > width) for time_s, width in limits]
    if not limits or (share := core_s[outliers[0]].sum() / (core_s.sum() or 1)) < 0.25:
        return Lead([f"Long jobs do not crowd out the short ones in queue {queue.name}."])
    time_s, width = limits[0]
    evidence = (
        f"In queue {queue.name}, {format_percent(1 - outliers[0].mean())} of {counted(len(run_s), 'job')} ended within "
        f"{exact_duration_s(time_s)} on at most {counted(width, 'core')}. "
        f"The other {outliers[0].sum():,} used {format_percent(share)} of its core-hours."
    )
    brief = rows & (usage.jobs.run_s <= time_s)
    changes = [adjustments.DevelopmentLimits(queue=queue, max_time_s=each, max_cpus=width) for each, width in limits]
    return Lead([evidence, *_waited(usage, brief, "The short ones")], changes)


def _default_time(usage: Usage) -> Lead:
    queues = [each for each in usage.policy.queues if time_limit_in(each, None)]
    if not (queue := _busiest(queues, usage.took_default_of)):
        return Lead(["No queue has many jobs that take its default time."])
    rows, default_s = usage.took_default_of(queue), time_limit_in(queue, None) or 0
    run_s = usage.jobs.run_s[rows]
    nearly_all_s = np.quantile(run_s, 0.99, method="higher")
    evidence = [
        f"{_some(rows)} took the default time of queue {queue.name}, which is {exact_duration_s(default_s)}.",
        f"Half of them ran for at most {format_duration_s(np.median(run_s))}, "
        f"and 99% for at most {format_duration_s(nearly_all_s)}.",
    ]
    if not (times_s := _round_times(1.2 * nearly_all_s, default_s)):
        return Lead([f"The jobs that take the default time of queue {queue.name} need too much of it to lower it."])
    return Lead(evidence, [adjustments.DefaultTime(queue=queue, default_time_s=each) for each in times_s])


def _shared_nodes(usage: Usage) -> Lead:
    queues = [each for each in usage.policy.queues if each.exclusive]
    if not queues:
        return Lead(["No queue gives its nodes whole."])
    fraction = usage.jobs.asked_cpus / np.maximum(1, usage.jobs.cpus)
    if not (queue := _busiest(queues, lambda each: usage.in_queue(each.name) & (fraction <= 0.5))):
        return Lead(["In the queues that give nodes whole, few jobs ask for half of them or less."])
    rows = usage.in_queue(queue.name) & (fraction <= 0.5)
    idle_s = np.nansum((usage.core_s * (1 - fraction))[rows])
    evidence = [
        f"Queue {queue.name} gives its nodes whole, and {_some(rows)} asked for half of what they got or less: "
        f"typically {np.median(usage.jobs.asked_cpus[rows]):,.0f} of {np.median(usage.jobs.cpus[rows]):,.0f} cores.",
        f"That left {format_units(idle_s / 3600)} core-hours idle, "
        f"{format_percent(idle_s / (usage.core_s.sum() or 1))} of all that were held.",
    ]
    return Lead(evidence, [adjustments.SharedNodes(queue=queue)])


def _order(usage: Usage) -> Lead:
    run_s, order = usage.jobs.run_s, usage.policy.order
    short_s, long_s = np.quantile(run_s, [0.5, 0.9])
    evidence = [
        f"The order is {order}. Half of the jobs ran for at most {format_duration_s(short_s)}, "
        f"and a tenth for {format_duration_s(long_s)} or more.",
        *_waited(usage, run_s <= short_s, "The shorter half"),
    ]
    return Lead(evidence, [adjustments.NewOrder(order=each) for each in adjustments.ORDERS if each != order])


def _gpu_reservation(usage: Usage) -> Lead:
    rows = usage.uses_gpus
    if not usage.gpus or min(rows.sum(), (~rows).sum()) < LEAST_AIMED_JOBS:
        return Lead(["There are no GPUs whose nodes many jobs with and without them could compete for."])
    per_gpu = (usage.jobs.asked_cpus / np.maximum(1, usage.jobs.gpus))[rows]
    usual, most = (max(1, math.ceil(each)) for each in np.quantile(per_gpu, [0.5, 0.9]))
    rule = next(iter(usage.policy.reservations), None)
    name, kept, lends = (rule.name, rule.cpus_per_gpu, rule.lend) if rule else ("Cores for GPUs", 0, False)
    settings = [(usual, lends), (kept or usual, True), (most, lends), (kept // 2, lends)]
    changes = [
        adjustments.GpuReservation(
            rule=name,
            cpus_per_gpu=cpus,
            lend=lend,
            direction="more" if cpus > kept else "less" if cpus < kept else "lent",
        )
        for cpus, lend in settings
        if (cpus, lend) != (kept, lends)
    ]
    keeps = f"Rule “{name}” keeps {kept:,}{', and lends them' * lends}." if rule else "No rule keeps any."
    evidence = [
        f"{_some(rows)} used GPUs, typically with {counted(usual, 'core')} for each. {keeps}",
        *_waited(usage, rows, "They"),
        *_waited(usage, ~rows, "The others"),
    ]
    return Lead(evidence, changes)


FINDERS: dict[Kind, Callable[[Usage], Lead]] = {
    "short_queue": _short_queue,
    "development_limits": _development_limits,
    "default_time": _default_time,
    "shared_nodes": _shared_nodes,
    "order": _order,
    "gpu_reservation": _gpu_reservation,
}


def _busiest(queues: list[Queue], rows_of: Callable[[Queue], Numbers]) -> Queue | None:
    queue = max((each for each in queues if each.open), key=lambda each: rows_of(each).sum(), default=None)
    return queue if queue and rows_of(queue).sum() >= LEAST_AIMED_JOBS else None


def _round_times(least_s: float, current_s: int | None) -> list[int]:
    """Those that are well below the current one."""
    return [each for each in _ROUND_TIMES_S if least_s <= each <= 0.75 * (current_s or math.inf)]


def _some(rows: Numbers) -> str:
    return f"{counted(int(rows.sum()), 'job')} ({format_percent(rows.mean())})"


def _waited(usage: Usage, rows: Numbers, who: str) -> list[str]:
    """Nothing, if the log does not say."""
    rows = rows & ~np.isnan(usage.jobs.wait_s)
    if not rows.any():
        return []
    wait, run = (format_duration_s(each[rows].mean()) for each in (usage.jobs.wait_s, usage.jobs.run_s))
    return [f"{who} waited {wait} on average, to run for {run}."]
