"""Run time over requested time, and how many jobs just take the default."""

import numpy as np

from gridconsole.accounting.arithmetic import PERCENTILES, Groups, commonest, known_in, ratio, total
from gridconsole.accounting.charts import Bars, Boxes, Lines
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.sections import JOBS, KNOWN, Section, headline, named, resting_on, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.accounting.topics.waits import PERCENTILE, SHARES, percentile_column
from gridconsole.client.accounting import MEASURES, Column
from gridconsole.ledger.table import Numbers

_DEFAULT = Column("took_default", "Took the default", "share")
_USUAL = Column("at_commonest", "Have the commonest limit", "share")


def section(chosen: Selection) -> Section:
    used, count = chosen.run_over_requested, len(chosen.jobs)
    default, told = default_share(chosen), known_in(chosen.jobs.took_default)
    by_queue, usual = _by_queue(chosen)
    headlines = [
        headline("median", "Median share of request used", used.at(50), "share", resting_on(used.known, count)),
        headline("under_a_tenth", "Used a tenth or less", used.share_up_to(0.1), "share"),
        headline("overran", "Ran past their request", 1 - used.share_up_to(1), "share"),
        headline(
            "took_default",
            "Took the default",
            default,
            "share",
            "at least, " * (0 < told < count) + resting_on(told, count),
        ),
        headline("at_commonest", "Have the commonest limit", usual, "share", "of their queue"),
    ]
    summary = "No job has both a run time and a time limit."
    if used.known:
        summary = (
            f"The median job ran for {said(used.at(50), 'share')} of the time that it asked for. "
            "The closer requests are to the truth, the more jobs the scheduler can fit into gaps."
        )
    return Section(summary, headlines, [_histogram(chosen), _deciles(chosen), _by_user(chosen), by_queue])


def default_share(chosen: Selection) -> float:
    """Of all jobs, so it is only a floor where some are unknown: a log may mark just a few of those that took it."""
    return float(ratio(total(chosen.jobs.took_default), len(chosen.jobs)))


def _histogram(chosen: Selection) -> Figure:
    used = chosen.run_over_requested
    counts = np.diff(np.searchsorted(used.ordered, [*np.arange(1, 11) / 10, np.inf], "right"), prepend=0)
    names = np.array([*(f"to {tenths}0%" for tenths in range(1, 11)), "over"], object)
    values = {Column("used", "Share of request used"): names, JOBS: counts}
    values[Column("share", "Share of jobs", "share")] = ratio(counts, used.known)
    chart = Bars(["share"], upright=True, row_colours=["--name-0"] * 10 + ["--name-3"]) if used.known else None
    note = "Jobs on the left asked for far more than they needed. Those on the right met their limit, or passed it."
    return Figure("requests-used", "How much of their request jobs used", *tabulate(values), chart, note)


def _deciles(chosen: Selection) -> Figure:
    used, column = chosen.run_over_requested, MEASURES["run_over_requested"]
    table = tabulate({PERCENTILE: SHARES, column: used.at_each(PERCENTILES)})
    chart = Lines([column.key], cap=1.25) if used.known else None
    low, high = (said(used.at(each), "share") for each in (25, 75))
    note = f"The middle half of the jobs used {low} to {high} of their request." if used.known else ""
    return Figure("requests-deciles", "Run time over requested time: deciles and quartiles", *table, chart, note)


def _defaults_in(chosen: Selection, groups: Groups) -> Numbers:
    took = chosen.jobs.took_default
    shares: Numbers = ratio(groups.total(took), groups.sizes)
    return shares


def _by_user(chosen: Selection) -> Figure:
    groups = chosen.jobs_by("user")
    spread = groups.spread(chosen.run_over_requested.values)
    values = {named("user"): groups.names, KNOWN: spread.known}
    values |= {percentile_column(each, "share"): spread.at(each) for each in (10, 25, 50, 75, 90)}
    values[_DEFAULT] = _defaults_in(chosen, groups)
    note = "Those with the most jobs come first. A box holds the middle half of a user's jobs."
    chart = Boxes(cap=1.25) if spread.known.any() else None
    table = tabulate(values, groups.ranked(spread.known))
    return Figure("requests-by-user", "Run time over requested time, by user", *table, chart, note)


def _by_queue(chosen: Selection) -> tuple[Figure, float]:
    """And the share of all jobs that have their queue's commonest limit."""
    groups = chosen.jobs_by("queue")
    limits = groups.spread(chosen.jobs.time_limit_s)
    usual_s, counts = np.array([commonest(each) for each in limits.each()]).reshape(-1, 2).T
    values = {
        named("queue"): groups.names,
        JOBS: groups.sizes,
        _DEFAULT: (defaults := _defaults_in(chosen, groups)),
        Column("commonest_limit_s", "Commonest limit", "seconds"): usual_s,
        _USUAL: ratio(counts, limits.known),
    }
    keys, note = [_DEFAULT.key, _USUAL.key], "Where most jobs take the default, a lower one tightens most requests."
    if known_in(chosen.jobs.took_default) < len(chosen.jobs):
        keys = keys if known_in(defaults) else [_USUAL.key]
        note = "A log seldom says which jobs took the default. A limit that most of a queue's jobs have is likely it."
    table, chart = tabulate(values, groups.ranked()), Bars(keys) if limits.known.any() else None
    figure = Figure("requests-defaults", "Jobs that just take the default", *table, chart, note)
    return figure, float(ratio(counts.sum(), limits.known.sum()))
