"""The operators that need both their operands."""

import math
import operator
from collections.abc import Callable
from typing import Any

from gridconsole.classad.values import ERROR, NUMBERS, UNDEFINED, Special, as_condition, folded, wrapped

Binary = Callable[[Any, Any], Any]

_SCALARS = NUMBERS | {str, Special}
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
        return _mismatch(left, right)

    return compare


def _compare_mixed(holds: Binary, left: float, right: float) -> bool:
    # Python would compare a large integer with a real exactly, where C rounds it first.
    return holds(float(left), float(right))


def identical(left: Any, right: Any) -> Any:
    if type(left) is not type(right):
        return False
    return left == right if type(left) in _SCALARS else ERROR


def _not_identical(left: Any, right: Any) -> Any:
    same = identical(left, right)
    return same if same is ERROR else not same


def _arithmetic(on_integers: Binary, on_reals: Binary) -> Binary:
    def calculate(left: Any, right: Any) -> Any:
        left_type, right_type = type(left), type(right)
        if left_type not in NUMBERS or right_type not in NUMBERS:
            return _mismatch(left, right)
        if left_type is float or right_type is float:
            return on_reals(left, right)
        result = on_integers(left, right)
        return result if result is ERROR else wrapped(result)

    return calculate


def _quotient(left: int, right: int) -> Any:
    if not right:
        return ERROR
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> Any:
    return left - right * _quotient(left, right) if right else ERROR


def _real_quotient(left: float, right: float) -> Any:
    if not right:
        return ERROR
    result = left / right
    return ERROR if result == math.inf else result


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
    "/": _arithmetic(_quotient, _real_quotient),
    "%": _arithmetic(_remainder, lambda left, right: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, places: bits << (places & 63)),
    ">>": _bitwise(lambda bits, places: bits >> (places & 63)),
    ">>>": _bitwise(lambda bits, places: bits % 2**64 >> (places & 63)),
}


def _negative(value: Any) -> Any:
    if type(value) is int:
        return wrapped(-value)
    return -value if type(value) is float else _mismatch(value, value)


def _not(value: Any) -> Any:
    condition = as_condition(value)
    return not condition if type(condition) is bool else condition


UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _negative,
    "+": lambda value: value if type(value) in (int, float) else _mismatch(value, value),
    "!": _not,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
