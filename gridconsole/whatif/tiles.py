"""The figures at the top of a replay's page."""

from typing import Literal, NamedTuple

from gridconsole.client.accounting import Unit, format_cell
from gridconsole.whatif.measures import change
from gridconsole.whatif.result import ReplayResultOut
from gridconsole.whatif.verdict import trend

_WAITS: dict[str, tuple[str, Unit]] = {
    "mean_wait_s": ("Mean wait", "seconds"),
    "p90_wait_s": ("90th percentile", "seconds"),
    "max_wait_s": ("Longest wait", "seconds"),
    "mean_bounded_slowdown": ("Mean slowdown", "number"),
}


class Tile(NamedTuple):
    title: str
    draft: str
    current: str
    change: str = ""
    judged: Literal["better", "worse", ""] = ""


def judged(title: str, before: float | None, after: float | None, unit: Unit, change_in_words: str) -> Tile:
    """For a figure that is better when it is lower."""
    moved, amounts = trend(before, after), (format_cell(after, unit), format_cell(before, unit))
    return Tile(title, *amounts, change_in_words, "better" if moved < 0 else "worse" if moved else "")


def of_result(result: ReplayResultOut) -> list[Tile]:
    tiles = []
    for key, (title, unit) in _WAITS.items():
        before, after = getattr(result.compared.current, key), getattr(result.compared.draft, key)
        by = change(before, after)
        tiles.append(judged(title, before, after, unit, format_cell(by, "change") if by else ""))
    for title, key in (("Cores busy", "utilisation"), ("GPUs busy", "gpu_utilisation")):
        if any(shares := [getattr(run, key) for run in (result.draft, result.current)]):
            tiles.append(Tile(title, format_cell(shares[0], "share"), format_cell(shares[1], "share")))
    return [*tiles, Tile("Jobs refused", f"{result.draft.refused:,}", f"{result.current.refused:,}")]
