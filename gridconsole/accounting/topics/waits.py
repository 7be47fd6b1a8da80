"""Quartiles and deciles of wait, run time and cores, overall and by queue."""

import numpy as np

from gridconsole.accounting.arithmetic import PERCENTILES, Distribution
from gridconsole.accounting.charts import Boxes, Lines
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.sections import KNOWN, Section, headline, named, resting_on, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.client.accounting import MEASURES, Column, Unit

PERCENTILE = Column("percentile", "Share of jobs", "share")
SHARES = np.array(PERCENTILES) / 100
_STEMS = {"wait_s": ("wait", "waited"), "run_s": ("run", "ran for"), "cpus": ("cores", "held")}
_TITLES = {0: "Least", 50: "Median", 100: "Most"}


def section(chosen: Selection) -> Section:
    count, wait = len(chosen.jobs), chosen.wait_s
    headlines = [
        headline(f"median_{key}", f"Median {MEASURES[key].title.lower()}", each.at(50), MEASURES[key].unit, basis)
        for key in _STEMS
        for each in [getattr(chosen, key)]
        for basis in [resting_on(each.known, count)]
    ]
    headlines[1:1] = [
        headline("p90_wait_s", "Nine in ten started within", wait.at(90), "seconds"),
        headline("mean_wait_s", "Mean wait", wait.mean, "seconds"),
    ]
    summary = "No job's wait is known."
    if wait.known:
        median, tail = said(wait.at(50), "seconds"), said(wait.at(90), "seconds")
        summary = (
            f"Half of the jobs that ran started within {median} of being submitted, and nine in ten within {tail}."
        )
    return Section(summary, headlines, [draw(chosen, key) for key in _STEMS for draw in (_overall, _by_queue)])


def _overall(chosen: Selection, key: str) -> Figure:
    spread: Distribution = getattr(chosen, key)
    column, (stem, verb) = MEASURES[key], _STEMS[key]
    low, high = (said(spread.at(each), column.unit) for each in (25, 75))
    note = f"The middle half of the jobs {verb} {low} to {high}{' cores' * (key == 'cpus')}, "
    note = f"{note}{resting_on(spread.known, len(chosen.jobs))}." if spread.known else "It is not known for any job."
    table = tabulate({PERCENTILE: SHARES, column: spread.at_each(PERCENTILES)})
    chart = Lines([key], log=True) if spread.known else None
    return Figure(f"waits-{stem}", f"{column.title}: deciles and quartiles", *table, chart, note)


def percentile_column(percentile: int, unit: Unit) -> Column:
    return Column(f"p{percentile}", _TITLES.get(percentile, f"{percentile}%"), unit)


def _by_queue(chosen: Selection, key: str) -> Figure:
    column, groups = MEASURES[key], chosen.jobs_by("queue")
    spread = groups.spread(getattr(chosen, key).values)
    values = {named("queue"): groups.names, KNOWN: spread.known}
    values |= {percentile_column(each, column.unit): spread.at(each) for each in PERCENTILES}
    note = "A box holds the middle half of a queue's jobs, with a line at the median. Its whiskers hold eight in ten."
    table, chart = tabulate(values, groups.ranked()), Boxes(log=True) if spread.known.any() else None
    return Figure(f"waits-{_STEMS[key][0]}-by-queue", f"{column.title} by queue", *table, chart, note)
