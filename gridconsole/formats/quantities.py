"""Sizes and durations as people type and read them."""

import math
import re
from fractions import Fraction

_MAX_LENGTH = 64
_NUMBER = r"\d+(?:[.,]\d+)?|\.\d+"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgtp])(?:i?b|i)?|(b|bytes?))?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", re.ASCII)
_SPAN = re.compile(rf"({_NUMBER})\s*([a-z]+)[\s,]*", re.ASCII)

_MB_PER_UNIT = {unit: Fraction(1024) ** power for power, unit in enumerate("bkmgtp", start=-2)}
_SECONDS_PER_UNIT = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}


def parse_size_mb(text: str) -> int:
    """`4G`, `512 MiB` or `1.5gb` in MiB, rounded up. As in other schedulers, units are binary and MiB is implied."""
    match = _SIZE.fullmatch(_normalised(text))
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512M, 4G or 1.5 GiB")
    number, prefix, plain_bytes = match.groups()
    return math.ceil(_exact(number) * _MB_PER_UNIT["b" if plain_bytes else prefix or "m"])


def parse_duration_s(text: str) -> int:
    """`90m`, `1h 30min` or Slurm's `1-12:00:00` in seconds, rounded up."""
    cleaned = _normalised(text)
    if re.fullmatch(_NUMBER, cleaned):
        # Slurm reads a bare number as minutes, HTCondor and PBS as seconds.
        raise ValueError(f"{text!r} needs a unit, such as {cleaned}s, {cleaned}m or {cleaned}h")
    if clock := _CLOCK.fullmatch(cleaned):
        return _clock_seconds(*clock.groups())
    spans = _SPAN.findall(cleaned)
    if not spans or _SPAN.sub("", cleaned) or any(unit not in _SECONDS_PER_UNIT for _, unit in spans):
        raise ValueError(f"{text!r} is not a duration; write it like 45s, 90m, 2h30m or 1-12:00:00")
    return math.ceil(sum(_exact(number) * _SECONDS_PER_UNIT[unit] for number, unit in spans))


def _normalised(text: str) -> str:
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"is longer than {_MAX_LENGTH} characters")
    return " ".join(text.lower().split())


def _exact(number: str) -> Fraction:
    if re.search(r",\d{3}$", number):
        raise ValueError(f"the comma in {number!r} could mark thousands or decimals; leave it out or use a point")
    return Fraction(number.replace(",", "."))


def _clock_seconds(days: str | None, *fields: str | None) -> int:
    """After a day count the fields start at hours; without one they end at seconds."""
    given = [int(field) for field in fields if field is not None]
    padding = [0] * (3 - len(given))
    hours, minutes, seconds = padding + given if days is None else given + padding
    return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds


def format_size_mb(mb: float) -> str:
    """Rounded for reading: `512 MiB`, `1.5 GiB`."""
    for unit, factor in (("TiB", 1024**2), ("GiB", 1024)):
        if mb >= factor:
            return f"{mb / factor:.1f}".removesuffix(".0") + f" {unit}"
    return f"{mb:.0f} MiB"


def exact_size_mb(mb: int) -> str:
    """Text that `parse_size_mb` reads back unchanged."""
    return f"{mb // 1024} GiB" if mb % 1024 == 0 else f"{mb} MiB"


def format_bytes(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    return f"{size / 1024:.0f} KiB" if size < 1024**2 else format_size_mb(size / 1024**2)


def format_duration_s(seconds: float) -> str:
    """Rounded for reading: `12 ms`, `4.2s`, `1h 30m`."""
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    return " ".join(exact_duration_s(round(seconds)).split()[:2])


def exact_duration_s(seconds: int) -> str:
    """Text that `parse_duration_s` reads back unchanged."""
    parts = []
    for unit in "dhms":
        count, seconds = divmod(seconds, _SECONDS_PER_UNIT[unit])
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0s"


def format_units(units: float) -> str:
    """Service units or core-hours, rounded for reading: `0.004`, `12.5`, `10,000`."""
    if 0 < units < 0.001:
        return "<0.001"
    places = 0 if units >= 100 else 1 if units >= 1 else 3
    return f"{units:,.{places}f}".rstrip("0").removesuffix(".") if places else f"{units:,.0f}"


def format_percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"
