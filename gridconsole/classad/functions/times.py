"""Dates and spans of time. The local zone is always UTC, so that a controller and an agent agree."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, as_integer, as_real, require, require_ordinary
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import ERROR, NUMBERS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_TEXT = 64
_SPAN = re.compile(
    r"(-)?(?:(\d+)[+d])?(?:(\d+)(?:h|:(?=\d+[:m])))?(?:(\d+)[:m])?(?:(\d+(?:\.\d*)?)s?)?", re.ASCII | re.IGNORECASE
)
# Without field widths, which could ask the C library for any amount of padding.
_DIRECTIVE = re.compile(r"%[-_]?[A-Za-z%]")


def _moment(seconds: Any, offset: Any = 0) -> datetime:
    try:
        zone = timezone(timedelta(seconds=as_integer(offset)))
        return (_EPOCH + timedelta(seconds=as_integer(seconds))).astimezone(zone)
    except (OverflowError, ValueError):
        raise Refusal from None


def _now(scope: Scope) -> datetime:
    return _moment(scope.evaluation.now)


def _abs_time(scope: Scope, when: Any = None, offset: Any = None) -> datetime:
    require_ordinary(when, offset)
    scope.evaluation.spend(8)
    if type(when) is str:
        try:
            when = datetime.fromisoformat(when.strip()).replace(microsecond=0)
        except ValueError:
            raise Refusal from None
        when = when if when.tzinfo else when.replace(tzinfo=UTC)
    if isinstance(when, datetime) and offset is None:
        return when
    return _moment(scope.evaluation.now if when is None else when, 0 if offset is None else offset)


def _rel_time(scope: Scope, span: Any) -> timedelta | float:
    require_ordinary(span)
    scope.evaluation.spend(8)
    if type(span) is str:
        # As in HTCondor, so that `time() - QDate > relTime("1d")` compares numbers.
        return _seconds_in(span)
    try:
        return timedelta(seconds=as_real(span))
    except (OverflowError, ValueError):
        raise Refusal from None


def _seconds_in(text: str) -> float:
    span = _SPAN.fullmatch(text.replace(" ", "")) if len(text) <= _LONGEST_TEXT else None
    if not span or not any(span.groups()[1:]):
        raise Refusal
    days, hours, minutes, seconds = (float(part or 0) for part in span.groups()[1:])
    return (-1 if span[1] else 1) * (days * 86400 + hours * 3600 + minutes * 60 + seconds)


def _as_moment(scope: Scope, when: Any) -> datetime:
    if when is None:
        return _now(scope)
    if isinstance(when, datetime):
        return when
    if type(when) not in NUMBERS or type(when) is bool:
        raise Refusal
    return _moment(when)


def _format_time(scope: Scope, when: Any = None, layout: Any = "%c") -> str:
    moment = _as_moment(scope, when)
    require(str, layout)
    scope.evaluation.spend(8 + 12 * layout.count("%"))
    return _DIRECTIVE.sub(
        lambda found: str(int(moment.timestamp())) if found[0] == "%s" else moment.strftime(found[0]), layout
    )


def _interval(scope: Scope, seconds: Any) -> str:
    total = as_integer(seconds)
    days, rest = divmod(abs(total), 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return ("-" if total < 0 else "") + (f"{days}+{clock}" if days else clock.lstrip("0:") or "0")


def _split_time(scope: Scope, when: Any = None) -> Scope:
    require_ordinary(when)
    scope.evaluation.spend(12)
    if isinstance(when, timedelta):
        days, hours, minutes, seconds = _span_parts(when)
        parts = {"type": "RelativeTime", "days": days, "hours": hours, "minutes": minutes, "seconds": seconds}
        return scope.record(parts)
    moment = _as_moment(scope, when)
    date = {"type": "AbsoluteTime", "year": moment.year, "month": moment.month, "day": moment.day}
    clock = {"hours": moment.hour, "minutes": moment.minute, "seconds": moment.second}
    return scope.record({**date, **clock, "offset": as_integer(moment.utcoffset())})


def _span_parts(span: timedelta) -> tuple[int, int, int, float]:
    size, sign = abs(span), -1 if span.days < 0 else 1
    seconds = size.seconds % 60 + size.microseconds / 1e6
    return sign * size.days, sign * (size.seconds // 3600), sign * (size.seconds // 60 % 60), sign * seconds


def _getter(of_moment: Callable[[datetime], int] | None, span_part: int | None = None) -> Function:
    def get(scope: Scope, when: Any) -> Any:
        if isinstance(when, datetime) and of_moment:
            return of_moment(when)
        return int(_span_parts(when)[span_part]) if isinstance(when, timedelta) and span_part is not None else ERROR

    return get


FUNCTIONS: dict[str, Function] = {
    "time": lambda scope: int(scope.evaluation.now),
    "currentTime": _now,
    "dayTime": lambda scope: timedelta(seconds=int(scope.evaluation.now) % 86400),
    "timeZoneOffset": lambda scope: timedelta(),
    "absTime": _abs_time,
    "relTime": _rel_time,
    "formatTime": _format_time,
    "interval": _interval,
    "splitTime": _split_time,
    "getYear": _getter(lambda moment: moment.year),
    "getMonth": _getter(lambda moment: moment.month),
    "getDayOfYear": _getter(lambda moment: moment.timetuple().tm_yday - 1),
    "getDayOfMonth": _getter(lambda moment: moment.day),
    "getDayOfWeek": _getter(lambda moment: moment.isoweekday() % 7),
    "getDays": _getter(None, span_part=0),
    "getHours": _getter(lambda moment: moment.hour, span_part=1),
    "getMinutes": _getter(lambda moment: moment.minute, span_part=2),
    "getSeconds": _getter(lambda moment: moment.second, span_part=3),
}
