"""Saying why a user stands where they do."""

from django.contrib.humanize.templatetags.humanize import ordinal

from gridconsole.formats.quantities import format_percent, format_units
from gridconsole.formats.text import counted
from gridconsole.reports.standings import UserStanding
from gridconsole.scheduler.policy import Policy

_ABOUT = 0.1  # Within this of what is due counts as level with it.


def explain(row: UserStanding, policy: Policy, reader: str) -> list[str]:
    """The conclusion first, and then its reasons."""
    words = _Words(row, is_reader=row.user == reader)
    return [each for each in (words.place(policy), words.share(), words.part(), words.cores()) if each]


def _compared(had: float, due: float, more: str, level: str, less: str) -> str:
    return more if had > due * (1 + _ABOUT) else less if had < due * (1 - _ABOUT) else level


class _Words:
    def __init__(self, row: UserStanding, *, is_reader: bool) -> None:
        self._row = row
        self._user_has = "You have" if is_reader else f"User {row.user} has"
        self._whose = "your" if is_reader else f"{row.user}'s"
        self._party_has = f"Project {row.project} has" if row.project else self._user_has

    def place(self, policy: Policy) -> str:
        row = self._row
        if row.held_because:
            return f"{row.held_because} Its jobs wait, whatever their standing."
        if policy.order != "fair":
            return f"This pool starts jobs in the order that they came ({policy.order}), so standing has no effect."
        if row.among == 1:
            return "Nobody else has used this pool lately, so there is nobody to give way to."
        tie = f", level with {counted(row.tied_with, 'other')}" if row.tied_with else ""
        return f"Among like jobs, {self._whose} next one would start {ordinal(row.place)} of {row.among:,}{tie}."

    def share(self) -> str:
        row = self._row
        due = (
            f"{self._party_has} a share of {row.share:,}, which is due {format_percent(row.share_fraction)} of the pool"
        )
        if not row.units:
            return f"{due}, and no recent usage to count against it."
        verdict = _compared(row.usage_fraction, row.share_fraction, "more than", "about", "less than")
        units = format_units(row.units)
        had = f"{units} service {'unit' if units == '1' else 'units'}, or {format_percent(row.usage_fraction)}"
        return f"{due}. Recent usage is {had}: {verdict} what is due."

    def part(self) -> str:
        row = self._row
        if not row.project or not row.units:
            return ""
        if not row.own_units:
            return f"{self._user_has} had none of that, which counts in {self._whose} favour."
        if row.project_users == 1:
            return f"{self._user_has} had all of that."
        verdict = _compared(row.own_fraction, 1 / row.project_users, "more than", "about", "less than")
        had = f"{self._user_has} had {format_percent(row.own_fraction)} of that"
        return f"{had}: {verdict} an equal part among its {row.project_users:,} recent users."

    def cores(self) -> str:
        row = self._row
        if not row.project_cpus:
            return f"{self._party_has} no cores in use now."
        own = f", {row.cpus:,} of them for {self._whose} jobs" if row.project else ""
        return f"{self._party_has} {counted(row.project_cpus, 'core')} in use now{own}. Each one adds to the score."
