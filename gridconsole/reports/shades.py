"""What the colours of the map mean."""

import bisect
import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from gridconsole.client.dashboards import Colouring
from gridconsole.pools.models import Node
from gridconsole.reports.census import Counted


class Shade(NamedTuple):
    look: str  # Its class in map.css.
    words: str


class Scale(NamedTuple):
    title: str
    unit: str = ""
    bounds: tuple[float, ...] = ()  # Between its shades.
    unknown: str = "no reading"

    @property
    def shades(self) -> list[Shade]:
        first, last, unit = self.bounds[0], self.bounds[-1], self.unit
        between = (f"{low:,g} to {high:,g}{unit}" for low, high in pairwise(self.bounds))
        words = f"under {first:,g}{unit}", *between, f"{last:,g}{unit} or more"
        return [Shade(f"level-{number}", text) for number, text in enumerate(words)]


_BUSY, _IDLE, _RESERVED = Shade("busy", "running tasks"), Shade("idle", "idle"), Shade("kept", "idle, with a reserve")
_SHORT = Shade("short", "working, with a GPU out")
_HELD_BACK = Shade("held-back", "drained, reclaimed, moving or benchmarking")
_FAULTY = Shade("faulty", "unhealthy or quarantined")
_OFFLINE, _STOPPED = Shade("off", "offline"), Shade("asleep", "stopped")
_MONITORING = Shade("watched", "only monitored")
_OF_STATE = {
    Node.State.OFFLINE.value: _OFFLINE,
    Node.State.STARTING.value: _STOPPED,
    Node.State.STOPPED.value: _STOPPED,
    Node.State.STOPPING.value: _STOPPED,
    Node.State.MONITORING.value: _MONITORING,
    Node.State.UNHEALTHY.value: _FAULTY,
    Node.State.QUARANTINED.value: _FAULTY,
}
_PERCENTS = (5, 25, 50, 75, 95)
SCALES: dict[Colouring, Scale] = {
    "state": Scale("State"),
    "allocation": Scale("Allocation", "%", _PERCENTS, "takes no jobs"),
    "reserved": Scale("Reserved", "%", _PERCENTS, "takes no jobs"),
    "load": Scale("CPU load", "%", _PERCENTS),
    "gpu": Scale("GPU use", "%", _PERCENTS, "no GPU reading"),
    "temperature": Scale("Temperature", " °C", (45, 55, 65, 75, 85), "no GPU reading"),
    "power": Scale("Power", " W"),
}


class Legend:
    def __init__(self, colouring: Colouring, values: Iterable[float | None]) -> None:
        self._scale = scale = SCALES[colouring]
        if colouring == "state":
            self.shades = [_BUSY, _IDLE, _RESERVED, _SHORT, _HELD_BACK, _FAULTY, _OFFLINE, _STOPPED, _MONITORING]
            return
        if not scale.bounds:
            step = _round_step(max(filter(None, values), default=1) / 6)
            self._scale = scale._replace(bounds=tuple(step * number for number in range(1, 6)))
        self._unknown = Shade("unknown", scale.unknown)
        self.shades = [*self._scale.shades, self._unknown, _OFFLINE, _STOPPED]

    def shade_of(self, node: Counted, value: float | None) -> Shade:
        if not self._scale.bounds or not node.online:
            return _of_state(node)
        return self._unknown if value is None else self.shades[bisect.bisect_right(self._scale.bounds, value)]


def _of_state(node: Counted) -> Shade:
    if node.state != Node.State.ONLINE:
        return _OF_STATE.get(node.state, _HELD_BACK)
    if node.gpu_split.down:
        return _SHORT
    return _BUSY if node.held.cpus else _RESERVED if node.cpu_split.reserved or node.gpu_split.reserved else _IDLE


def _round_step(least: float) -> float:
    """Round enough that the legend does not change with every reading."""
    decade = 10 ** math.floor(math.log10(max(least, 1)))
    return next(float(each * decade) for each in (1, 2, 2.5, 5, 10) if each * decade >= least)
