"""Values as people type them, such as `linux`, `16 GiB` or `18:00`, and the constants that they stand for."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gridconsole import classad
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb, parse_duration_s, parse_size_mb
from gridconsole.scheduler.findings import KnownAttribute

Constant = bool | int | float | str

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_REAL = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(e[+-]?[0-9]{1,3})?", re.IGNORECASE)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
_TRUTHS = {"true": True, "false": False}
_ANSWERS = _TRUTHS | {"yes": True, "no": False}


class Unit(NamedTuple):
    read: Callable[[str], int]
    write: Callable[[int], str | None]  # None where the bare number says it best.
    examples: tuple[str, ...]


def _minute_of_day(typed: str) -> int:
    clock = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])", typed)
    if not clock or (minute := int(clock[1]) * 60 + int(clock[2])) > 24 * 60:
        raise ValueError(f"{typed!r} is not a time of day; write it like 18:30")
    return minute


def _day_of_week(typed: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(typed) >= 3 and day.lower().startswith(typed.lower()):
            return number
    raise ValueError(f"{typed!r} is not a day of the week")


def _duration(*examples: str) -> Unit:
    return Unit(parse_duration_s, lambda seconds: exact_duration_s(seconds) if seconds > 0 else None, examples)


_MEMORY = Unit(parse_size_mb, lambda mb: exact_size_mb(mb) if mb > 0 else None, ("4 GiB", "16 GiB", "64 GiB"))
_UNITS = {
    **dict.fromkeys(("memory", "totalmemory", "requestmemory", "gpus_globalmemorymb"), _MEMORY),
    "disk": Unit(
        lambda typed: parse_size_mb(typed) * 1024,
        lambda kb: exact_size_mb(kb // 1024) if kb > 0 and kb % 1024 == 0 else None,
        ("10 GiB", "100 GiB"),
    ),
    "keyboardidle": _duration("5m", "15m", "1h"),
    "allowedexecuteduration": _duration("30m", "4h", "1d"),
    "clockmin": Unit(
        _minute_of_day,
        lambda minute: f"{minute // 60:02}:{minute % 60:02}" if 0 <= minute <= 24 * 60 else None,
        ("08:00", "18:00"),
    ),
    "clockday": Unit(_day_of_week, lambda day: _DAYS[day] if 0 <= day < len(_DAYS) else None, tuple(_DAYS)),
}
# So that a row means the same in a pool that has no nodes or jobs yet.
_TYPES: dict[str, type] = {
    **dict.fromkeys(("machine", "name", "opsys", "arch", "gpus_devicename", "owner", "acctgroup"), str),
    **dict.fromkeys(("slotid", "cpus", "gpus", "totalcpus", "totalgpus", "requestcpus", "requestgpus"), int),
    **dict.fromkeys(("clusterid", "qdate", "jobprio", *_UNITS), int),
    **dict.fromkeys(("loadavg", "ownerload", "gpus_capability"), float),
    **dict.fromkeys(("partitionableslot", "hasapptainer", "haspodman"), bool),
}


def _key(attribute: str) -> str:
    return attribute.lower().rpartition(".")[2]


def constant_in(text: str) -> Constant | None:
    """None unless the expression is nothing but a constant."""
    with contextlib.suppress(classad.ExpressionError):
        value = classad.parse(text).evaluate({})
        if isinstance(value, Constant) and classad.literal(value).lower() == text.lower():
            return value
    return None


def _number(typed: str) -> int | float | None:
    if _INTEGER.fullmatch(typed):
        return int(typed)
    return float(typed) if _REAL.fullmatch(typed) and math.isfinite(float(typed)) else None


def as_typed(attribute: str, value: Constant) -> str:
    """Text has quotes only where it would otherwise be read as something else."""
    if isinstance(value, str):
        is_plain = value == value.strip() and value.isprintable() and re.fullmatch('[^=",][^",]*', value)
        looks_like_text = _TYPES.get(_key(attribute)) is str or (
            _number(value) is None and value.lower() not in _TRUTHS
        )
        return value if is_plain and looks_like_text else classad.literal(value)
    unit = _UNITS.get(_key(attribute))
    return (unit.write(value) if unit and type(value) is int else None) or classad.literal(value)


def items_in(typed: str) -> list[str]:
    return [item.strip() for item in re.findall(rf"\s*{_QUOTED}\s*(?=,|$)|[^,]+", typed) if item.strip()]


class Vocabulary:
    """The pool's attributes. What they hold now tells whether `12` is a number or a name."""

    def __init__(self, attributes: Iterable[KnownAttribute] = ()) -> None:
        self.attributes = list(attributes)
        self._values: dict[str, list[Constant]] = defaultdict(list)
        for each in self.attributes:
            self._values[_key(each.name)] += [value for value in map(constant_in, each.values) if value is not None]

    def knows(self, attribute: str) -> bool:
        return _key(attribute) in self._values or _key(attribute) in _TYPES

    def is_always_set(self, attribute: str) -> bool:
        return _key(attribute) in ("machine", "name", "opsys", "arch", "owner")

    def type_of(self, attribute: str) -> type | None:
        found = {type(value) for value in self._values.get(_key(attribute), ())}
        return _TYPES.get(_key(attribute)) or (found.pop() if len(found) == 1 else None)

    def completions(self) -> dict[str, dict[str, str]]:
        """Names with their descriptions, for conditions on nodes and for conditions on jobs."""
        nodes = {each.name: each.description or "Of nodes" for each in self.attributes if each.of == "node"}
        taken = {name.lower() for name in nodes}
        jobs = {each.name: each.description or "Of jobs" for each in self.attributes if each.of == "job"}
        # In START and RANK, a bare name that both have would be the node's.
        targets = {f"TARGET.{name}" if name.lower() in taken else name: text for name, text in jobs.items()}
        return {"node": nodes, "job": jobs, "match": targets | nodes}

    def suggestions(self) -> dict[str, list[str]]:
        """For each attribute, by its name in lower case."""
        typed = {name: [as_typed(name, value) for value in values] for name, values in self._values.items()}
        for name, unit in _UNITS.items():
            typed[name] = [*unit.examples, *(typed.get(name, []) if unit is _MEMORY else [])]
        for name in typed:
            if self.type_of(name) is bool:
                typed[name] = list(_TRUTHS)
        return {name: list(dict.fromkeys(values)) for name, values in typed.items() if values}

    def constant(self, attribute: str, typed: str) -> Constant:
        """Raises `ValueError` for what the attribute could never hold."""
        if re.fullmatch(_QUOTED, typed):
            return str(classad.parse(typed).evaluate({}))
        expected, number = self.type_of(attribute), _number(typed)
        if expected is str and "," in typed:
            raise ValueError("for several values choose “is one of”, or else put this one in double quotes")
        if expected is str:
            return self._as_spelt(attribute, typed)
        if _key(attribute) == "allowedexecuteduration" and number is not None and number > 0:
            return parse_duration_s(typed)  # It asks for the unit.
        if _key(attribute) == "clockmin" and number is not None and 0 < number <= 24:
            raise ValueError(f"{typed} could be an hour or a minute; write it like 18:00 or 00:18")
        if number is not None:
            # `=!=` tells 8 from 8.0.
            return float(number) if expected is float else number
        if unit := _UNITS.get(_key(attribute)):
            return unit.read(typed)
        if expected in (int, float):
            raise ValueError(f"{attribute} is a number, and {typed!r} is not")
        truth = (_ANSWERS if expected is bool else _TRUTHS).get(typed.lower())
        if truth is None and expected is bool:
            raise ValueError(f"{attribute} is true or false, and {typed!r} is neither")
        return self._as_spelt(attribute, typed) if truth is None else truth

    def _as_spelt(self, attribute: str, typed: str) -> str:
        """`=!=` minds letter case, so `linux` becomes the pool's `LINUX`."""
        known = [value for value in self._values.get(_key(attribute), ()) if isinstance(value, str)]
        return typed if typed in known else next((each for each in known if each.lower() == typed.lower()), typed)
