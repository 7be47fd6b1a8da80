"""ClassAd expressions as submit files write them. Raises `ValueError`."""

import math
import re
import time

from gridconsole import classad
from gridconsole.formats.jobfiles.htcondor import late

_STRING_OR_CLUSTER = re.compile(rf'"(?:\\"|[^"])*"|{late.CLUSTER}')
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_WORDS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def parsed(text: str) -> classad.Expression:
    if late.CLUSTER in text:
        text = _STRING_OR_CLUSTER.sub(_reading_cluster_id, text)
    return classad.parse(late.known_now(text), old_syntax=True)


def _reading_cluster_id(found: re.Match[str]) -> str:
    if found[0] == late.CLUSTER:
        return "MY.ClusterId"
    joined = found[0].replace(late.CLUSTER, '", MY.ClusterId, "')
    return joined if joined == found[0] else f"strcat({joined})"


def evaluated(text: str, my: classad.Ad = classad.EMPTY) -> classad.Value:
    return int(text) if _INTEGER.fullmatch(text) else parsed(text).evaluate(my, now=time.time())


def number(text: str, my: classad.Ad = classad.EMPTY) -> float:
    try:
        value = evaluated(text, my)
    except classad.ExpressionError:
        value = classad.ERROR
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{late.shown(text)} is not a number, nor an expression that gives one before the job runs")
    return value


def integer(text: str) -> int:
    return int(number(text))


def boolean(text: str) -> bool:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        value = evaluated(text)
    except classad.ExpressionError:
        value = classad.ERROR
    if not isinstance(value, int | float):
        raise ValueError(f"{late.shown(text)} is neither true nor false")
    return bool(value)
