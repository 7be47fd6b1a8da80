"""The ways in which a figure's columns can be drawn. Each names them by key, and the first names the rows."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gridconsole.accounting.figures import Figure
from gridconsole.client.accounting import Cell, Unit, format_cell
from gridconsole.formats.text import one_line

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_ROUND_S = (1, 10, _MINUTE, 10 * _MINUTE, _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY, 365 * _DAY)
_STEPS_S = sorted({*_ROUND_S, 2, 5, 30, 120, 300, 1800, 2 * _HOUR, 3 * _HOUR, 12 * _HOUR, 2 * _DAY, 90 * _DAY})
_LONGEST_LABEL = 24
_COLOURS = 6
_BOX = {"lowerfence": "p10", "q1": "p25", "median": "p50", "q3": "p75", "upperfence": "p90"}


def label(text: Cell, longest: int = 200) -> str:
    """Plotly reads labels as markup."""
    line = one_line(str(text))
    return html.escape(line if len(line) <= longest else f"{line[: longest - 1]}…", quote=False)


def colour_of(place: int) -> str:
    return f"--name-{place % _COLOURS}"


def value_axis(unit: Unit, most: float, *, log: bool = False) -> dict[str, Any]:
    if not log and unit != "seconds":
        form = ",.0%" if unit in ("share", "change") else "~s" if most >= 10_000 else ",~r"
        whole = {"dtick": 1} if unit == "count" and most < 5 else {"nticks": 7}
        return {"tickformat": ",~%" if "%" in form and most < 0.1 else form, "rangemode": "tozero", **whole}
    ticks: Sequence[float]
    if not log:
        step = next((each for each in _STEPS_S if each * 6 >= most), most / 5)
        ticks = [step * count for count in range(-7, 8)]
    else:
        base = 2 if most <= 256 else 4
        ticks = _ROUND_S if unit == "seconds" else [base**power for power in range(16)]
    words = [format_cell(tick, unit) for tick in ticks]
    return {"type": "log" if log else "linear", "rangemode": "tozero", "tickvals": ticks, "ticktext": words}


def _name_axis(figure: Figure, count: int) -> tuple[list[Any], dict[str, Any]]:
    """Names are drawn at their places, so that two which are cut alike stay apart."""
    first, names = figure.columns[0], [row[0] for row in figure.rows[:count]]
    places, every = list(range(len(names))), 1
    if first.unit == "time":
        # A date axis has no zone, so it has no room for the hour that comes twice when summer time ends.
        if len(set(clocks := [str(name)[:19] for name in names])) == len(clocks):
            return clocks, {"type": "date", "showgrid": False}
        every = math.ceil(len(names) / 5)
    words = [label(format_cell(name, first.unit), _LONGEST_LABEL) for name in names[::every]]
    return places, {"tickvals": places[::every], "ticktext": words, "showgrid": False}


def _trace(figure: Figure, key: str, count: int) -> tuple[list[Any], dict[str, Any]]:
    column, values = figure.column(key), figure.values(key)[:count]
    names = (label(format_cell(row[0], figure.columns[0].unit)) for row in figure.rows)
    title = label(column.title)
    hints = [
        f"<b>{name}</b><br>{title}: {label(format_cell(value, column.unit))}"
        for name, value in zip(names, values, strict=False)
    ]
    return values, {"name": title, "hovertext": hints, "hoverinfo": "text"}


def _most(values: Sequence[Any]) -> float:
    return float(max(map(abs, filter(None, values)), default=0))


@dataclass(frozen=True)
class Bars:
    """Sideways for the first `most` rows, or upright for all of them."""

    keys: Sequence[str]
    stacked: bool = False
    upright: bool = False
    colours: Sequence[str] = ()
    ceiling: str = ""  # A column that is drawn over upright bars, as a line.
    most: int = 12
    row_colours: Sequence[str] = ()  # For one key, in place of `colours`.

    def plot(self, figure: Figure) -> dict[str, Any]:
        count = len(figure.rows) if self.upright else min(self.most, len(figure.rows))
        places, name_axis = _name_axis(figure, count)
        across, along = ("x", "y") if self.upright else ("y", "x")
        data = []
        for place, key in enumerate(self.keys):
            values, trace = _trace(figure, key, count)
            colour = self.row_colours[:count] or (self.colours[place] if self.colours else colour_of(place))
            marker = {"color": colour, "line": {"width": 0}}
            bars = {"type": "bar", "orientation": "v" if self.upright else "h", "marker": marker}
            data.append({**trace, **bars, across: places, along: values})
        heights = [[value or 0 for value in trace[along]] for trace in data]
        most = _most(list(map(sum, zip(*heights, strict=True)))) if self.stacked else max(map(_most, heights))
        if self.ceiling:
            values, trace = _trace(figure, self.ceiling, count)
            line = {"color": "--quiet", "width": 1.5, "dash": "dot", "shape": "hvh"}
            data.append({**trace, "mode": "lines", "line": line, "x": places, "y": values})
            most = max(most, _most(values))
        layout = {
            f"{across}axis": name_axis if self.upright else {**name_axis, "range": [count - 0.5, -0.5]},
            f"{along}axis": value_axis(figure.column(self.keys[0]).unit, most),
            "barmode": "stack" if self.stacked else "group",
            "bargap": 0 if count > 100 else 0.25,
            "showlegend": len(data) > 1,
        }
        thickness = 24 if self.stacked else 10 + 14 * len(self.keys)
        height = 260 if self.upright else 44 + 28 * (len(data) > 1) + max(60, thickness * count)
        return {"data": data, "layout": layout, "height": height}


@dataclass(frozen=True)
class Lines:
    keys: Sequence[str]
    log: bool = False  # Anything under 1 is then drawn at 1.
    cap: float = math.inf  # What is higher runs off the top.
    colours: Sequence[str] = ()

    def plot(self, figure: Figure) -> dict[str, Any]:
        places, name_axis = _name_axis(figure, len(figure.rows))
        data = []
        for place, key in enumerate(self.keys):
            values, trace = _trace(figure, key, len(places))
            heights = [max(1, value) if self.log and value is not None else value for value in values]
            look = {"mode": "lines+markers" if len(places) < 40 else "lines", "marker": {"size": 5}}
            line = {"color": self.colours[place] if self.colours else colour_of(place), "width": 2}
            data.append({**trace, **look, "line": line, "x": places, "y": heights})
        most = max(_most(trace["y"]) for trace in data)
        axis = value_axis(figure.column(self.keys[0]).unit, min(most, self.cap), log=self.log)
        if most > self.cap:
            axis["range"] = [0, self.cap]
        return {"data": data, "layout": {"xaxis": name_axis, "yaxis": axis, "showlegend": len(data) > 1}, "height": 240}


@dataclass(frozen=True)
class SideBySide:
    """Sideways bars for the first `most` rows, with a scale of its own for each key."""

    keys: Sequence[str]
    most: int = 12

    def plot(self, figure: Figure) -> dict[str, Any]:
        count, width = min(self.most, len(figure.rows)), 1 / len(self.keys)
        places, name_axis = _name_axis(figure, count)
        data, layout = [], {"yaxis": {**name_axis, "range": [count - 0.5, -0.5]}, "showlegend": False, "bargap": 0.25}
        for place, key in enumerate(self.keys):
            values, trace = _trace(figure, key, count)
            number = place + 1 if place else ""
            bars = {"type": "bar", "orientation": "h", "marker": {"color": colour_of(place), "line": {"width": 0}}}
            data.append({**trace, **bars, "x": values, "y": places, "xaxis": f"x{number}"})
            layout[f"xaxis{number}"] = value_axis(figure.column(key).unit, _most(values)) | {
                "domain": [place * width, (place + 1) * width - (0.06 if place + 1 < len(self.keys) else 0)],
                "title": {"text": trace["name"], "standoff": 4, "font": {"size": 11.5}},
                **({"nticks": 3, "tickangle": 0} if self.keys[1:] else {}),
            }
        return {"data": data, "layout": layout, "height": 62 + max(24 * count, 72)}


@dataclass(frozen=True)
class Boxes:
    """Sideways for the first `most` rows, from the columns `p10`, `p25`, `p50`, `p75` and `p90`."""

    log: bool = False  # Anything under 1 is then drawn at 1.
    cap: float = math.inf  # What is higher runs off the side.
    most: int = 12

    def plot(self, figure: Figure) -> dict[str, Any]:
        count, unit = min(self.most, len(figure.rows)), figure.column("p50").unit
        places, name_axis = _name_axis(figure, count)
        columns = {part: figure.values(key)[:count] for part, key in _BOX.items()}
        places = [place for place in places if columns["median"][place] is not None]
        parts = {part: [max(int(self.log), values[place]) for place in places] for part, values in columns.items()}
        hints = [
            f"<b>{label(figure.rows[place][0])}</b>"
            + "".join(
                f"<br>{figure.column(key).title}: {label(format_cell(columns[part][place], unit))}"
                for part, key in _BOX.items()
            )
            for place in places
        ]
        look = {"line": {"color": colour_of(0), "width": 1.5}, "fillcolor": f"{colour_of(0)} 0.25", "width": 0.6}
        boxes = {"type": "box", "orientation": "h", "y": places, **parts, **look, "hoverinfo": "skip"}
        # A box's own hints would be bare numbers, so they are given by a dot on its median.
        dots = {"mode": "markers", "x": parts["median"], "y": places, "marker": {"color": colour_of(0), "size": 7}}
        most = _most(parts["upperfence"])
        axis = value_axis(unit, min(most, self.cap), log=self.log) | (
            {"range": [0, self.cap]} if most > self.cap else {}
        )
        layout = {"xaxis": axis, "yaxis": {**name_axis, "range": [count - 0.5, -0.5]}, "showlegend": False}
        data = [boxes, {**dots, "hovertext": hints, "hoverinfo": "text"}]
        return {"data": data, "layout": layout | {"hovermode": "y"}, "height": 50 + max(28 * count, 60)}
