"""A recommendation's effect, as its page shows it."""

from typing import NamedTuple

from gridconsole.accounting.charts import Bars
from gridconsole.accounting.figures import Figure
from gridconsole.client.accounting import Column, Unit
from gridconsole.tuning.findings import Effect, Finding, Pair
from gridconsole.whatif.tiles import Tile, judged

_FIFTHS = ("1st fifth", "2nd", "3rd", "4th", "Last")
_SIDES = Column("current", "Current", "seconds"), Column("changed", "With the change", "seconds")


class Shown(NamedTuple):
    finding: Finding
    effect: Effect
    tiles: list[Tile]
    periods: Figure


def shown(finding: Finding) -> Shown:
    effect = finding.effect
    assert effect
    pairs: list[tuple[str, Pair, Unit]] = [
        (f"Mean wait of {effect.aimed_at}", effect.aimed_mean_wait_s, "seconds"),
        ("Mean wait of all jobs", effect.mean_wait_s, "seconds"),
        ("Of the largest jobs", effect.large_mean_wait_s, "seconds"),
        ("Longest wait", effect.max_wait_s, "seconds"),
        ("Mean slowdown", effect.mean_bounded_slowdown, "number"),
    ]
    tiles = {title: judged(title, pair.before, pair.after, unit, pair.change) for title, pair, unit in pairs}
    rows = [(name, each.before, each.after) for name, each in zip(_FIFTHS, effect.periods, strict=True)]
    chart = Bars([each.key for each in _SIDES], upright=True, colours=("--quiet", "--name-0"))
    title, columns = f"Mean wait of {effect.aimed_at}, through the later jobs", (Column("part", "Part"), *_SIDES)
    return Shown(finding, effect, list(tiles.values()), Figure(finding.kind, title, columns, rows, chart))
