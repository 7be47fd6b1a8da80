"""One period's jobs and usage, with the figures that several sections share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridconsole.accounting.arithmetic import Distribution, Groups, ratio, total
from gridconsole.accounting.capacity import Resource
from gridconsole.accounting.periods import Period, Steps, steps_of
from gridconsole.accounting.runs import Runs
from gridconsole.accounting.scope import Scope
from gridconsole.formats.accounting.records import UNFINISHED, Outcome
from gridconsole.ledger.table import Labels, Numbers


class Use(NamedTuple):
    """Of cores or of GPUs, in each step."""

    hours: Numbers
    capacity: Numbers
    steps: Steps
    known_hours: Numbers  # How much of each step the history reaches. NaN if none.
    is_inferred: bool  # Its capacity is the most that jobs held at once.

    @property
    def mean_held(self) -> Numbers:
        return self.hours / self.known_hours

    @property
    def utilisation(self) -> Numbers:
        shares: Numbers = ratio(self.mean_held, self.capacity)
        return shares

    @property
    def is_measured(self) -> Numbers:
        """Whether each step's capacity is known."""
        return self.capacity * self.known_hours > 0

    @property
    def overall(self) -> float:
        """Over the measured steps."""
        measured = self.is_measured
        return float(ratio(total(self.hours[measured]), (self.capacity * self.known_hours)[measured].sum()))


class Selection:
    """Jobs belong to the period in which they were submitted, and usage to the one in which it took place."""

    def __init__(self, scope: Scope, period: Period | None = None) -> None:
        self.scope, self.period = scope, period or scope.period
        self._reading = scope.reading_for(self.period)
        jobs = self._reading.history.jobs
        chosen = self._reading.chosen(jobs)
        if not self.period.is_all_time:
            filed = jobs.filed
            chosen &= self.period.holds(filed) & (filed != 0)
        self.jobs = jobs if chosen.all() else jobs.take(chosen)
        self._groups: dict[str, Groups] = {}

    @cached_property
    def runs(self) -> Runs:
        attempts = self._reading.history.attempts
        return Runs(attempts, self._reading.timing, self._reading.chosen(attempts), self.period, self.scope.terms)

    @property
    def is_empty(self) -> bool:
        return not (len(self.jobs) or len(self.runs))

    @cached_property
    def extent(self) -> Period | None:
        """The period, with the history's own ends where it has none."""
        return self.period.closed_by(self.scope.span) if self.scope.span else None

    @cached_property
    def steps(self) -> Steps:
        return steps_of(self.extent, self.scope.zone, self.scope.filters.step)

    def jobs_by(self, grouping: str) -> Groups:
        if grouping not in self._groups:
            self._groups[grouping] = self._grouped(getattr(self.jobs, grouping))
        return self._groups[grouping]

    def runs_by(self, grouping: str) -> Groups:
        """It has the same names as `jobs_by`, in the same places."""
        return self._grouped(getattr(self._reading.history.attempts, grouping).take(self.runs.rows))

    def _grouped(self, labels: Labels) -> Groups:
        return Groups(labels.codes, [name or self.scope.unnamed for name in labels.names])

    @cached_property
    def outcomes(self) -> dict[Outcome, int]:
        counts = np.bincount(self.jobs.outcome, minlength=len(Outcome)).tolist()
        return {outcome: counts[outcome] for outcome in sorted(Outcome, key=lambda each: not each) if counts[outcome]}

    @cached_property
    def wait_s(self) -> Distribution:
        return Distribution(self.jobs.wait_s)

    @cached_property
    def run_s(self) -> Distribution:
        """That of a job which is still running is not yet known."""
        is_unfinished = np.logical_or.reduce([self.jobs.outcome == each.value for each in UNFINISHED])
        return Distribution(np.where(is_unfinished, np.nan, self.jobs.run_s))

    @cached_property
    def cpus(self) -> Distribution:
        return Distribution(np.where(self.jobs.ran, self.jobs.cpus, np.nan))

    @cached_property
    def run_over_requested(self) -> Distribution:
        return Distribution(ratio(self.run_s.values, self.jobs.time_limit_s))

    @cached_property
    def job_core_hours(self) -> Numbers:
        """The whole of each finished job's, wherever in time it falls."""
        return self.run_s.values * self.cpus.values / 3600

    @cached_property
    def core_use(self) -> Use:
        return self._use("cpus")

    @cached_property
    def gpu_use(self) -> Use:
        return self._use("gpus")

    def _use(self, resource: Resource) -> Use:
        scope, edges = self.scope, self.steps.edges
        known_hours = np.diff(np.clip(edges, *scope.reach)) / 3600
        hours = self.runs.hours_by_step(resource, edges)
        hours, known_hours = (np.where(known_hours > 0, each, np.nan) for each in (hours, known_hours))
        return Use(hours, scope.capacity(resource, edges), self.steps, known_hours, scope.is_inferred(resource))
