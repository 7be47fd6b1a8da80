"""Tests of a value's type, and conversions between types."""

from datetime import datetime, timedelta
from typing import Any

from gridconsole.classad.functions.arguments import Function, as_integer, as_real, as_text, require_ordinary
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import ERROR, UNDEFINED, folded


def _is(kind: type) -> Function:
    return lambda scope, value: type(value) is kind


def _bool(scope: Scope, value: Any) -> Any:
    require_ordinary(value)
    if type(value) is str:
        return {"true": True, "false": False}.get(folded(value), UNDEFINED)
    return as_real(value) != 0


FUNCTIONS: dict[str, Function] = {
    "isUndefined": lambda scope, value: value is UNDEFINED,
    "isError": lambda scope, value: value is ERROR,
    "isBoolean": _is(bool),
    "isInteger": _is(int),
    "isReal": _is(float),
    "isString": _is(str),
    "isList": _is(tuple),
    "isClassAd": lambda scope, value: isinstance(value, Scope),
    "isAbsTime": _is(datetime),
    "isRelTime": _is(timedelta),
    "bool": _bool,
    "int": lambda scope, value: value if value is UNDEFINED else as_integer(value),
    "real": lambda scope, value: value if value is UNDEFINED else as_real(value),
    "string": as_text,
    "debug": lambda scope, value: value,
}
