"""Counts, lengths of time and sizes, as schedulers print them and spreadsheets respell them. Each raises ValueError."""

import re
from functools import lru_cache

LARGEST = 1e15
_MOST_COUNTED = 2**31 - 1
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,. '\xa0\u202f][0-9]{3})+")
_SCALED = re.compile(r"([0-9]+(?:[.,][0-9]+)?) ?([kmgtp]?)(i?b|w)?")
_SPAN = re.compile(r"(?:([0-9]{1,6})-)?(?:([0-9]{1,9}):)?([0-9]{1,6}):([0-9]{1,2}(?:[.,][0-9]+)?) ?([ap]m)?")
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}


def refusal(text: str, cause: str) -> ValueError:
    return ValueError(f"is {text[:60]!r}, {cause}")


def ungrouped(text: str) -> str:
    return re.sub("[^0-9]", "", text) if _GROUPED.fullmatch(text) else text


@lru_cache(4096)
def count(text: str) -> int:
    """Slurm writes 2048 as `2K`."""
    found = _SCALED.fullmatch(ungrouped(text).lower())
    if not found or found[3]:
        raise refusal(text, "which is not a count")
    number = float(found[1].replace(",", ".")) * 1024 ** _POWERS[found[2]]
    if number > _MOST_COUNTED or not (found[2] or number.is_integer()):
        raise refusal(text, "which is not a count")
    return round(number)


def amount(text: str) -> float:
    if re.fullmatch("[1-9][0-9]{0,2},[0-9]{3}", text):
        raise refusal(text, "where the comma could mark thousands or decimals. Save numbers without separators")
    try:
        number = float(text.replace(",", ".") if text.count(",") == 1 and "." not in text else text.replace(",", ""))
    except ValueError:
        number = -1
    if not 0 <= number < LARGEST:
        raise refusal(text, "which is not an amount")
    return number


@lru_cache(4096)
def span_s(text: str, *, may_omit_hours: bool = False) -> float:
    """`1-02:03:04` or `26:03:04`."""
    found = _SPAN.fullmatch(text.lower())
    if not found and text == "0":
        return 0
    if not found or (found[2] is None and not may_omit_hours):
        raise refusal(text, "not [days-]hours:minutes:seconds. In a spreadsheet, keep the column as text")
    days, hours, minutes, seconds, half = found.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "pm")
    return int(days) * 86400 + hour * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))


def size_mb(text: str, bare: str = "") -> float:
    """`bare` is the prefix that a number without a unit has. PBS counts in words of eight bytes too."""
    if found := _SCALED.fullmatch(text.lower()):
        power = _POWERS[found[2] or ("" if found[3] else bare)] - 2
        size = float(found[1].replace(",", ".")) * 1024.0**power * (8 if found[3] == "w" else 1)
        if size < LARGEST:
            return size
    raise refusal(text, "which is not a size")


def signed(text: str) -> int:
    return -count(text[1:]) if text.startswith("-") else count(text)
