"""A replay's waits as figures, and figures as words."""

import numpy as np

from gridconsole.client.accounting import format_cell
from gridconsole.ledger.table import Numbers, Table
from gridconsole.scheduler.replay import SLOWDOWN_FLOOR_S
from gridconsole.whatif.result import ReplayRunOut, ReplayWaitsOut
from gridconsole.whatif.simulation import Simulation, utilisation
from gridconsole.whatif.workload import Workload


def waits(wait_s: Numbers, run_s: Numbers) -> ReplayWaitsOut:
    """Jobs whose wait is NaN are passed over."""
    if not (ran := ~np.isnan(wait_s)).any():
        return ReplayWaitsOut()
    median, p90, longest = np.quantile(wait_s[ran], (0.5, 0.9, 1)).tolist()
    return ReplayWaitsOut(
        jobs=int(ran.sum()),
        mean_wait_s=float(wait_s[ran].mean()),
        median_wait_s=median,
        p90_wait_s=p90,
        max_wait_s=longest,
        mean_bounded_slowdown=float(bounded_slowdown(wait_s[ran], run_s[ran]).mean()),
    )


def bounded_slowdown(wait_s: Numbers, run_s: Numbers) -> Numbers:
    return np.maximum(1.0, (wait_s + run_s) / np.maximum(run_s, SLOWDOWN_FLOOR_S))


def waits_among(simulation: Simulation, rows: Numbers) -> ReplayWaitsOut:
    return waits(simulation.wait_s[rows], simulation.run_s[rows])


def run_of(simulation: Simulation) -> ReplayRunOut:
    return ReplayRunOut(
        **waits(simulation.wait_s, simulation.run_s).model_dump(),
        refused=len(simulation.refusals),
        cut_short=int(simulation.cut_short.sum()),
        utilisation=simulation.utilisation,
        gpu_utilisation=simulation.gpu_utilisation,
    )


def real_run(workload: Workload, cpus: int, gpus: int) -> ReplayRunOut:
    every = Table.joined([workload.earlier, workload.jobs])
    found = ReplayRunOut(**waits(workload.jobs.wait_s, workload.jobs.run_s).model_dump())
    if not np.isnan(every.started).any():
        found.utilisation = utilisation(workload, every.started, every.run_s, every.asked_cpus, cpus)
        if gpus:
            found.gpu_utilisation = utilisation(workload, every.started, every.run_s, np.ceil(every.gpus), gpus)
    return found


def change(before: float | None, after: float | None) -> float | None:
    """As a fraction. None from nothing to something."""
    if before is None or after is None or (after and not before):
        return None
    return after / before - 1 if before else 0.0


def span(seconds: float | None) -> str:
    return format_cell(seconds, "seconds")


def share(fraction: float) -> str:
    return format_cell(fraction, "share")
