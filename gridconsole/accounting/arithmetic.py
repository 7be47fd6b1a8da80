"""Sums and quantiles of columns in which NaN is unknown. A figure that rests on nothing is NaN too."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gridconsole.ledger.table import Numbers

PERCENTILES = (0, 10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90, 100)  # The deciles and the quartiles.
DECILES = tuple(range(0, 101, 10))


def known_in(values: Numbers) -> int:
    return len(values) - int(np.count_nonzero(np.isnan(values)))


def or_zero(values: Numbers) -> Numbers:
    return np.where(np.isnan(values), 0.0, values)


def total(values: Numbers) -> float:
    """Of those that are known. That of no values at all is zero."""
    is_known = ~np.isnan(values)
    return float(values.sum(where=is_known, dtype=float)) if is_known.any() or not len(values) else np.nan


def ratio(part: Any, whole: Any) -> Any:
    """Unknown where the whole is not above zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.greater(whole, 0), np.divide(part, whole, dtype=float), np.nan)


class Spread:
    """A column's quantiles, with linear interpolation, for each of some groups of its rows."""

    def __init__(self, ordered: Numbers, firsts: Numbers, known: Numbers) -> None:
        self._ordered, self._firsts, self.known = ordered, firsts, known

    def at(self, percentile: float) -> Numbers:
        if not len(self._ordered):
            return np.full(len(self.known), np.nan)
        place = np.maximum(self.known - 1, 0) * percentile / 100
        low, high = (
            self._ordered.take(self._firsts + near(place).astype(int), mode="clip").astype(float)
            for near in (np.floor, np.ceil)
        )
        return np.where(self.known > 0, low + (high - low) * (place % 1), np.nan)

    def each(self) -> Iterator[Numbers]:
        """Each group's known values, in order."""
        for first, known in zip(self._firsts.tolist(), self.known.tolist(), strict=True):
            yield self._ordered[first : first + known]


class Distribution:
    """A whole column's quantiles."""

    def __init__(self, values: Numbers) -> None:
        self.values, self.known = values, known_in(values)
        self.ordered = np.sort(values)[: self.known]
        self._spread = Spread(self.ordered, np.zeros(1, int), np.array([self.known]))

    def at(self, percentile: float) -> float:
        return float(self._spread.at(percentile)[0])

    def at_each(self, percentiles: Sequence[float]) -> Numbers:
        return np.array([self.at(each) for each in percentiles])

    @property
    def mean(self) -> float:
        return float(ratio(self.ordered.sum(dtype=float), self.known))

    def share_up_to(self, most: float) -> float:
        return float(ratio(np.searchsorted(self.ordered, most, "right"), self.known))


class Groups:
    """Rows by their names. Every answer has an item for each name, even one that no row has."""

    def __init__(self, codes: Numbers, names: Sequence[str]) -> None:
        self.codes, self.names = codes.astype(np.intp), np.array(names, object)
        self.sizes = np.bincount(self.codes, minlength=len(names))

    def count(self, mask: Numbers) -> Numbers:
        return np.bincount(self.codes, mask, len(self.names)).astype(int)

    def total(self, values: Numbers) -> Numbers:
        """Unknown for a group that has rows and knows none of them, and for every group if none knows any."""
        is_unknown = np.isnan(values)
        if not is_unknown.any():
            return np.bincount(self.codes, values, len(self.names)).astype(float)
        if is_unknown.all():
            return np.full(len(self.names), np.nan)
        sums = np.bincount(self.codes, np.where(is_unknown, 0.0, values), len(self.names))
        return np.where((self.count(is_unknown) == self.sizes) & (self.sizes > 0), np.nan, sums)

    def spread(self, values: Numbers) -> Spread:
        ordered, bounds = values[self._order], np.append(0, np.cumsum(self.sizes))
        for first, stop in pairwise(bounds.tolist()):
            ordered[first:stop].sort()  # NaN goes last.
        return Spread(ordered, bounds[:-1], self.sizes - self.count(np.isnan(values)))

    def ranked(self, by: Numbers | None = None, among: Numbers | None = None) -> Numbers:
        """The places of the groups that have rows, or are `among` some, largest first and then by name."""
        places = np.flatnonzero(self.sizes if among is None else among)
        amounts = self.sizes if by is None else np.where(np.isnan(by), -1, by)
        places = places[np.argsort(self.names[places])]
        return places[np.argsort(-amounts[places], kind="stable")]

    @cached_property
    def _order(self) -> Numbers:
        # With 16 bits or fewer, numpy sorts by radix.
        return np.argsort(self.codes.astype(np.min_scalar_type(len(self.names))), kind="stable")


def commonest(ordered: Numbers) -> tuple[float, int]:
    """The value that occurs most often, and how often."""
    if not len(ordered):
        return np.nan, 0
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(firsts, append=len(ordered))
    return float(ordered[firsts[counts.argmax()]]), int(counts.max())


def peak(starts: Numbers, ends: Numbers, levels: Numbers) -> float:
    """The most that spans of time held at once. One that starts as another ends does not overlap it."""
    held = np.flatnonzero((levels > 0) & (ends > starts))
    if not len(held):
        return np.nan
    order = np.argsort(np.concatenate([ends[held], starts[held]]), kind="stable")
    return float(np.cumsum(np.concatenate([-levels[held], levels[held]])[order], dtype=float).max())


class Overlaps:
    """How spans of time lie across consecutive steps. The cost does not grow with the steps that a span crosses."""

    def __init__(self, starts: Numbers, ends: Numbers, edges: Numbers) -> None:
        self._lengths = np.diff(edges)
        self._sides = [self._place(times, edges) for times in (starts, ends)]

    @staticmethod
    def _place(times: Numbers, edges: Numbers) -> tuple[Numbers, Numbers]:
        """The first edge at or after each, and how far off that is."""
        within = np.clip(times, edges[0], edges[-1])
        places = np.searchsorted(edges, within)
        return places, edges[places] - within

    def integral(self, levels: Numbers) -> Numbers:
        """For each step, the sum of each span's level times its seconds in that step."""
        size, sums = len(self._lengths) + 1, []
        for places, rest in self._sides:
            throughout = np.cumsum(np.bincount(places, levels, size))[:-1] * self._lengths
            sums.append(throughout + np.bincount(places, levels * rest, size)[1:])
        return np.maximum(sums[0] - sums[1], 0.0)
