"""Cores against run time, in bins, with each queue's limits."""

from collections.abc import Iterator

import numpy as np

from gridconsole.accounting.arithmetic import or_zero, ratio
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.heatmap import CORE_EDGES, TIME_EDGES_S, Heatmap, Limits
from gridconsole.accounting.sections import JOBS, Section, cell, headline, named, resting_on, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.client.accounting import Column
from gridconsole.ledger.table import Numbers
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.models import PolicyVersion
from gridconsole.reports.tally import HOUR, moment

_CORE_HOURS = Column("core_hours", "Core-hours", "number")
_SMALL_CORES, _SHORT_S = 4, HOUR


def section(chosen: Selection) -> Section:
    is_known = ~np.isnan(chosen.job_core_hours)
    cores, run_s, hours = (each[is_known] for each in (chosen.cpus.values, chosen.run_s.values, chosen.job_core_hours))
    is_small = (cores <= _SMALL_CORES) & (run_s <= _SHORT_S)
    small, theirs = float(ratio(is_small.sum(), len(cores))), float(ratio(hours.sum(where=is_small), hours.sum()))
    size = f"up to {_SMALL_CORES} cores and {said(_SHORT_S, 'seconds')}"
    headlines = [
        headline("drawn", "Jobs drawn", len(cores), "count", resting_on(len(cores), len(chosen.jobs))),
        headline("small", "Small and short", small, "share", size),
        headline("small_core_hours", "Their share of core-hours", theirs, "share"),
        headline("most_cpus", "Most cores", chosen.cpus.at(100), "count"),
        headline("longest_run_s", "Longest run", chosen.run_s.at(100), "seconds"),
    ]
    summary = "No job has both a known size and a known run time."
    if len(cores):
        summary = (
            f"Jobs of {size} are {said(small, 'share')} of all, and use {said(theirs, 'share')} of the core-hours."
        )
    limits = sorted(_observed(chosen) if chosen.scope.dataset else _stated(chosen), key=lambda each: -each.jobs)
    table = tabulate(*_bins(cores, run_s, hours))
    outlines = "the largest requests seen in a queue" if chosen.scope.dataset else "a queue's limits"
    note = f"Each cell is shaded by its jobs. An outline is {outlines}; click its name to hide it."
    by_jobs = Figure("geometry-jobs", "Where the jobs are", *table, Heatmap("jobs", limits), note)
    note = "The same cells, shaded by the core-hours that their jobs used."
    by_hours = Figure("geometry-core-hours", "Where the work is", *table, Heatmap("core_hours", limits), note)
    return Section(summary, headlines, [by_jobs, by_hours, _limits_figure(chosen, limits)])


def _bins(cores: Numbers, run_s: Numbers, hours: Numbers) -> tuple[dict[Column, Numbers], Numbers]:
    """A bin takes in its upper edges, as a limit does. The last takes whatever is beyond it, too."""
    width, size = len(TIME_EDGES_S), len(TIME_EDGES_S) * len(CORE_EDGES)
    places = np.searchsorted(CORE_EDGES[:-1], cores) * width + np.searchsorted(TIME_EDGES_S[:-1], run_s)
    counts, (rows, columns) = np.bincount(places, minlength=size), np.divmod(np.arange(size), width)
    return {
        Column("cpus_from", "Cores from", "count"): np.append(0, CORE_EDGES)[rows] + 1,
        Column("cpus_to", "Cores to", "count"): CORE_EDGES[rows],
        Column("run_over_s", "Run time over", "seconds"): np.append(0, TIME_EDGES_S)[columns],
        Column("run_to_s", "Run time to", "seconds"): TIME_EDGES_S[columns],
        JOBS: counts,
        _CORE_HOURS: np.bincount(places, hours, size),
    }, np.flatnonzero(counts)


def _stated(chosen: Selection) -> Iterator[Limits]:
    """By the policy that was in force at the period's end."""
    scope, (_, until) = chosen.scope, chosen.period.ends
    versions = PolicyVersion.objects.filter(**({} if until is None else {"created_at__lt": moment(until)}))
    queues = chosen.jobs_by("queue")
    for pool in scope.pools:
        version = versions.filter(pool=pool).first()
        counts = dict(
            zip(map(str.lower, queues.names), queues.count(chosen.jobs.pool.equal_to(pool.name)), strict=True)
        )
        for queue in PolicyDocument.model_validate(version.document).queues if version else []:
            if scope.filters.queue.lower() in ("", queue.name.lower()):
                name = f"{pool.name}/{queue.name}" if scope.pools[1:] else queue.name
                jobs = int(counts.get(queue.name.lower(), 0))
                yield Limits(name, jobs, queue.min_cpus, queue.max_cpus, queue.max_time_s)


def _observed(chosen: Selection) -> Iterator[Limits]:
    """A log has no policy, so what its queues let run stands in for their limits."""
    jobs, queues = chosen.jobs, chosen.jobs_by("queue")
    cores = queues.spread(np.where(jobs.ran, jobs.asked_cpus, np.nan))
    longest = np.full(len(queues.names), 0.0)
    np.maximum.at(longest, queues.codes, or_zero(jobs.time_limit_s).astype(float) * jobs.ran)
    least, most = cores.at(0), cores.at(100)
    for at in queues.ranked(among=cores.known):
        yield Limits(
            queues.names[at], int(queues.sizes[at]), cell(least[at]), cell(most[at]), cell(longest[at]) or None
        )


def _limits_figure(chosen: Selection, limits: list[Limits]) -> Figure:
    columns = [
        named("queue"),
        JOBS,
        Column("min_cpus", "Least cores", "count"),
        Column("max_cpus", "Most cores", "count"),
        Column("max_time_s", "Longest time", "seconds"),
    ]
    note = "A log does not hold its queues' limits. These are the smallest and largest requests that each let run."
    if not chosen.scope.dataset:
        note = "By the policy at the period's end. A dash is no limit." if limits else "The policy has no queues."
    return Figure("geometry-limits", "Queue limits", columns, limits, note=note, is_wide=True)
