"""Where boxes and arrows go: a column for each stage, with each box as near as it can be to those it is joined to."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from gridconsole.workflows.drawing.folding import Arrow

BOX_WIDTH = 180
_COLUMN_GAP = 84
_ROW_GAP = 14
_MARGIN = 16
_SWEEPS = 4
_MOST_LANES = 5000  # Past that, the longest arrows pass behind boxes.


class Route(NamedTuple):
    path: str  # In SVG's notation.
    label_x: int
    label_y: int


class Layout(NamedTuple):
    width: int
    height: int
    corners: list[tuple[int, int]]  # The top left of each box.
    routes: list[Route]


@dataclass(eq=False)
class _Place:
    """For a box, or a lane: room for arrows that only pass through its column."""

    column: int
    height: int = 0
    middle: float = 0
    before: list["_Place"] = field(default_factory=list)
    after: list["_Place"] = field(default_factory=list)

    @property
    def left(self) -> int:
        return _MARGIN + self.column * (BOX_WIDTH + _COLUMN_GAP)


def lay_out(columns: Sequence[int], heights: Sequence[int], arrows: Sequence[Arrow]) -> Layout:
    """`columns` and `heights` are the boxes'. Every arrow leads to a later column."""
    boxes = [_Place(*each) for each in zip(columns, heights, strict=True)]
    ways = _ways(boxes, arrows)
    for first, second in dict.fromkeys(pair for way in ways for pair in pairwise(way)):
        first.after.append(second)
        second.before.append(first)
    places = list(dict.fromkeys([*boxes, *(place for way in ways for place in way)]))
    _arrange(places)
    top = min(each.middle - each.height / 2 for each in places)
    for each in places:
        each.middle += _MARGIN - top
    width = max(each.left for each in places) + BOX_WIDTH + _MARGIN
    height = round(max(each.middle + each.height / 2 for each in places)) + _MARGIN
    corners = [(each.left, round(each.middle - each.height / 2)) for each in boxes]
    return Layout(width, height, corners, list(map(_route, ways)))


def _ways(boxes: list[_Place], arrows: Sequence[Arrow]) -> list[list[_Place]]:
    """The places that each arrow visits. Long arrows with an end in common share their lanes."""

    def crossed(arrow: Arrow) -> range:
        return range(boxes[arrow.source].column + 1, boxes[arrow.target].column)

    long = sorted(filter(crossed, arrows), key=lambda arrow: len(crossed(arrow)))
    leaving, arriving = Counter(each.source for each in long), Counter(each.target for each in long)
    lanes: dict[Hashable, _Place] = {}
    between: dict[Arrow, list[_Place]] = {}
    room = _MOST_LANES
    for arrow in long:
        if (room := room - len(crossed(arrow))) < 0:
            break
        end = ("from", arrow.source) if leaving[arrow.source] >= arriving[arrow.target] else ("to", arrow.target)
        between[arrow] = [lanes.setdefault((end, arrow.label, column), _Place(column)) for column in crossed(arrow)]
    return [[boxes[each.source], *between.get(each, ()), boxes[each.target]] for each in arrows]


def _arrange(places: list[_Place]) -> None:
    columns: list[list[_Place]] = [[] for _ in range(max(each.column for each in places) + 1)]
    for each in places:
        columns[each.column].append(each)
    for column in columns:
        _settle(column, dict.fromkeys(column, 0))
    for sweep in range(2 * _SWEEPS + 1):
        is_backward = sweep % 2
        for column in reversed(columns) if is_backward else columns:
            joined = {each: (each.after if is_backward else each.before) or [each] for each in column}
            _settle(column, {each: fmean(other.middle for other in others) for each, others in joined.items()})


def _settle(column: list[_Place], wished: dict[_Place, float]) -> None:
    """Those that would overlap move as one block, centred on their wishes (isotonic regression)."""
    column.sort(key=wished.__getitem__)
    offsets = [0.0, *accumulate((upper.height + lower.height) / 2 + _ROW_GAP for upper, lower in pairwise(column))]
    blocks: list[tuple[float, int]] = []  # The sum of the wishes in each, less their offsets, and their number.
    for place, offset in zip(column, offsets, strict=True):
        total, count = wished[place] - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            above = blocks.pop()
            total, count = total + above[0], count + above[1]
        blocks.append((total, count))
    starts = (total / count for total, count in blocks for _ in range(count))
    for place, offset, start in zip(column, offsets, starts, strict=True):
        place.middle = start + offset


def _route(way: list[_Place]) -> Route:
    parts = [f"M{way[0].left + BOX_WIDTH} {way[0].middle:.0f}"]
    for first, second in pairwise(way):
        bend = second.left - _COLUMN_GAP // 2
        parts.append(f"H{second.left - _COLUMN_GAP}")
        parts.append(f"C{bend} {first.middle:.0f} {bend} {second.middle:.0f} {second.left - 8} {second.middle:.0f}")
    return Route("".join(parts) + "h6", way[-1].left - _COLUMN_GAP // 2, round((way[-2].middle + way[-1].middle) / 2))
