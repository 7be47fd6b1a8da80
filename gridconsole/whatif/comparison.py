"""Two replays of the same jobs, side by side. Waits are compared only for jobs that ran in both."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from gridconsole.ledger.table import Numbers
from gridconsole.whatif.measures import waits, waits_among
from gridconsole.whatif.result import ReplayComparisonOut
from gridconsole.whatif.simulation import Simulation
from gridconsole.whatif.workload import Workload

NOTICED_S = 60


@dataclass(frozen=True, eq=False)
class Comparison:
    workload: Workload
    current: Simulation
    draft: Simulation

    @functools.cached_property
    def in_both(self) -> Numbers:
        return ~np.isnan(self.current.wait_s + self.draft.wait_s)

    @functools.cached_property
    def newly_refused(self) -> Numbers:
        return np.isnan(self.draft.wait_s) & ~np.isnan(self.current.wait_s)

    @functools.cached_property
    def newly_cut(self) -> Numbers:
        return self.draft.run_s < self.current.run_s

    @functools.cached_property
    def saved_s(self) -> Numbers:
        return np.nan_to_num(self.current.wait_s - self.draft.wait_s)

    @property
    def drops_work(self) -> bool:
        return bool(self.newly_refused.any() or self.newly_cut.any() or self.draft.earlier_dropped(self.current))

    @property
    def dropped_share(self) -> float:
        """Of the core-hours that the current setup runs."""
        cores, before = self.workload.jobs.asked_cpus, np.nan_to_num(self.current.run_s)
        return float((cores * (before - np.nan_to_num(self.draft.run_s)).clip(0)).sum() / (cores * before).sum())

    def same_work(self) -> Workload:
        """Only what the draft lets run. Turning jobs away shortens the others' waits under any policy."""
        jobs = replace(self.workload.jobs, run_s=self.draft.run_s)
        earlier = replace(self.workload.earlier, run_s=self.draft.earlier_run_s)
        return replace(
            self.workload, jobs=jobs.take(~np.isnan(jobs.run_s)), earlier=earlier.take(~np.isnan(earlier.run_s))
        )

    def figures(self, on_same_work: Simulation | None) -> ReplayComparisonOut:
        kept = self.in_both[~np.isnan(self.draft.wait_s)]
        return ReplayComparisonOut(
            current=waits_among(self.current, self.in_both),
            draft=waits_among(self.draft, self.in_both),
            same_work=on_same_work and waits(on_same_work.wait_s[kept], on_same_work.run_s[kept]),
            newly_refused=int(self.newly_refused.sum()),
            sooner=int((self.saved_s >= NOTICED_S).sum()),
            later=int((self.saved_s <= -NOTICED_S).sum()),
        )
