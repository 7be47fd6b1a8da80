"""The history that a request names, read once for all of a report's sections."""

import math
import time
from collections.abc import Sequence
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from gridconsole.accounting.arithmetic import peak
from gridconsole.accounting.capacity import Resource, online
from gridconsole.accounting.periods import LATEST, Period, whole_days
from gridconsole.accounting.requests import Filters
from gridconsole.accounting.runs import Timing
from gridconsole.accounting.terms import terms_of
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, require
from gridconsole.ledger import sources, store
from gridconsole.ledger.folding import History
from gridconsole.ledger.models import Source
from gridconsole.ledger.table import GROUPINGS, Labels, Numbers, Table
from gridconsole.pools.services import find_pool
from gridconsole.pools.visibility import visible_pools


class Scope:
    def __init__(self, actor: User, filters: Filters) -> None:
        require(actor, Action.SEE_USAGE)
        self.filters = filters
        self.dataset = sources.dataset(actor, filters.dataset) if filters.dataset else None
        self.pools = [] if self.dataset else [find_pool(filters.pool, actor)] if filters.pool else visible_pools(actor)
        self.sources = [self.dataset] if self.dataset else list(Source.objects.filter(pool__in=self.pools))
        self.terms = terms_of(self.dataset) if self.dataset else None
        self.zone = ZoneInfo(filters.zone or (self.dataset and self.dataset.zone) or "UTC")
        self.period = Period.between(filters.since, filters.until, self.zone)
        other = Period.between(filters.other_since, filters.other_until, self.zone, "other_")
        self.other_period = None if other.is_all_time else other
        self._peaks: dict[Resource, float] = {}
        # A job of the console's own really has no project; a log may just not say.
        self.unnamed = "(unknown)" if self.dataset else "(none)"

    def __str__(self) -> str:
        if self.dataset:
            return str(self.dataset)
        return f"pool {self.pools[0].name}" if len(self.pools) == 1 else "all pools"

    @cached_property
    def span(self) -> Period | None:
        """From the first time in the history to the last, which for a pool is now."""
        first, last = store.span(self.sources) or (0, 0)
        if not first and last:  # Jobs that have no time at all are filed at zero.
            filed = self.reading.history.attempts.filed
            first = float(filed[filed != 0].min(initial=last))
        if last and not self.dataset:
            last = max(last, time.time())
        first, last = max(0, first), min(last, LATEST)
        return Period(math.floor(first), max(math.ceil(last), math.floor(first) + 1)) if 0 < last >= first else None

    @cached_property
    def reach(self) -> Period:
        """What the history can tell of. A log says nothing of the days before its first job, or after its last."""
        if not self.span:
            return Period()
        return whole_days(self.span, self.zone) if self.dataset else Period(until=self.span.until)

    @cached_property
    def reading(self) -> "Reading":
        return Reading(self, self.period)

    def reading_for(self, period: Period) -> "Reading":
        """Part of the period, or the other one."""
        return self.reading if self.period.covers(period) else self._other_reading

    @cached_property
    def _other_reading(self) -> "Reading":
        return Reading(self, self.other_period or self.period)

    def capacity(self, resource: Resource, edges: Numbers) -> Numbers:
        """The mean in each step, or NaN."""
        if not self.dataset:
            return online(self.pools, resource, edges)
        if not self.is_inferred(resource):
            return np.full(len(edges) - 1, float(getattr(self.dataset, resource)))
        if resource not in self._peaks:
            periods = filter(None, (self.period, self.other_period))
            self._peaks[resource] = np.fmax.reduce([self.reading_for(each).peak(resource, each) for each in periods])
        return np.full(len(edges) - 1, self._peaks[resource])

    def is_inferred(self, resource: Resource) -> bool:
        """Whether the most that jobs held at once stands in for the machine's size. A stated one is of all clusters."""
        is_part = bool(self.filters.pool) and len(self.clusters) > 1
        return self.dataset is not None and (is_part or getattr(self.dataset, resource) is None)

    @property
    def clusters(self) -> list[str]:
        return sorted(filter(None, self.reading.history.attempts.pool.names)) if self.dataset else []

    def fields_of_study(self, projects: Sequence[str]) -> list[str]:
        """A dataset's project that has been given none has that of the console's project with its name, if any."""
        rows = Project.objects.exclude(field_of_study="").values_list("name", "field_of_study")
        here, given = {name.lower(): field for name, field in rows}, self.terms.fields_of_study if self.terms else {}
        return [given.get(name) or here.get(name.lower(), "") for name in projects]


class Reading:
    """At least a period's history, and which of its rows the filters choose."""

    def __init__(self, scope: Scope, period: Period) -> None:
        self.history: History = store.read(scope.sources, *period.ends)
        names = GROUPINGS if scope.dataset else [name for name in GROUPINGS if name != "pool"]
        self._wanted = {name: value for name in names if (value := getattr(scope.filters, name))}
        self._unnamed, self._home = scope.unnamed, scope.dataset.home_cluster if scope.dataset else ""

    @cached_property
    def timing(self) -> Timing:
        return Timing(self.history.attempts)

    def chosen(self, table: Table, groupings: Sequence[str] = GROUPINGS) -> Numbers:
        mask = np.ones(len(table), bool)
        for grouping, name in self._wanted.items():
            if grouping in groupings:
                labels = getattr(table, grouping)
                if grouping == "pool" and self._home:  # Jobs whose log named no cluster are of the first.
                    labels = Labels(labels.codes, [each or self._home for each in labels.names])
                mask &= _named(labels, "" if name == self._unnamed else name)
        return mask

    def peak(self, resource: Resource, period: Period) -> float:
        """The most that a cluster's jobs held at once, whoever's they were. A suspended job holds nothing."""
        attempts, starts = self.history.attempts, self.timing.starts
        levels = getattr(attempts, resource) * (attempts.ran & self.chosen(attempts, ["pool"]))
        return peak(np.maximum(starts, period.since), np.minimum(starts + attempts.run_s, period.until), levels)


def _named(labels: Labels, wanted: str) -> Numbers:
    """In any letter case, unless that would take in more than the very name."""
    spelt = str if wanted in labels.names else str.casefold
    return np.array([spelt(name) == spelt(wanted) for name in labels.names], bool)[labels.codes]
