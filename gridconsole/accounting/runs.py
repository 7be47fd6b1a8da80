"""What attempts held within a period. Usage is cut at its edges, and spread evenly over each run."""

from functools import cached_property

import numpy as np

from gridconsole.accounting.arithmetic import Overlaps, known_in, or_zero, ratio
from gridconsole.accounting.capacity import Resource
from gridconsole.accounting.models import Terms
from gridconsole.accounting.periods import Period
from gridconsole.ledger.table import Numbers, Table
from gridconsole.reports.tally import HOUR


class Timing:
    """When each attempt held its cores. One whose start is unknown is placed by its end, or else its submission."""

    def __init__(self, attempts: Table) -> None:
        run_s, starts = or_zero(attempts.run_s), attempts.started
        if (is_unknown := np.isnan(starts)).any():
            likely = np.where(np.isnan(attempts.ended), attempts.submitted, attempts.ended - run_s)
            starts = np.where(is_unknown, likely, starts)
        self.starts, self.ends = starts, np.fmax(attempts.ended, starts + run_s)


class Runs:
    def __init__(self, attempts: Table, timing: Timing, chosen: Numbers, period: Period, terms: Terms | None) -> None:
        chosen = chosen & attempts.ran
        if not period.is_all_time:
            chosen &= period.holds(timing.starts) | (timing.starts < period.until) & (timing.ends > period.since)
        self.rows = np.flatnonzero(chosen)
        self._attempts, self._period, self._terms = attempts, period, terms
        self._starts, self._ends = timing.starts[self.rows], timing.ends[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> Numbers:
        values: Numbers = getattr(self._attempts, name)
        return values[self.rows]

    @cached_property
    def _share(self) -> Numbers | float:
        """How much of each is in the period."""
        if self._period.is_all_time:
            return 1.0
        within = np.minimum(self._ends, self._period.until) - np.maximum(self._starts, self._period.since)
        return np.where(self._ends > self._starts, ratio(within, self._ends - self._starts), 1.0)

    @cached_property
    def _hours(self) -> Numbers:
        return self.column("run_s") * (self._share / HOUR)

    @cached_property
    def core_hours(self) -> Numbers:
        return self._hours * self.column("cpus")

    @cached_property
    def gpu_hours(self) -> Numbers:
        return self._hours * self.column("gpus")

    @cached_property
    def units(self) -> Numbers:
        """As they were charged or, where the log does not say, at the dataset's rates."""
        charged: Numbers = self.column("units").astype(float) * self._share
        if not self._terms or self._terms.units_per_core_hour is None:
            return charged
        priced = self.core_hours * self._terms.units_per_core_hour
        if self._terms.units_per_gpu_hour:
            priced += self.gpu_hours * self._terms.units_per_gpu_hour
        return np.where(np.isnan(charged), priced, charged)

    def hours_by_step(self, resource: Resource, edges: Numbers) -> Numbers:
        """Suspended time does not count."""
        seconds, lengths = self.column(resource) * self.column("run_s"), self._ends - self._starts
        if len(self) and not known_in(seconds + lengths):
            return np.full(len(edges) - 1, np.nan)
        held = np.flatnonzero((seconds > 0) & (lengths > 0))
        return Overlaps(self._starts[held], self._ends[held], edges).integral(seconds[held] / lengths[held]) / HOUR
