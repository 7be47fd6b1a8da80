"""Utilisation over time, and who used the core-hours, GPU-hours and service units."""

import numpy as np
from django.utils.text import capfirst

from gridconsole.accounting.arithmetic import Groups, known_in, ratio, total
from gridconsole.accounting.charts import Bars, SideBySide
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.sections import JOBS, NO_GPUS, Section, headline, named, resting_on, said, tabulate
from gridconsole.accounting.selection import Selection, Use
from gridconsole.client.accounting import Column
from gridconsole.formats.text import counted
from gridconsole.ledger.table import Labels

AMOUNTS = (
    Column("core_hours", "Core-hours", "number"),
    Column("gpu_hours", "GPU-hours", "number"),
    Column("units", "Service units", "number"),
)
_TOP = 5


def section(chosen: Selection) -> Section:
    runs, cores, gpus = chosen.runs, chosen.core_use, chosen.gpu_use
    headlines = [
        headline(each.key, each.title, total(values), "number", resting_on(known_in(values), len(runs), "run"))
        for each in AMOUNTS
        for values in [getattr(runs, each.key)]
    ]
    whole = _measured_against(cores)
    detail = "the machine's size is unknown" if np.isnan(cores.overall) else f"of {whole}"
    headlines.append(headline("utilisation", "Utilisation", cores.overall, "share", detail))
    figures = [_over_time(chosen, cores, "usage-over-time", "core"), _over_time(chosen, gpus, "usage-gpus", "GPU")]
    for grouping in ("project", "user", "field", "queue"):
        figures.append(_by(chosen, grouping))
    summary = "The log does not say how many cores jobs held, or for how long."
    if not np.isnan(core_hours := total(runs.core_hours)):
        summary = f"Jobs held {said(core_hours)} core-hours"
        summary += "." if np.isnan(cores.overall) else f": on average, {said(cores.overall, 'share')} of {whole}."
    return Section(summary, headlines, figures)


def _measured_against(cores: Use) -> str:
    whole = "the most cores ever held at once" if cores.is_inferred else "the cores that there were"
    if not (cores.hours[~cores.is_measured] > 0).any():
        return whole
    steps = counted(int((cores.known_hours > 0).sum()), cores.steps.step)
    return f"{whole}, in the {cores.is_measured.sum():,} of {steps} for which that is known"


def _over_time(chosen: Selection, use: Use, name: str, noun: str) -> Figure:
    title, steps = capfirst(noun), use.steps
    values = {
        Column("from", "From", "time"): np.array(steps.names, object),
        Column("hours", "Hours", "number"): steps.hours,
        Column(f"{noun.lower()}_hours", f"{title}-hours", "number"): use.hours,
        Column("held", f"{title}s in use", "number"): use.mean_held,
        Column("capacity", f"{title}s in all", "number"): use.capacity,
        Column("utilisation", "Utilisation", "share"): use.utilisation,
    }
    note = f"The mean number of {noun}s that jobs held in each {steps.step}."
    if has_capacity := bool((use.capacity > 0).any()):
        inferred = "the most that they held at once, which stands in for the machine's size"
        note += f" The dotted line is {inferred if use.is_inferred else 'how many there were'}."
    if not chosen.scope.dataset:
        note += " A job counts once it has finished."
    chart = Bars(["held"], upright=True, ceiling="capacity" if has_capacity else "")
    table = tabulate(values)
    if noun == "GPU" and not (has_capacity or total(use.hours) > 0):
        table, note = table._replace(rows=[]), NO_GPUS
    return Figure(name, f"{title} utilisation", *table, chart, note, is_wide=True)


def _by_field(chosen: Selection, projects: Groups) -> Groups:
    fields = Labels.of(field or "(unknown)" for field in chosen.scope.fields_of_study(projects.names.tolist()))
    return Groups(fields.codes[projects.codes], fields.names)


def _by(chosen: Selection, grouping: str) -> Figure:
    if grouping == "field":
        jobs, runs = _by_field(chosen, chosen.jobs_by("project")), _by_field(chosen, chosen.runs_by("project"))
    else:
        jobs, runs = chosen.jobs_by(grouping), chosen.runs_by(grouping)
    amounts = {each: runs.total(getattr(chosen.runs, each.key)) for each in AMOUNTS}
    core_hours = amounts[AMOUNTS[0]]
    shares, places = ratio(core_hours, total(core_hours)), runs.ranked(core_hours, jobs.sizes + runs.sizes)
    values = {named(grouping): runs.names, JOBS: jobs.sizes, **amounts}
    values[Column("share", "Share of core-hours", "share")] = shares
    noun = "field of study" if grouping == "field" else grouping
    if set(runs.names[places]) <= {"(unknown)", "(none)"}:
        note = "No project has a field of study yet." if grouping == "field" else f"No job names a {noun}."
    elif not total(core_hours) > 0:
        note = "No job is known to have used any core-hours."
    else:
        note = f"{runs.names[places[0]]} used {said(shares[places[0]], 'share')} of the core-hours"
        first_few = f", and the first {_TOP} of {len(places):,} used {said(total(shares[places[:_TOP]]), 'share')}"
        note += f"{first_few}." if len(places) > 2 * _TOP else "."
    chart = SideBySide([each.key for each, sums in amounts.items() if total(sums) > 0] or ["core_hours"])
    return Figure(f"usage-by-{grouping}", f"Usage by {noun}", *tabulate(values, places), chart, note)
