"""Searching and summarising lists."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, require, require_defined
from gridconsole.classad.operators import BINARY, ORDERINGS, SCALARS, identical
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import ERROR, NUMBERS, UNDEFINED, encoded, folded

_COMPARISONS = {symbol: BINARY[symbol] for symbol in ORDERINGS} | {"is": BINARY["=?="], "isnt": BINARY["=!="]}


def _size(scope: Scope, value: Any) -> int:
    require_defined(value)
    if type(value) is str:
        return len(encoded(value))
    if isinstance(value, Scope):
        return len(value.fields)
    require(tuple, value)
    return len(value)


def _member(scope: Scope, wanted: Any, items: Any) -> Any:
    require_defined(wanted, items)
    _require_search(scope, wanted, items)
    if wanted is ERROR:
        return ERROR
    if type(wanted) is str:
        return folded(wanted) in [folded(item) for item in items if type(item) is str]
    equal = BINARY["=="]
    return any(equal(item, wanted) is True for item in items)


def _identical_member(scope: Scope, wanted: Any, items: Any) -> bool:
    require_defined(items)
    _require_search(scope, wanted, items)
    return any(identical(item, wanted) is True for item in items)


def _require_search(scope: Scope, wanted: Any, items: Any) -> None:
    require(tuple, items)
    if type(wanted) not in SCALARS:
        raise Refusal
    scope.evaluation.spend(len(items))


def _comparing(quantifier: Callable[[Iterable[bool]], bool]) -> Function:
    def compare_each(scope: Scope, symbol: Any, items: Any, other: Any) -> Any:
        require_defined(symbol)
        require(str, symbol)
        if symbol not in _COMPARISONS:
            return ERROR
        require_defined(items)
        require(tuple, items)
        scope.evaluation.spend(3 * len(items))
        scope.evaluation.spend_on_text(len(items) * len(other) if type(other) is str else 0)
        return quantifier(_holds(_COMPARISONS[symbol](item, other)) for item in items)

    return compare_each


def _holds(outcome: Any) -> bool:
    if outcome is ERROR:
        raise Refusal
    return outcome is True


def total(numbers: list[Any]) -> Any:
    return reduce(BINARY["+"], numbers) if numbers else 0


def average(numbers: list[Any]) -> Any:
    return BINARY["/"](total(numbers), float(len(numbers))) if numbers else 0.0


def least(numbers: list[Any]) -> Any:
    return _extreme(min, numbers)


def greatest(numbers: list[Any]) -> Any:
    return _extreme(max, numbers)


def _extreme(choose: Callable[[list[Any]], Any], numbers: list[Any]) -> Any:
    if len(numbers) < 2:
        return numbers[0] if numbers else UNDEFINED
    return float(choose(numbers)) if float in map(type, numbers) else int(choose(numbers))


def _summary(summarise: Callable[[list[Any]], Any]) -> Function:
    def summary(scope: Scope, items: Any) -> Any:
        require_defined(items)
        require(tuple, items)
        scope.evaluation.spend(len(items))
        numbers = [item for item in items if item is not UNDEFINED]
        return summarise(numbers) if NUMBERS.issuperset(map(type, numbers)) else ERROR

    return summary


FUNCTIONS: dict[str, Function] = {
    "size": _size,
    "member": _member,
    "identicalMember": _identical_member,
    "anyCompare": _comparing(any),
    "allCompare": _comparing(all),
    "sum": _summary(total),
    "avg": _summary(average),
    "min": _summary(least),
    "max": _summary(greatest),
}
