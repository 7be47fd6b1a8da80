"""The form of a scavenging rule, and the five expressions that it comes to."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import counted

# Linux notes a terminal's use only every 8 s, so someone who is typing can seem idle for that long.
LEAST_IDLE_S = 10
DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
WEEKDAYS, WEEK = DAYS[1:6], (*DAYS[1:], DAYS[0])
TASK_ATTRIBUTES = {
    "Activity": "Busy, Suspended or Vacating",
    "EnteredCurrentActivity": "Since when, in seconds since 1970",
    "JobStart": "When the task started",
}
_TIMER = "time() - EnteredCurrentActivity"
_LEAST_SUSPENSION_S = 5
_TIME = r"(\d{1,2})(?:[:.h]?(\d\d))?\s*(?:h|([ap])\.?m\.?)?"
_HOURS = re.compile(rf"{_TIME}\s*(?:-|\u2013|to)\s*{_TIME}", re.IGNORECASE)


class Expressions(NamedTuple):
    start: str
    suspend: str
    resume: str  # HTCondor's CONTINUE.
    preempt: str
    kill: str


TITLES = Expressions("START", "SUSPEND", "CONTINUE", "PREEMPT", "KILL")


def parse_hours(text: str) -> tuple[int, int]:
    """Minutes since midnight, from and until. Raises `ValueError`."""
    if not (found := _HOURS.fullmatch(text.strip())):
        raise ValueError("must be two times of day, such as 08:00-18:00")
    begins, ends = _minutes(*found.groups()[:3]), _minutes(*found.groups()[3:])
    if begins == ends or begins == 1440:
        raise ValueError("must be two different times. For the whole day, write 00:00-24:00")
    if ends < begins < 720 and not (found[6] or found[4].startswith("0")):
        raise ValueError(f"{text.strip()} would run overnight. Use the 24-hour clock, as in 09:00-17:00")
    return begins, ends


def _minutes(hour: str, minute: str | None, half: str | None) -> int:
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    if int(minute or 0) > 59 or (half and int(hour) > 12) or (total := 60 * hours + int(minute or 0)) > 1440:
        raise ValueError(f"{hour}:{minute or '00'} is not a time of day")
    return total


def format_hours(hours: tuple[int, int]) -> str:
    return "-".join(f"{each // 60:02}:{each % 60:02}" for each in hours)


def days_in_words(days: tuple[str, ...]) -> str:
    named = {frozenset(DAYS): "every day", frozenset(WEEKDAYS): "Monday to Friday"}
    return named.get(frozenset(days), f"on {', '.join(day.capitalize() for day in days)}")


class Preset(NamedTuple):
    idle_s: int | None
    continue_after_s: int
    owner_cpus: float | None
    owner_percent: int
    office_hours: str
    office_days: tuple[str, ...]
    evict_after_s: int | None
    kill_after_s: int

    def expressions(self) -> Expressions:
        office = self._office()
        idle_s, continue_s = self.idle_s, self.idle_s and min(self.idle_s, self.continue_after_s)
        load = self._load()
        away = [load and f"OwnerLoad <= {load}", office and f"!({office})"]
        back = [continue_s and f"KeyboardIdle < {continue_s}", load and f"OwnerLoad > {load}", office and f"({office})"]
        settled = f"{_TIMER} >= {_LEAST_SUSPENSION_S}"
        return Expressions(
            _joined("&&", [idle_s and f"KeyboardIdle >= {idle_s}", *away]),
            _joined("||", back),
            _joined("&&", [continue_s and f"KeyboardIdle >= {continue_s}", *away, settled]),
            f'Activity == "Suspended" && {_TIMER} >= {self.evict_after_s}' if self.evict_after_s else "false",
            f"{_TIMER} >= {self.kill_after_s}",
        )

    def most_load(self, cpus: int) -> float:
        return max(self.owner_cpus or 0, cpus * self.owner_percent / 100) or math.inf

    def _load(self) -> str:
        cores, share = f"{self.owner_cpus or 0:g}", f"TotalCpus * {self.owner_percent / 100!r}"
        if self.owner_cpus and self.owner_percent:
            return f"max({{{cores}, {share}}})"
        return share if self.owner_percent else cores * bool(self.owner_cpus)

    def _office(self) -> str:
        if not (self.office_hours and self.office_days):
            return ""
        begins, ends = parse_hours(self.office_hours)
        days = [DAYS.index(day) for day in self.office_days]
        if begins < ends:
            return f"{_on(days)}ClockMin >= {begins} && ClockMin < {ends}"
        return f"{_on(days)}ClockMin >= {begins} || {_on([(day + 1) % 7 for day in days])}ClockMin < {ends}"

    def start_in_words(self) -> str:
        """It completes "Jobs start"."""
        cores = "" if self.owner_cpus is None else "1 core" if self.owner_cpus == 1 else f"{self.owner_cpus:g} cores"
        share = f"{self.owner_percent}% of its cores" if self.owner_percent else ""
        load = f"{share}, or {cores} if that is more" if cores and share else cores or share
        parts = [
            f"after {_idle(self.idle_s)}" if self.idle_s else "",
            self._office() and f"outside office hours ({self.office_hours}, {days_in_words(self.office_days)})",
            load and f"while the owner's own work takes at most {load}",
        ]
        return ", ".join(filter(None, parts)) or "at any time"


def preset_of(rule: Any) -> Preset:
    """Of a rule as the console or its client holds it, where 0 stands for none."""
    owner = rule.idle_s or None, rule.continue_after_s, rule.owner_cpus or None, rule.owner_percent
    return Preset(*owner, rule.office_hours, tuple(rule.office_days), rule.evict_after_s or None, rule.kill_after_s)


def expressions_of(rule: Any) -> Expressions:
    usual = preset_of(rule).expressions()._asdict()
    return Expressions(*(getattr(rule, name) or text for name, text in usual.items()))


def _idle(seconds: int) -> str:
    return f"{exact_duration_s(seconds)} idle" if seconds % 60 else counted(seconds // 60, "idle minute")


def _on(days: list[int]) -> str:
    days = sorted(set(days))
    if len(days) == len(DAYS):
        return ""
    if days == list(range(days[0], days[-1] + 1)):
        return f"ClockDay >= {days[0]} && ClockDay <= {days[-1]} && "
    return f"({' || '.join(f'ClockDay == {day}' for day in days)}) && "


def _joined(operator: str, clauses: Sequence[str | int | None]) -> str:
    return f" {operator} ".join(str(each) for each in clauses if each) or ("true" if operator == "&&" else "false")
