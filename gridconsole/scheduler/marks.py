"""Attributes that differ on every node, reduced to what expressions ask of them.

Under `LoadAvg < 1` a pool has two kinds of node, not thousands, and a heartbeat seldom changes a node's kind.
"""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from gridconsole.classad import Expression
from gridconsole.scheduler import ads

_NAMES = frozenset({"machine", "name"})
_EQUALITIES = ("==", "!=", "=?=", "=!=")


class Mark(NamedTuple):
    name: str
    value: float | str | None  # What the attribute is compared with, or None where it is used in some other way.


def marks_of(values: Iterable[object]) -> frozenset[Mark]:
    fine = (each for each in values if isinstance(each, Expression) and _fine_reads(each))
    return frozenset().union(*map(_marks_in, fine))


def unreduced(name: str) -> frozenset[Mark]:
    return frozenset([Mark(name, None)] if name in _NAMES | ads.MEASURED else ())


def _fine_reads(expression: Expression) -> frozenset[str]:
    return expression.reads & (_NAMES | ads.MEASURED)


@functools.lru_cache(maxsize=1024)
def _marks_in(expression: Expression) -> frozenset[Mark]:
    return frozenset(Mark(name, _value(name, leaf)) for leaf in ads.leaves(expression) for name in _fine_reads(leaf))


def _value(name: str, leaf: Expression) -> float | str | None:
    if (found := leaf.comparison()) is None:
        return None
    if name in _NAMES:
        return found.value.lower() if isinstance(found.value, str) and found.operator in _EQUALITIES else None
    return found.value if isinstance(found.value, int | float) else None


def renamed(old: frozenset[Mark], new: frozenset[Mark]) -> set[str]:
    """The machines that only one of the two names. None are given unless that is all in which they differ."""
    different = old ^ new
    names = {each.value for each in different if each.name == "machine" and isinstance(each.value, str)}
    return names if len(names) == len(different) and reducers(old).keys() == reducers(new).keys() else set()


def reducers(marks: frozenset[Mark]) -> dict[str, Callable[[Any], Hashable]]:
    """By attribute. Two values that reduce alike compare alike with every mark."""
    found: dict[str, Callable[[Any], Hashable]] = {}
    for name in {each.name for each in marks if Mark(each.name, None) not in marks}:
        values: list[Any] = [each.value for each in marks if each.name == name]
        found[name] = _if_named(frozenset(values)) if name in _NAMES else _place_among(sorted(values))
    return found


def _if_named(names: frozenset[str]) -> Callable[[str], Hashable]:
    return lambda name: name if name.lower() in names else None


def _place_among(thresholds: list[float]) -> Callable[[float], Hashable]:
    return lambda number: bisect_left(thresholds, number) + bisect_right(thresholds, number)
