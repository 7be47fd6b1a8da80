"""Comparing version strings, in the order of glibc's `strverscmp`: 000, 00, 01, 010, 09, 0, 1, 9, 10."""

import operator
import re
from collections.abc import Callable
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, as_text, require_defined
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import UNDEFINED, encoded

_DIGITS = re.compile(rb"[0-9]*")


def _versioncmp(scope: Scope, left: Any, right: Any) -> int:
    require_defined(left, right)
    first, second = (encoded(as_text(scope, value)) + b"\0" for value in (left, right))
    scope.evaluation.spend(8 + min(len(first), len(second)) // 4)
    at = next((index for index, (mine, other) in enumerate(zip(first, second, strict=False)) if mine != other), None)
    if at is None:
        return 0
    start = len(first[:at].rstrip(b"0123456789"))
    first_number, second_number = (_number_at(text, start) for text in (first, second))
    if first_number[:1] > b"0" and second_number[:1] > b"0" and len(first_number) != len(second_number):
        return 1 if len(first_number) > len(second_number) else -1
    shared, ends = first[start:at], (start + len(first_number) == at, start + len(second_number) == at)
    if shared and not shared.strip(b"0") and ends[0] != ends[1]:
        return 1 if ends[0] else -1
    return first[at] - second[at]


def _number_at(text: bytes, start: int) -> bytes:
    digits = _DIGITS.match(text, start)
    return digits[0] if digits else b""


def _comparing(holds: Callable[[int, int], bool]) -> Function:
    return lambda scope, left, right: holds(_versioncmp(scope, left, right), 0)


def _in_range(scope: Scope, version: Any, earliest: Any, latest: Any) -> bool:
    require_defined(earliest, latest)
    if version is UNDEFINED:
        raise Refusal
    version, earliest, latest = (as_text(scope, value) for value in (version, earliest, latest))
    return _versioncmp(scope, earliest, version) <= 0 and _versioncmp(scope, version, latest) <= 0


FUNCTIONS: dict[str, Function] = {
    "versioncmp": _versioncmp,
    "versionEQ": _comparing(operator.eq),
    "versionLT": _comparing(operator.lt),
    "versionLE": _comparing(operator.le),
    "versionGT": _comparing(operator.gt),
    "versionGE": _comparing(operator.ge),
    "version_in_range": _in_range,
}
