"""What a project may use and when, and how it stands against that. Its dates are whole days in UTC."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

from gridconsole.formats.quantities import format_units
from gridconsole.formats.text import counted

AllocationState = Literal["active", "low", "ending", "exhausted", "upcoming", "ended"]

_HOLDING = ("exhausted", "upcoming", "ended")
_LOW_FRACTION = 0.9
_ENDING_DAYS = 14


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


@dataclass
class Allocation:
    project: str
    units: int
    used_units: float
    starts_on: date
    ends_on: date | None  # Its last day.

    @property
    def left_units(self) -> float:
        return max(0.0, self.units - self.used_units)

    def state(self, today: date) -> AllocationState:
        if today < self.starts_on:
            return "upcoming"
        if self.ends_on and today > self.ends_on:
            return "ended"
        if not self.left_units:
            return "exhausted"
        if self.used_units >= _LOW_FRACTION * self.units:
            return "low"
        return "ending" if self.ends_on and (self.ends_on - today).days < _ENDING_DAYS else "active"

    def holds_work(self, today: date) -> bool:
        return self.state(today) in _HOLDING

    def notice(self, today: date) -> str:
        """Why it holds work, or soon will. Empty if all is well."""
        whose, size = f"The allocation of project {self.project}", counted(self.units, "service unit")
        match self.state(today):
            case "upcoming":
                return f"{whose} does not start until {self.starts_on}."
            case "ended":
                return f"{whose} ended on {self.ends_on}."
            case "exhausted":
                return f"Project {self.project} has used all {size} of its allocation."
            case "low":
                return f"Project {self.project} has only {format_units(self.left_units)} of its {size} left."
            case "ending":
                return f"{whose} ends on {self.ends_on}, with {format_units(self.left_units)} of its {size} left."
        return ""
