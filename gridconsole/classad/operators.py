"""The operators that need both their operands."""

import math
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from gridconsole.classad.values import ERROR, MAX_INTEGER, NUMBERS, UNDEFINED, Special, as_condition, folded, wrapped

Binary = Callable[[Any, Any], Any]

_TIMES = frozenset({datetime, timedelta})
SCALARS = NUMBERS | _TIMES | {str, Special}
_TIME_OPERANDS: dict[Binary, set[tuple[type, type]]] = {
    operator.add: {(datetime, timedelta), (timedelta, datetime), (timedelta, timedelta)},
    operator.sub: {(datetime, timedelta), (datetime, datetime), (timedelta, timedelta)},
    operator.mul: {(timedelta, int), (timedelta, float), (int, timedelta), (float, timedelta)},
    operator.truediv: {(timedelta, int), (timedelta, float)},
}
ORDERINGS: dict[str, Binary] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _mismatch(left: Any, right: Any) -> Special:
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(holds: Binary) -> Binary:
    def compare(left: Any, right: Any) -> Any:
        left_type, right_type = type(left), type(right)
        if left_type in NUMBERS and right_type in NUMBERS:
            return holds(left, right) if left_type is right_type else _compare_mixed(holds, left, right)
        if left_type is str and right_type is str:
            return holds(folded(left), folded(right))
        return holds(left, right) if left_type is right_type and left_type in _TIMES else _mismatch(left, right)

    return compare


def _compare_mixed(holds: Binary, left: float, right: float) -> bool:
    # Python would compare a large integer with a real exactly, where C rounds it first.
    return holds(float(left), float(right))


def identical(left: Any, right: Any) -> Any:
    if type(left) is not type(right) or (type(left) is datetime and left.utcoffset() != right.utcoffset()):
        return False
    return left == right if type(left) in SCALARS else ERROR


def _not_identical(left: Any, right: Any) -> Any:
    same = identical(left, right)
    return same if same is ERROR else not same


def _arithmetic(on_integers: Binary, on_others: Binary) -> Binary:
    time_operands = _TIME_OPERANDS[on_others]

    def calculate(left: Any, right: Any) -> Any:
        left_type, right_type = type(left), type(right)
        try:
            if left_type not in NUMBERS or right_type not in NUMBERS:
                return on_others(left, right) if (left_type, right_type) in time_operands else _mismatch(left, right)
            if left_type is float or right_type is float:
                result = on_others(left, right)
                return ERROR if math.isinf(result) else result
            return wrapped(on_integers(left, right))
        except ZeroDivisionError:
            return math.nan if float in (left_type, right_type) and (left == 0 or left != left) else ERROR
        except (OverflowError, ValueError):
            return ERROR

    return calculate


def _quotient(left: int, right: int) -> int:
    """Rounded toward zero, as in C."""
    size = abs(left) // abs(right)
    return min(size, MAX_INTEGER) if (left < 0) == (right < 0) else -size


def _remainder(left: Any, right: Any) -> Any:
    if type(left) not in (int, bool) or type(right) not in (int, bool):
        return _mismatch(left, right)
    return abs(left) % abs(right) * (-1 if left < 0 else 1) if right else ERROR


def _bitwise(combine: Binary) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        return wrapped(combine(left, right)) if type(left) is int and type(right) is int else _mismatch(left, right)

    return calculate


BINARY: dict[str, Binary] = {
    **{symbol: _comparison(holds) for symbol, holds in ORDERINGS.items()},
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add),
    "-": _arithmetic(operator.sub, operator.sub),
    "*": _arithmetic(operator.mul, operator.mul),
    "/": _arithmetic(_quotient, operator.truediv),
    "%": _remainder,
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, places: bits << (places & 63)),
    ">>": _bitwise(lambda bits, places: -1 if bits < 0 and places > 63 else bits >> (places & 63)),
    ">>>": _bitwise(lambda bits, places: bits % 2**64 >> (places & 63)),
}


def _negative(value: Any) -> Any:
    if type(value) is int:
        return wrapped(-value)
    return -value if type(value) in (float, timedelta) else _mismatch(value, value)


def _not(value: Any) -> Any:
    condition = as_condition(value)
    return not condition if type(condition) is bool else condition


UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _negative,
    "+": lambda value: value if type(value) in (int, float, datetime, timedelta) else _mismatch(value, value),
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
