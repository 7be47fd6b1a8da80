"""Dates and times in a table's cells."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from gridconsole.formats.accounting.records import LAST_MOMENT, UnreadableLog
from gridconsole.formats.accounting.values import refusal

_SLASHED = re.compile(r"(?<![0-9/-])([0-9]{1,2})[/-]([0-9]{1,2})[/-](?:[0-9]{2}){1,2}(?=,? +[0-9]{1,2}:[0-9])")
_SPELT = re.compile(
    r"(.{6,30}?)[ t,-]+([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:\.[0-9]+)?)? ?([ap]m)? ?(z|utc|[-+][0-9]{2}:?[0-9]{2})?"
)
_EXACT_SERIAL = re.compile(r"(?<![0-9.])[0-9]{5}\.[0-9]{5}|(?:^|[;|\t\"])[0-9]{5},[0-9]{5,}(?:$|[;|\t\"])")
_SECONDS = {f":{each:02}": each for each in range(60)}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_NO_SECONDS = "which has no seconds. A spreadsheet may have dropped them: save times as YYYY-MM-DD hh:mm:ss"


def has_slashed_dates(lines: Iterable[str]) -> bool:
    return any(map(_SLASHED.search, lines))


def has_exact_serials(lines: Iterable[str]) -> bool:
    """Whether a spreadsheet's dates kept enough decimals for seconds. If so, `45364.5` is noon and was not rounded."""
    return any(map(_EXACT_SERIAL.search, lines))


def puts_day_first(lines: Iterable[str]) -> bool | None:
    """By the first date that can be read in only one way."""
    for line in lines:
        for first, second in _SLASHED.findall(line):
            if max(int(first), int(second)) > 12:
                return int(first) > 12
    return None


class Clock:
    def __init__(self, zone: str | None, day_first: bool | None = None, *, has_exact_serials: bool = False) -> None:
        self._zone, self._day_first = ZoneInfo(zone or "UTC"), day_first
        self._serial = re.compile("[0-9]{5}(?:[.,][0-9]+)?" if has_exact_serials else "[0-9]{5}[.,][0-9]{5,}")
        self._of_minute = lru_cache(8192)(self._read)

    def readings(self, text: str) -> tuple[float, ...]:
        """In seconds since the epoch. There are two in the hour that comes twice when summer time ends."""
        if len(text) == len("2030-01-31T14:00:00") and (seconds := _SECONDS.get(text[16:])):
            with suppress(ValueError):  # A log has far fewer minutes than times.
                return tuple([each + seconds for each in self._of_minute(text[:16] + ":00")])
        return self._read(text)

    def _read(self, text: str) -> tuple[float, ...]:
        try:
            moment = datetime.fromisoformat(text) if text[16:17] == ":" and text[4] == "-" else self._spelt(text)
        except (ValueError, OverflowError) as error:
            if isinstance(error, UnreadableLog) or str(error).startswith("is "):
                raise
            raise refusal(text, "which is not a date and time") from None
        if not 1970 <= moment.year < 2240:
            raise refusal(text, "which is out of range")
        if moment.tzinfo:
            return (moment.timestamp(),)
        first, second = (moment.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
        return (first, second) if second > first else (first,)

    def _spelt(self, text: str) -> datetime:
        if re.fullmatch("[0-9]{9,10}", text) and int(text) < LAST_MOMENT:
            return datetime.fromtimestamp(int(text), self._zone)
        if self._serial.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        if not (found := _SPELT.fullmatch(" ".join(text.lower().split()))):
            raise ValueError
        day, hours, minutes, seconds, half, offset = found.groups("")
        if not seconds:
            raise refusal(text, _NO_SECONDS)
        hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
        offset = "Z" if offset.isalpha() else offset
        return datetime.fromisoformat(f"{_day(day, self._day_first)}T{hour:02}:{minutes}{seconds}{offset}")


@lru_cache(4096)
def _day(text: str, day_first: bool | None) -> date:
    if found := re.fullmatch(r"([0-9]{1,2})([./-]) ?([0-9]{1,2})\2 ?([0-9]{2}|[0-9]{4})", text):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        if day_first is None and found[2] != "." and first != second and max(first, second) <= 12:
            cause = f"No date in the file shows whether {text} has its day or its month first"
            raise UnreadableLog(f"{cause}. Save times as YYYY-MM-DD hh:mm:ss.")
        if found[2] == "." or (first > 12 if day_first is None else day_first):
            first, second = second, first
        return date(year if year > 99 else year + (1900 if year >= 70 else 2000), first, second)
    one, other = (parser.parse(text, default=datetime(year, year, year), ignoretz=True).date() for year in (1, 3))
    if one != other:  # It leaves a part out.
        raise ValueError
    return one
