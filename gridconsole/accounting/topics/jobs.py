"""Jobs by outcome, by queue and over time."""

import numpy as np

from gridconsole.accounting.arithmetic import Groups, ratio
from gridconsole.accounting.charts import Bars
from gridconsole.accounting.figures import Figure
from gridconsole.accounting.sections import JOBS, Section, headline, named, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.client.accounting import Column
from gridconsole.formats.accounting.records import Outcome
from gridconsole.formats.text import counted
from gridconsole.ledger.table import Numbers

LOOKS = {
    Outcome.COMPLETED: ("Completed", "--good"),
    Outcome.FAILED: ("Failed", "--bad"),
    Outcome.CANCELLED: ("Cancelled", "--quiet"),
    Outcome.TIMEOUT: ("Out of time", "--name-3"),
    Outcome.OUT_OF_MEMORY: ("Out of memory", "--name-4"),
    Outcome.NODE_FAIL: ("Node failed", "--name-2"),
    Outcome.PREEMPTED: ("Preempted", "--name-1"),
    Outcome.REQUEUED: ("Requeued", "--name-5"),
    Outcome.RUNNING: ("Running", "--running"),
    Outcome.PENDING: ("Pending", "--level-2"),
    Outcome.UNKNOWN: ("Unknown", "--edge"),
}


def section(chosen: Selection) -> Section:
    jobs, count = chosen.jobs, len(chosen.jobs)
    completed, never_ran = completed_share(chosen), count - int(np.count_nonzero(jobs.ran))
    users, projects = (_different(chosen, grouping) for grouping in ("user", "project"))
    again = int(np.count_nonzero(jobs.attempts > 1))
    headlines = [
        headline("jobs", "Jobs", count, "count", "each task of an array is one"),
        headline("completed", "Completed", completed, "share", "of those whose outcome is known"),
        headline("never_ran", "Never ran", never_ran, "count", f"{again:,} ran more than once"),
        headline("users", "Users", users or np.nan, "count", f"in {counted(projects, 'project')}" if projects else ""),
        headline("median_wait_s", "Median wait", chosen.wait_s.at(50), "seconds", "from submission to start"),
    ]
    summary = f"{counted(count, 'job')} {'was' if count == 1 else 'were'} submitted"
    summary += "." if np.isnan(completed) else f", and {said(completed, 'share')} completed."
    return Section(summary, headlines, [_over_time(chosen), _by_outcome(chosen), _by_queue(chosen)])


def completed_share(chosen: Selection) -> float:
    known = len(chosen.jobs) - chosen.outcomes.get(Outcome.UNKNOWN, 0)
    return float(ratio(chosen.outcomes.get(Outcome.COMPLETED, 0), known))


def _different(chosen: Selection, grouping: str) -> int:
    groups = chosen.jobs_by(grouping)
    return int(np.count_nonzero(groups.sizes[groups.names != chosen.scope.unnamed]))


def _outcomes_in(chosen: Selection, groups: Groups) -> dict[Column, Numbers]:
    pairs = np.bincount(groups.codes * len(Outcome) + chosen.jobs.outcome, minlength=len(groups.names) * len(Outcome))
    counts = pairs.reshape(-1, len(Outcome))
    return {Column(each.word, LOOKS[each][0], "count"): counts[:, each] for each in chosen.outcomes}


def _stacked(chosen: Selection, *, upright: bool) -> Bars | None:
    keys, colours = [each.word for each in chosen.outcomes], [LOOKS[each][1] for each in chosen.outcomes]
    return Bars(keys, stacked=True, upright=upright, colours=colours) if keys else None


def _over_time(chosen: Selection) -> Figure:
    steps, filed = chosen.steps, chosen.jobs.filed
    # Jobs that have no time are put before the first step, and left out. The history's last instant is in the last.
    groups = Groups(np.searchsorted(steps.edges[:-1], filed, "right"), ["", *steps.names])
    values = {Column("from", "From", "time"): groups.names, JOBS: groups.sizes, **_outcomes_in(chosen, groups)}
    note = f"Jobs submitted in each {steps.step}, by how they ended."
    if groups.sizes[0]:
        note += f" The log gives no time for {counted(groups.sizes[0], 'job')}."
    table, chart = tabulate(values, np.arange(1, len(groups.names))), _stacked(chosen, upright=True)
    return Figure("jobs-over-time", "Jobs over time", *table, chart, note, is_wide=True)


def _by_outcome(chosen: Selection) -> Figure:
    groups = Groups(chosen.jobs.outcome, [LOOKS[each][0] for each in Outcome])
    values = {named("outcome"): groups.names, JOBS: groups.sizes}
    values[Column("share", "Share", "share")] = ratio(groups.sizes, len(chosen.jobs))
    places = groups.ranked()
    chart = Bars(["jobs"], row_colours=[LOOKS[Outcome(each)][1] for each in places])
    note = "A job that ran more than once counts once, with the outcome of its last attempt."
    return Figure("jobs-by-outcome", "Jobs by outcome", *tabulate(values, places), chart, note)


def _by_queue(chosen: Selection) -> Figure:
    groups = chosen.jobs_by("queue")
    places, shares = groups.ranked(), ratio(groups.sizes, len(chosen.jobs))
    values = {named("queue"): groups.names, JOBS: groups.sizes, Column("share", "Share", "share"): shares}
    note = "No job names a queue."
    if _different(chosen, "queue"):
        note = f"The busiest queue, {groups.names[places[0]]}, took {said(shares[places[0]], 'share')} of the jobs."
    table = tabulate(values | _outcomes_in(chosen, groups), places)
    return Figure("jobs-by-queue", "Jobs by queue", *table, _stacked(chosen, upright=False), note)
