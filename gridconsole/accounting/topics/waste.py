"""What was requested against what was used, and GPUs that stood idle."""

from typing import NamedTuple

import numpy as np

from gridconsole.accounting.arithmetic import Groups, known_in, ratio, total
from gridconsole.accounting.charts import Bars
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.sections import JOBS, KNOWN, NO_GPUS, Section, headline, named, resting_on, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.accounting.topics.jobs import LOOKS
from gridconsole.client.accounting import Column
from gridconsole.formats.accounting.records import Outcome
from gridconsole.ledger.table import Numbers
from gridconsole.reports.tally import HOUR
from gridconsole.scheduler.survey import listed

_COLOURS = ("--name-0", "--name-3")


class Resource(NamedTuple):
    """Both are known for the same jobs."""

    key: str
    title: str
    measure: str
    requested: Numbers
    used: Numbers

    @classmethod
    def of(cls, key: str, title: str, measure: str, requested: Numbers, used: Numbers) -> "Resource":
        """One job's overuse does not make up for another's waste."""
        used = np.minimum(requested, used)
        return cls(key, title, measure, requested + 0 * used, used)

    @property
    def share(self) -> float:
        return float(ratio(total(self.used), total(self.requested)))


def _resources(chosen: Selection) -> list[Resource]:
    jobs, hours, core_hours = chosen.jobs, chosen.run_s.values / HOUR, chosen.job_core_hours
    gpu_hours, per_gib = np.where(jobs.gpus > 0, jobs.gpus * hours, np.nan), hours / 1024
    memory_mb, limit_s = (np.where(each > 0, each, np.nan) for each in (jobs.memory_mb, jobs.time_limit_s))
    return [
        Resource.of("cpu", "Cores", "core-hours", core_hours, jobs.cpu_s.astype(float) / HOUR),
        Resource.of("memory", "Memory", "GiB-hours", memory_mb * per_gib, jobs.peak_memory_mb * per_gib),
        Resource.of("time", "Time", "core-hours", limit_s.astype(float) * chosen.cpus.values / HOUR, core_hours),
        Resource.of("gpu", "GPUs", "GPU-hours", gpu_hours, gpu_hours * jobs.gpu_busy),
    ]


def section(chosen: Selection) -> Section:
    resources = _resources(chosen)
    shares, known = np.array([each.share for each in resources]), np.array([known_in(each.used) for each in resources])
    headlines = [
        headline(f"{each.key}_used", f"{each.title} used", share, "share", resting_on(count, len(chosen.jobs)))
        for each, share, count in zip(resources, shares, known.tolist(), strict=True)
    ]
    parts = [
        f"{said(share, 'share')} of the {each.title if each.key == 'gpu' else each.title.lower()}"
        for each, share in zip(resources, shares, strict=True)
        if not np.isnan(share)
    ]
    summary = f"Jobs used {listed(parts)} that they asked for." if parts else "What jobs really used is not recorded."
    cpu, _, time, gpu = resources
    leading = cpu if known[0] else time
    figures = [
        _by_resource(resources, shares, known),
        _by_outcome(chosen),
        _by(chosen, "user", resources, leading),
        _by(chosen, "project", resources, leading),
        _held_gpus(chosen, gpu),
        _idle_gpus(chosen),
    ]
    return Section(summary, headlines, figures)


def _by_resource(resources: list[Resource], shares: Numbers, known: Numbers) -> Figure:
    values = {
        named("resource"): np.array([each.title for each in resources], object),
        Column("measure", "In"): np.array([each.measure for each in resources], object),
        Column("requested", "Requested", "number"): np.array([total(each.requested) for each in resources]),
        Column("used", "Used", "number"): np.array([total(each.used) for each in resources]),
        Column("used_share", "Share used", "share"): shares,
        Column("unused_share", "Share unused", "share"): 1 - shares,
        KNOWN: known,
    }
    note = "Processor time against cores held, peak memory against the request, and run time against the limit."
    if unknown := [each.title for each, count in zip(resources, known, strict=True) if not count]:
        note += f" Not recorded: {', '.join(unknown)}."
    chart = Bars(["used_share", "unused_share"], stacked=True, colours=_COLOURS) if known.any() else None
    return Figure("waste-by-resource", "Requested against used", *tabulate(values), chart, note)


