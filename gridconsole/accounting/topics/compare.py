"""Two periods side by side."""

from collections.abc import Callable

import numpy as np

from gridconsole.accounting.arithmetic import PERCENTILES, ratio, total
from gridconsole.accounting.charts import Bars, Lines
from gridconsole.accounting.figures import Figure, rows_of
from gridconsole.accounting.pairing import Pair, pair_for
from gridconsole.accounting.periods import in_words
from gridconsole.accounting.sections import Section, headline, named, said, tabulate
from gridconsole.accounting.selection import Selection
from gridconsole.accounting.topics.jobs import LOOKS, completed_share
from gridconsole.accounting.topics.time_requests import default_share
from gridconsole.accounting.topics.waits import PERCENTILE, SHARES
from gridconsole.client.accounting import MEASURES, Column, Unit
from gridconsole.formats.text import counted
from gridconsole.reports.tally import DAY

Sides = dict[str, Selection]  # By their titles.
_KEYS = ("first", "second")
_FEW_JOBS = 100


def _days(side: Selection) -> float:
    """Those that the history reaches."""
    since, until = np.clip(side.extent or (0, 0), *side.scope.reach)
    return float(until - since) / DAY or np.nan


_ROWS: dict[str, tuple[Unit, Callable[[Selection], float]]] = {
    "Length": ("seconds", lambda side: _days(side) * DAY),
    "Jobs": ("count", lambda side: len(side.jobs)),
    "Jobs a day": ("number", lambda side: len(side.jobs) / _days(side)),
    "Completed": ("share", completed_share),
    "Median wait": ("seconds", lambda side: side.wait_s.at(50)),
    "Mean wait": ("seconds", lambda side: side.wait_s.mean),
    "90th percentile of wait": ("seconds", lambda side: side.wait_s.at(90)),
    "Longest wait": ("seconds", lambda side: side.wait_s.at(100)),
    "Median run time": ("seconds", lambda side: side.run_s.at(50)),
    "Median cores": ("number", lambda side: side.cpus.at(50)),
    "Median share of request used": ("share", lambda side: side.run_over_requested.at(50)),
    "Took the default time": ("share", default_share),
    "Core-hours a day": ("number", lambda side: total(side.runs.core_hours) / _days(side)),
    "GPU-hours a day": ("number", lambda side: total(side.runs.gpu_hours) / _days(side)),
    "Service units a day": ("number", lambda side: total(side.runs.units) / _days(side)),
    "Utilisation": ("share", lambda side: side.core_use.overall),
}
_HEADLINES = {
    "median_wait": "Median wait",
    "p90_wait": "90th percentile of wait",
    "jobs_a_day": "Jobs a day",
    "core_hours_a_day": "Core-hours a day",
    "utilisation": "Utilisation",
}


def section(chosen: Selection) -> Section:
    pair = pair_for(chosen)
    sides = {title: Selection(chosen.scope, period) for title, period in pair.periods.items()}
    values = {title: [measure(side) for side in sides.values()] for title, (_, measure) in _ROWS.items()}
    changes = {title: 0.0 if first == second else ratio(second, first) - 1 for title, (first, second) in values.items()}
    headlines = [
        headline(
            key, title, changes[title], "change", " → ".join(said(each, _ROWS[title][0]) for each in values[title])
        )
        for key, title in _HEADLINES.items()
    ]
    columns = [named("measure"), *_columns(sides, "mixed"), Column("change", "Change", "change")]
    rows = rows_of(values, *np.array(list(values.values()), float).T, np.array(list(changes.values())))
    note = "The work differs between any two periods, so a change here need not be the policy's doing."
    units = [unit for unit, _ in _ROWS.values()]
    table = Figure("compare-summary", "Side by side", columns, rows, note=note, row_units=units, most_shown=len(rows))
    figures = [table, _by_queue(sides), *(_deciles(sides, key) for key in ("wait_s", "run_s")), _outcomes(sides)]
    return Section(_summary(pair, sides), headlines, figures)


def _summary(pair: Pair, sides: Sides) -> str:
    sentences = [pair.reason]
    for title, side in sides.items():
        when = in_words(side.extent, side.scope.zone) if side.extent else "no time"
        sentences.append(f"{title}: {when}, with {counted(len(side.jobs), 'job')}.")
    if min(len(side.jobs) for side in sides.values()) < _FEW_JOBS:
        sentences.append("That is too few to tell much.")
    return " ".join(sentences)


def _columns(sides: Sides, unit: Unit, suffix: str = "", words: str = "") -> list[Column]:
    return [Column(key + suffix, title + words, unit) for key, title in zip(_KEYS, sides, strict=True)]


def _deciles(sides: Sides, key: str) -> Figure:
    column = MEASURES[key]
    deciles = (getattr(side, key).at_each(PERCENTILES) for side in sides.values())
    table = tabulate({PERCENTILE: SHARES, **dict(zip(_columns(sides, column.unit), deciles, strict=True))})
    note = "Where a line is lower, jobs waited less." if key == "wait_s" else "Lines that lie apart mean other work."
    return Figure(f"compare-{key.removesuffix('_s')}", f"{column.title}: deciles", *table, Lines(_KEYS, log=True), note)


def _by_queue(sides: Sides) -> Figure:
    found = []
    for side in sides.values():
        groups = side.jobs_by("queue")
        spread = groups.spread(side.wait_s.values)
        cells = rows_of(spread.at(50), spread.at(90), groups.sizes)
        found.append({groups.names[place]: cells[place] for place in groups.ranked()})
    rows = [
        (
            queue,
            *(
                cell
                for both in zip(*(each.get(queue, (None, None, 0)) for each in found), strict=True)
                for cell in both
            ),
        )
        for queue in found[0] | found[1]
    ]
    columns = [
        named("queue"),
        *_columns(sides, "seconds"),
        *_columns(sides, "seconds", "_p90", ", 90%"),
        *_columns(sides, "count", "_jobs", ", jobs"),
    ]
    note = "The overall median can hide that one queue gained at another's cost."
    return Figure("compare-by-queue", "Median wait by queue", columns, rows, Bars(_KEYS), note)


def _outcomes(sides: Sides) -> Figure:
    outcomes = [each for each in LOOKS if any(each in side.outcomes for side in sides.values())]
    shares = (ratio([side.outcomes.get(each, 0) for each in outcomes], len(side.jobs)) for side in sides.values())
    rows = rows_of([LOOKS[each][0] for each in outcomes], *shares)
    columns, note = [named("outcome"), *_columns(sides, "share")], "As shares of each period's jobs."
    return Figure("compare-outcomes", "Outcomes", columns, rows, Bars(_KEYS), note, is_wide=True)
