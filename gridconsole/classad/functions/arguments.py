"""Checks and conversions of arguments. One that fails raises the function's result."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from gridconsole.classad.scope import Scope
from gridconsole.classad.unparser import time_text, unparse_value
from gridconsole.classad.values import ERROR, MAX_INTEGER, MIN_INTEGER, NUMBERS, UNDEFINED, Special

# It takes the caller's scope, and then the values of its arguments.
Function = Callable[..., Any]

_LEADING_REAL = re.compile(
    r"""\s*+(?:
        (?P<hexadecimal>[-+]?0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(?:p[-+]?\d+)?)
      | (?P<decimal>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class Refusal(Exception):
    """Ends a function call with UNDEFINED or ERROR."""

    def __init__(self, result: Special = ERROR) -> None:
        super().__init__(result)


def require(kind: type, *values: Any) -> None:
    for value in values:
        if type(value) is not kind:
            raise Refusal


def require_defined(*values: Any) -> None:
    for value in values:
        if value is UNDEFINED:
            raise Refusal(UNDEFINED)


def require_ordinary(*values: Any) -> None:
    """The usual rule: an error among the arguments gives ERROR, and otherwise an undefined one gives UNDEFINED."""
    for value in values:
        if value is ERROR:
            raise Refusal
    require_defined(*values)


def as_text(scope: Scope, value: Any) -> str:
    if type(value) is str:
        return value
    require_ordinary(value)
    scope.evaluation.spend(4)
    if isinstance(value, datetime | timedelta):
        return time_text(value)
    return unparsed(scope, value)


def unparsed(scope: Scope, value: Any) -> str:
    evaluation = scope.evaluation
    before = evaluation.steps_left
    exported = scope.export(value)
    evaluation.spend(6 * (before - evaluation.steps_left))
    text = unparse_value(exported)
    evaluation.spend(len(text) // 4)
    return text


def as_real(value: Any) -> float:
    """A string is read as far as it is a number, like C's `strtod`."""
    if type(value) in NUMBERS:
        return float(value)
    if isinstance(value, datetime):
        return value.timestamp()
    if isinstance(value, timedelta):
        return value.total_seconds()
    number = _LEADING_REAL.match(value) if type(value) is str else None
    if not number:
        raise Refusal
    try:
        return float(number["decimal"]) if number["decimal"] else float.fromhex(number["hexadecimal"])
    except OverflowError:
        return -math.inf if "-" in number["hexadecimal"][:1] else math.inf


def as_integer(value: Any, rounded: Callable[[float], int] = math.trunc) -> int:
    if type(value) is int:
        return value
    real = as_real(value)
    if not MIN_INTEGER <= real <= MAX_INTEGER:
        raise Refusal
    return rounded(real)
