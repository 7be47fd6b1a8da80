"""Choosing the two periods of a comparison."""

from datetime import datetime
from typing import NamedTuple

from gridconsole.accounting.periods import Period, seconds
from gridconsole.accounting.scope import Scope
from gridconsole.accounting.selection import Selection
from gridconsole.policy.models import PolicyVersion
from gridconsole.reports.tally import DAY
from gridconsole.ui.refusals import Refusal


class Pair(NamedTuple):
    reason: str
    periods: dict[str, Period]  # By their titles.


class Change(NamedTuple):
    at: float
    pool: str
    number: int
    note: str


def changes_in(scope: Scope) -> list[Change]:
    """The policy versions of its pools, oldest first."""
    versions = PolicyVersion.objects.filter(pool__in=scope.pools).order_by("created_at", "number")
    return [
        Change(at.timestamp(), pool, number, note)
        for at, pool, number, note in versions.values_list("created_at", "pool__name", "number", "note")
    ]


def pair_for(chosen: Selection) -> Pair:
    """Unless told otherwise, around the latest policy version that has jobs on both sides, or else in halves."""
    scope, filters = chosen.scope, chosen.scope.filters
    if scope.other_period:
        return Pair("Two periods.", {"This period": chosen.period, "The other": scope.other_period})
    if filters.split:
        at = _inside(chosen.period, seconds(filters.split, scope.zone), "split")
        return _cut("Before and after the time that was asked for.", chosen.period, at)
    changes = changes_in(scope)
    if filters.version:
        change = _numbered(scope, changes, filters.version)
        _inside(chosen.period, change.at, "version")
        return _around(chosen, change, changes)
    if changes and len(filed := chosen.jobs.filed):
        first, last = filed.min(), filed.max()
        if between := [change for change in changes if first < change.at <= last]:
            return _around(chosen, between[-1], changes)
    return _halves(chosen)


def _inside(period: Period, at: float, field: str) -> float:
    if not period.since < at < period.until:
        raise Refusal({field: "must fall within the period"})
    return at


def _numbered(scope: Scope, changes: list[Change], number: int) -> Change:
    if len(scope.pools) != 1:
        raise Refusal({"version": "is of one pool's policy, so it needs a pool and no dataset"})
    if found := [change for change in changes if change.number == number]:
        return found[0]
    raise Refusal(
        {"version": f"must be one that {scope} has, and its latest is {changes[-1].number if changes else 0}"}
    )


def _around(chosen: Selection, change: Change, changes: list[Change]) -> Pair:
    """Each side runs to the next change of policy. A version under which nothing was submitted does not count."""
    filed, period = chosen.jobs.filed, chosen.period
    last_before = filed.max(where=filed < change.at, initial=period.since)
    first_after = filed.min(where=filed >= change.at, initial=period.until)
    since = max([period.since, *(each.at for each in changes if each.at <= last_before)])
    until = min([period.until, *(each.at for each in changes if each.at > first_after)])
    reason = f"Before and after version {change.number} of pool {change.pool}'s policy"
    return _cut(f"{reason} ({change.note})." if change.note else f"{reason}.", Period(since, until), change.at)


def _halves(chosen: Selection) -> Pair:
    since, until = chosen.extent or (0, 0)
    middle = datetime.fromtimestamp((since + until) / 2, chosen.scope.zone)
    if until - since > 4 * DAY:
        middle = middle.replace(hour=0, minute=0, second=0, microsecond=0)
    reason = "The two halves of the period" + (
        "." if chosen.scope.dataset else ", as no policy version divides its jobs."
    )
    at = min(max(middle.timestamp(), chosen.period.since), chosen.period.until)
    return _cut(reason, chosen.period, at, ("First half", "Second half"))


def _cut(reason: str, period: Period, at: float, titles: tuple[str, str] = ("Before", "After")) -> Pair:
    return Pair(reason, {titles[0]: Period(period.since, at), titles[1]: Period(at, period.until)})
