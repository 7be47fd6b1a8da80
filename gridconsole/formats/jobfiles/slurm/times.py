"""Slurm's spellings of a time limit, and of a moment."""

import re
from datetime import datetime, time, timedelta

from gridconsole.formats.jobfiles.batch import shared_out
from gridconsole.formats.text import shown

_LIMIT = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})?")
_FROM_NOW = re.compile(r"now(?:([+-][0-9]{1,9}) ?([a-z]*))?")
_SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_TIME_OF_DAY = re.compile(
    rf"({'|'.join(_NAMED_HOURS)})|([0-9]{{1,2}})(?=:| ?[ap]m)(?::([0-9]{{2}}))?(?::([0-9]{{2}}))? ?([ap]m)?"
)
_ISO_DATE = re.compile(r"(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})t?")
_US_DATE = re.compile(r"(?P<month>[0-9]{2})[/.]?(?P<day>[0-9]{2})(?:[/.]?(?P<year>[0-9]{2}))?")


def limit_s(text: str) -> int:
    """Rounded up to a minute. 0 is no limit."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return 0
    if not text or not (found := _LIMIT.fullmatch(text)):
        raise ValueError(
            f"{shown(text)} is not a time limit. Write MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS, DAYS-HOURS, "
            "DAYS-HOURS:MINUTES or DAYS-HOURS:MINUTES:SECONDS"
        )
    fields = [int(each) for each in (found[2] or "0").split(":")]
    units = (3600, 60, 1) if found[1] or len(fields) == 3 else (60, 1)
    seconds = int(found[1] or 0) * 86400 + sum(count * unit for count, unit in zip(fields, units, strict=False))
    return shared_out(seconds, 60) * 60


def moment(text: str, now: datetime) -> datetime:
    try:
        return _moment(text.lower().strip(), now).astimezone(now.tzinfo)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{shown(text)} is not a time. Write it like 16:00, tomorrow, now+2hours or 2030-01-31T16:00"
        ) from None


def _moment(text: str, now: datetime) -> datetime:
    if ahead := _FROM_NOW.fullmatch(text):
        (unit,) = [seconds for name, seconds in _SECONDS_IN.items() if name.startswith(ahead[2] or "s")]
        return datetime.fromtimestamp(now.timestamp() + int(ahead[1] or 0) * unit, now.tzinfo)
    clock = _TIME_OF_DAY.search(text)
    day = _TIME_OF_DAY.sub("", text, count=1).strip(" -")
    today = datetime.combine(now.date(), _time_of_day(clock) if clock else time(), now.tzinfo)
    if day in ("today", "tomorrow") or (clock and not day):
        return today + timedelta(days=day == "tomorrow" or (not day and today <= now))
    if not (date := _ISO_DATE.fullmatch(day) or _US_DATE.fullmatch(day)):
        raise ValueError
    month, day_of_month = int(date["month"]), int(date["day"])
    if date["year"]:
        return today.replace(int(date["year"].rjust(3, "0").rjust(4, "2")), month, day_of_month)
    has_passed = (month, day_of_month, today.time()) <= (now.month, now.day, now.time())
    return today.replace(now.year + has_passed, month, day_of_month)


def _time_of_day(clock: re.Match[str]) -> time:
    named, hour, minute, second, half = clock.groups()
    if named:
        return time(_NAMED_HOURS[named])
    return time(int(hour) % 12 + 12 * (half == "pm") if half else int(hour), int(minute or 0), int(second or 0))
