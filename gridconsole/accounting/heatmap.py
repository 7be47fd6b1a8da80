"""Binned jobs on log axes of run time and cores, under the outlines of queues' limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridconsole.accounting.charts import colour_of, label, value_axis
from gridconsole.accounting.figures import Figure
from gridconsole.client.accounting import format_cell
from gridconsole.ledger.table import Numbers
from gridconsole.reports.tally import DAY, HOUR, MINUTE

# The bins' upper edges. Each is about twice the last, and at a value that limits tend to have.
CORE_EDGES = 2 ** np.arange(27)
TIME_EDGES_S = np.array(
    [
        *(unit * count for unit in (1, MINUTE) for count in (1, 2, 4, 8, 15, 30)),
        *(HOUR * count for count in (1, 2, 4, 8, 12)),
        *(DAY * count for count in (1, 2, 4, 7, 14, 30, 60, 120, 366)),
    ]
)
MOST_OUTLINES = 10
_FLOOR = 0.5  # Where the first bins begin, since a log axis has no zero.
_SHADES = [[level / 5, f"--level-{level}"] for level in range(6)]
_OUTLINE_COLOURS = (3, 4, 1, 5, 2)  # Not the shades' own blue.


class Limits(NamedTuple):
    queue: str
    jobs: int
    min_cpus: float | None
    max_cpus: float | None
    max_time_s: float | None


@dataclass(frozen=True)
class Heatmap:
    key: str
    limits: Sequence[Limits]

    def plot(self, figure: Figure) -> dict[str, Any]:
        drawn = self.limits[:MOST_OUTLINES]
        times, cores = _up_to(TIME_EDGES_S, figure.values("run_to_s")), _up_to(CORE_EDGES, figure.values("cpus_to"))
        right = 1.5 * max([times[-1], *(each.max_time_s or 0 for each in drawn)])
        top = 1.3 * max([cores[-1], *(each.max_cpus or each.min_cpus or 0 for each in drawn)])
        outlines = [_outline(each, place, 2 * right, 2 * top) for place, each in enumerate(drawn)]
        layout = {
            "xaxis": {**value_axis("seconds", right, log=True), **_axis("Run time", right)},
            "yaxis": {**value_axis("count", top, log=True), **_axis("Cores", top)},
            "showlegend": bool(drawn),
        }
        return {"data": [self._cells(figure, times, cores), *outlines], "layout": layout, "height": 440}

    def _cells(self, figure: Figure, times: list[int], cores: list[int]) -> dict[str, Any]:
        """Shaded by logarithms, or one crowded cell would make all the others look empty."""
        shades: list[list[float | None]] = [[None] * len(times) for _ in cores]
        hints = [[""] * len(times) for _ in cores]
        for (least, most, over_s, to_s, jobs, hours), value in zip(figure.rows, figure.values(self.key), strict=True):
            row, column = cores.index(most), times.index(to_s)  # type: ignore[arg-type]
            shades[row][column] = round(math.log10(1 + value), 3)
            size = " to ".join(dict.fromkeys(format_cell(each, "count") for each in (least, most)))
            length = " to ".join(format_cell(each, "seconds") for each in (over_s, to_s))
            amounts = f"Jobs: {format_cell(jobs, 'count')}<br>Core-hours: {label(format_cell(hours, 'number'))}"
            hints[row][column] = f"<b>Cores: {size}, for {length}</b><br>{amounts}"
        ticks = [10**power for power in range(13)]
        marks = {"tickvals": [math.log10(1 + tick) for tick in ticks], "ticktext": [f"{tick:,}" for tick in ticks]}
        return {
            "type": "heatmap",
            "x": [_FLOOR, *times],
            "y": [_FLOOR, *cores],
            "z": shades,
            "xgap": 1,
            "ygap": 1,
            "hovertext": hints,
            "hoverinfo": "text",
            "hoverongaps": False,
            "colorscale": _SHADES,
            "zmin": 0,
            "zmax": math.log10(1 + max(figure.values(self.key))) or 1,
            "colorbar": {"thickness": 8, "outlinewidth": 0, **marks},
        }


def _up_to(edges: Numbers, used: list[int]) -> list[int]:
    return list(edges[edges <= max(used)].tolist())


def _axis(title: str, most: float) -> dict[str, Any]:
    return {"title": {"text": title, "standoff": 8}, "range": [math.log10(_FLOOR), math.log10(most)], "showgrid": False}


def _outline(limits: Limits, place: int, right: float, top: float) -> dict[str, Any]:
    """A side that has no limit lies beyond the chart's edge."""
    left, right = _FLOOR / 2, limits.max_time_s or right
    # Just under the least, so that the cell which ends there is seen to be partly inside.
    bottom = limits.min_cpus * 0.9 if limits.min_cpus and limits.min_cpus > 1 else _FLOOR / 2
    top, colours = limits.max_cpus or top, len(_OUTLINE_COLOURS)
    dash = ("solid", "dash", "dot")[place % 3]  # Queues often share a limit, and so a line.
    return {
        "name": label(limits.queue, 24),
        "mode": "lines",
        "x": [left, right, right, left],
        "y": [bottom, bottom, top, top],
        "line": {"color": colour_of(_OUTLINE_COLOURS[place % colours]), "width": 2, "dash": dash},
        "hoverinfo": "skip",
    }
