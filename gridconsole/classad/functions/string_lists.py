"""Lists that are written as one string, like "avx2, ssd"."""

import re
from collections.abc import Callable
from typing import Any

from gridconsole.classad.functions import lists
from gridconsole.classad.functions.arguments import Function, as_real, require, require_ordinary
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import UNDEFINED, folded, wrapped

DELIMITERS = ", "
_SPACES = " \t\n\r\f\v"
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


def items_of(scope: Scope, text: Any, delimiters: Any) -> list[str]:
    require(str, text, delimiters)
    scope.evaluation.spend_on_text((len(text) + 8) * len(delimiters))
    for delimiter in delimiters:
        text = text.replace(delimiter, "\0")
    scope.evaluation.spend(text.count("\0") // 2)
    return [item for piece in text.split("\0") if (item := piece.strip(_SPACES))]


def _or_default(value: Any, default: str = "") -> Any:
    return default if value is UNDEFINED else value


def _membership(normalise: Callable[[str], str]) -> Function:
    def is_member(scope: Scope, wanted: Any, text: Any, delimiters: Any = DELIMITERS) -> Any:
        items = items_of(scope, _or_default(text), _or_default(delimiters, DELIMITERS))
        if wanted is UNDEFINED:
            return UNDEFINED if text is UNDEFINED else False
        require(str, wanted)
        return normalise(wanted) in map(normalise, items)

    return is_member


def _subset(normalise: Callable[[str], str]) -> Function:
    def is_subset(scope: Scope, part: Any, whole: Any, delimiters: Any = DELIMITERS) -> Any:
        delimiters = _or_default(delimiters, DELIMITERS)
        needed, present = (items_of(scope, _or_default(text), delimiters) for text in (part, whole))
        if part is UNDEFINED and whole is UNDEFINED:
            return UNDEFINED
        return set(map(normalise, needed)) <= set(map(normalise, present))

    return is_subset


def _intersect(scope: Scope, left: Any, right: Any, delimiters: Any = DELIMITERS) -> bool:
    require_ordinary(left, right, delimiters)
    return not set(items_of(scope, left, delimiters)).isdisjoint(items_of(scope, right, delimiters))


def _summary(summarise: Callable[[list[Any]], Any], if_empty: Any) -> Function:
    def summary(scope: Scope, text: Any, delimiters: Any = DELIMITERS) -> Any:
        items = items_of(scope, text, delimiters)
        scope.evaluation.spend(4 * len(items))
        numbers = [wrapped(int(item)) if _INTEGER.fullmatch(item) else as_real(item) for item in items]
        return summarise(numbers) if numbers else if_empty

    return summary


FUNCTIONS: dict[str, Function] = {
    "stringListSize": lambda scope, text, delimiters=DELIMITERS: len(items_of(scope, text, delimiters)),
    "stringListMember": _membership(str),
    "stringListIMember": _membership(folded),
    "stringListSubsetMatch": _subset(str),
    "stringListISubsetMatch": _subset(folded),
    "stringListsIntersect": _intersect,
    "stringListSum": _summary(lists.total, if_empty=0.0),
    "stringListAvg": _summary(lists.average, if_empty=0.0),
    "stringListMin": _summary(lists.least, if_empty=UNDEFINED),
    "stringListMax": _summary(lists.greatest, if_empty=UNDEFINED),
}
