"""Values as expression text and as JSON."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from gridconsole.classad.lexer import NAME, RESERVED
from gridconsole.classad.values import Special, Value

_CONTROLS = {code: f"\\{code:03o}" for code in (*range(1, 32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip("\a\b\f\n\r\t\v\\", "abfnrtv\\", strict=True)
}
# No string of the language can hold these.
_UNSPEAKABLE = {0: "\ufffd"}
_ESCAPES = {quote: _CONTROLS | _UNSPEAKABLE | {ord(quote): f"\\{quote}"} for quote in "\"'"}


def literal(value: Value) -> str:
    """Expression text that evaluates to the value."""
    if isinstance(value, Special):
        return value.value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else f'real("{non_finite(value)}")'
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, datetime):
        return f'absTime("{value.isoformat()}")'
    if isinstance(value, timedelta):
        return f"relTime({value.total_seconds()!r})"
    if isinstance(value, Mapping):
        return "[" + "; ".join(f"{name_text(name)} = {literal(field)}" for name, field in value.items()) + "]"
    return "{" + ", ".join(map(literal, value)) + "}"


def describe(value: Value) -> dict[str, Any]:
    """The value's type and its content, fit for JSON, which has no infinity or NaN: those become strings."""
    if isinstance(value, Special):
        return {"type": value.value, "value": None}
    if isinstance(value, bool):
        return {"type": "boolean", "value": value}
    if isinstance(value, str):
        return {"type": "string", "value": value}
    if isinstance(value, float):
        return {"type": "real", "value": value if math.isfinite(value) else non_finite(value)}
    if isinstance(value, int):
        return {"type": "integer", "value": value}
    if isinstance(value, datetime):
        return {"type": "abstime", "value": value.isoformat()}
    if isinstance(value, timedelta):
        return {"type": "reltime", "value": value.total_seconds()}
    if isinstance(value, Mapping):
        return {"type": "record", "value": {name: describe(field) for name, field in value.items()}}
    return {"type": "list", "value": [describe(item) for item in value]}


def quoted(text: str, quote: str = '"') -> str:
    return quote + text.translate(_ESCAPES[quote]) + quote


def name_text(name: str) -> str:
    return name if NAME.fullmatch(name) and name.lower() not in RESERVED else quoted(name, "'")


def non_finite(real: float) -> str:
    return "NaN" if math.isnan(real) else "INF" if real > 0 else "-INF"
