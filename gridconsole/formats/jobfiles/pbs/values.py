"""Sizes, durations and moments as PBS spells them."""

import contextlib
import re
from datetime import datetime, timedelta

from gridconsole.formats.jobfiles.batch import shared_out
from gridconsole.formats.text import shown

_SIZE = re.compile(r"([0-9]{1,20})([kmgtp]?)([bw]?)", re.IGNORECASE)
_DURATION = re.compile(r"([0-9]{1,9}(?::[0-9]{1,9}){0,3})(?:\.[0-9]+)?")
_MOMENT = re.compile(r"((?:[0-9]{2}){0,4})([0-9]{2})([0-9]{2})(?:\.([0-9]{2}))?")
_BYTES_IN_A_WORD = 8


def size_mb(text: str) -> int:
    """A bare number is bytes."""
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError(f"{shown(text)} is not a size. Write a whole number and kb, mb, gb or tb, such as 1500mb")
    size = int(found[1]) * 1024 ** " kmgtp".index(found[2].lower() or " ")
    return shared_out(size * (_BYTES_IN_A_WORD if found[3].lower() == "w" else 1), 1024**2)


def duration_s(text: str) -> int:
    """Torque also takes days in front."""
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f"{shown(text)} is not a duration. Write SECONDS, MINUTES:SECONDS or HOURS:MINUTES:SECONDS")
    fields = reversed(found[1].split(":"))
    return sum(int(count) * unit for count, unit in zip(fields, (1, 60, 3600, 86400), strict=False))


def is_true(text: str) -> bool:
    if text.lower() not in ("true", "t", "y", "yes", "1", "false", "f", "n", "no", "0"):
        raise ValueError(f"{shown(text)} is neither true nor false, y nor n")
    return text[0].lower() in "ty1"


def moment(text: str, now: datetime) -> datetime:
    """What is left out is the soonest that puts it in the future."""
    if found := _MOMENT.fullmatch(text):
        date = found[1]
        with contextlib.suppress(ValueError, OverflowError, StopIteration):
            today = now.replace(hour=int(found[2]), minute=int(found[3]), second=int(found[4] or 0))
            if len(date) > 4:
                year = int(date[:-4]) + (2000 if len(date) == 6 else 0)
                return today.replace(year, int(date[-4:-2]), int(date[-2:])).astimezone(now.tzinfo)
            days = (today + timedelta(days=count) for count in range(8 * 366))  # As far as the next leap day.
            return next(day for day in days if day > now and f"{day:%m%d}".endswith(date)).astimezone(now.tzinfo)
    raise ValueError(f"{shown(text)} is not a time. Write [[[[CC]YY]MM]DD]hhmm[.SS], such as 1630 or 203001311630")
