"""A replay's waits as figures, and figures as words."""

import numpy as np

from gridconsole.client.accounting import format_cell
from gridconsole.ledger.table import Numbers, Table
from gridconsole.whatif.result import ReplayRunOut, ReplayWaitsOut
from gridconsole.whatif.simulation import Simulation, summarise, utilisation
from gridconsole.whatif.workload import Workload, cores_of


def waits(wait_s: Numbers, run_s: Numbers) -> ReplayWaitsOut:
    summary = summarise(wait_s, run_s)
    return ReplayWaitsOut(**summary._asdict()) if summary.jobs else ReplayWaitsOut()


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


def real_waits(workload: Workload) -> Numbers:
    """From when each was free to start, as in a replay. NaN where the log does not say."""
    return workload.jobs.wait_s


def real_run(workload: Workload, cpus: int, gpus: int) -> ReplayRunOut:
    every = Table.joined([workload.earlier, workload.jobs])
    found = ReplayRunOut(**waits(real_waits(workload), workload.jobs.run_s).model_dump())
    if not np.isnan(every.started).any():
        found.utilisation = utilisation(workload, every.started, every.run_s, cores_of(every), cpus)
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