def _by_outcome(chosen: Selection) -> Figure:
    groups = Groups(chosen.jobs.outcome, [LOOKS[each][0] for each in Outcome])
    hours = groups.total(np.where(chosen.jobs.ran, chosen.job_core_hours, 0.0))
    shares, places = ratio(hours, total(hours)), groups.ranked(hours)
    values = {named("outcome"): groups.names, JOBS: groups.sizes, Column("core_hours", "Core-hours", "number"): hours}
    values[Column("share", "Share", "share")] = shares
    ended_badly = [each for each in Outcome if each not in (Outcome.COMPLETED, Outcome.UNKNOWN)]
    note = ""
    if total(hours) > 0 and set(chosen.outcomes) != {Outcome.UNKNOWN}:
        note = f"{said(total(shares[ended_badly]), 'share')} of the core-hours went to jobs that did not complete."
    chart = Bars(["core_hours"], row_colours=[LOOKS[Outcome(each)][1] for each in places])
    return Figure("waste-by-outcome", "Core-hours by outcome", *tabulate(values, places), chart, note)


def _by(chosen: Selection, grouping: str, resources: list[Resource], leading: Resource) -> Figure:
    groups = chosen.jobs_by(grouping)
    sums = {each.key: (groups.total(each.used), groups.total(each.requested)) for each in resources}
    used, requested = sums[leading.key]
    values = {
        named(grouping): groups.names,
        JOBS: groups.sizes,
        Column("used_core_hours", "Used core-hours", "number"): used,
        Column("unused_core_hours", "Unused core-hours", "number"): requested - used,
        **{Column(f"{each.key}_used", f"{each.title} used", "share"): ratio(*sums[each.key]) for each in resources},
    }
    note = "Core-hours that jobs held without computing, most first."
    if leading.key == "time":
        note = "Processor time is not recorded, so these are core-hours that jobs asked for and did not run for."
    chart = Bars(["used_core_hours", "unused_core_hours"], stacked=True, colours=_COLOURS) if known_in(used) else None
    table = tabulate(values, groups.ranked(requested - used))
    return Figure(f"waste-by-{grouping}", f"Unused core-hours by {grouping}", *table, chart, note)


def _held_gpus(chosen: Selection, gpu: Resource) -> Figure:
    groups = chosen.jobs_by("user")
    busy, held, known = groups.total(gpu.used), groups.total(gpu.requested), groups.count(~np.isnan(gpu.used))
    values = {
        named("user"): groups.names,
        KNOWN: known,
        Column("busy_gpu_hours", "Busy GPU-hours", "number"): busy,
        Column("idle_gpu_hours", "Idle GPU-hours", "number"): held - busy,
    }
    note = "GPU-hours that jobs held, split by how busy they kept the GPUs."
    if not (chosen.jobs.gpus > 0).any():
        note = NO_GPUS
    elif not known.any():
        note = "How busy jobs kept their GPUs is not recorded."
        note += "" if chosen.scope.dataset else " The GPUs page shows those that are allocated and idle now."
    chart = Bars(["busy_gpu_hours", "idle_gpu_hours"], stacked=True, colours=_COLOURS)
    table = tabulate(values, groups.ranked(held - busy, known))
    return Figure("waste-held-gpus", "GPUs held but idle, by user", *table, chart, note)


def _idle_gpus(chosen: Selection) -> Figure:
    use, filters = chosen.gpu_use, chosen.scope.filters
    is_narrowed = bool(filters.queue or filters.project or filters.user)
    free = np.maximum(use.capacity - use.mean_held, 0) + (np.nan if is_narrowed else 0)
    values = {
        Column("from", "From", "time"): np.array(use.steps.names, object),
        Column("held", "Held by jobs", "number"): use.mean_held,
        Column("free", "Held by none", "number"): free,
        Column("free_gpu_hours", "GPU-hours held by none", "number"): free * use.known_hours,
    }
    if is_narrowed:
        note = "Other jobs may have held the rest. Clear the queue, project and user to see the GPUs that none held."
    elif known_in(free):
        note = f"{said(total(free * use.known_hours))} GPU-hours went by with no job on them."
        note += " That takes the most that jobs held at once to be all that there were." * use.is_inferred
    else:
        note = "It is not known how many GPUs there were, or how many jobs held."
    chart = Bars(["held", "free"], stacked=True, upright=True, colours=_COLOURS)
    table = tabulate(values)
    if not ((use.capacity > 0).any() or total(use.hours) > 0):
        table, note = table._replace(rows=[]), NO_GPUS
    return Figure("waste-idle-gpus", "GPUs that no job held", *table, chart, note)
