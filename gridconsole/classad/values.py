"""What expressions evaluate to. Lists are tuples, and records are mappings with lower-cased keys."""

import enum
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Final, TypeAlias


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        return False


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

Value: TypeAlias = (
    bool | int | float | str | Special | datetime | timedelta | tuple["Value", ...] | Mapping[str, "Value"]
)

NUMBERS: Final = frozenset({bool, int, float})
MIN_INTEGER: Final = -(2**63)
MAX_INTEGER: Final = 2**63 - 1


def is_true(value: Value) -> bool:
    """Whether a Requirements of this value matches: true does, and so does any number but zero."""
    return value is True or (type(value) in NUMBERS and value != 0)


def as_rank(value: Value) -> float:
    return float(value) if isinstance(value, int | float) and value == value else 0.0


def as_condition(value: Any) -> bool | Special:
    if type(value) in NUMBERS:
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def wrapped(integer: int) -> int:
    """Integers have 64 bits, and overflow as they do in C."""
    return integer if MIN_INTEGER <= integer <= MAX_INTEGER else (integer - MIN_INTEGER) % 2**64 + MIN_INTEGER


def encoded(text: str) -> bytes:
    """HTCondor's strings are bytes: sizes and offsets count them, and only ASCII letters have a case."""
    return text.encode("utf-8", "replace")


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def folded(text: str) -> str:
    return text.lower() if text.isascii() else decoded(encoded(text).lower())
