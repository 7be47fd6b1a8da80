"""The jobs of a period that can be replayed, in the order they arrived."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridconsole.ledger.table import Labels, Numbers, Table
from gridconsole.policy.document import PolicyDocument
from gridconsole.ui.refusals import Refusal

MAX_JOBS = 500_000
UNNAMED_QUEUE = "default"
NEVER_RAN, TOOK_NO_TIME = "never ran", "took no time"  # Such jobs kept no other waiting.


@dataclass(frozen=True, eq=False)
class Workload:
    """In both tables `submitted` is when a job was free to start, and `run_s` is at most its time limit."""

    jobs: Table  # Those that arrived in the period. Only they are counted.
    earlier: Table  # Those that were running or waiting when it began.
    since: float
    until: float
    left_out: dict[str, int]  # By reason.
    usual_limits: dict[str, int]  # By queue, in lower case. A job with that limit may have taken it as the default.

    @classmethod
    def of(
        cls,
        jobs: Table,
        since: float | None = None,
        until: float | None = None,
        *,
        current: PolicyDocument | None = None,
        is_native: bool = False,
        is_limited: bool = True,
    ) -> Self:
        """`current` tells who took the default time where the log does not. Read `jobs` with details, to order ties."""
        arrived, first, last = np.fmax(jobs.submitted, jobs.eligible), since or -math.inf, until or math.inf
        filed = np.where(np.isnan(arrived), jobs.filed, arrived)
        is_inside, is_usable, left_out = (filed >= first) & (filed < last), np.ones(len(jobs), bool), {}
        for reason, lacks in _gaps(jobs, is_native).items():
            if count := int(np.count_nonzero(lacks & is_usable & is_inside)):
                left_out[reason] = count
            is_usable &= ~lacks
        run_s = np.where(jobs.time_limit_s > 0, np.fmin(jobs.run_s, jobs.time_limit_s), jobs.run_s)
        is_earlier = is_usable & (arrived < first) & (jobs.started + run_s > first)
        if is_limited:
            check_count(int(np.count_nonzero(is_usable & is_inside | is_earlier)))
        jobs = replace(jobs, submitted=arrived, run_s=run_s, queue=jobs.queue if is_native else queues_of(jobs))
        inside, earlier = (_in_order(jobs.take(rows)) for rows in (is_usable & is_inside, is_earlier))
        began, ended = (float(inside.submitted[0]), float(inside.submitted[-1])) if len(inside) else (0.0, 0.0)
        queues = current.queues if current else []
        usual = {queue.name.lower(): queue.default_time_s for queue in queues if queue.default_time_s}
        return cls(inside, earlier, first if len(earlier) else began, ended, left_out, usual)

    @property
    def why_left_out(self) -> str:
        return ", ".join(f"{reason} ({count:,})" for reason, count in self.left_out.items())


def check_count(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise Refusal(f"That period has {jobs:,} jobs, and a replay takes at most {MAX_JOBS:,}. Choose a shorter one.")


def queues_of(jobs: Table) -> Labels:
    """Under names that a policy could give them."""
    spellings: dict[str, str] = {}
    names = (re.sub(r"[^A-Za-z0-9._-]", "_", name).lstrip("._-")[:100] or UNNAMED_QUEUE for name in jobs.queue.names)
    renamed = Labels.of(spellings.setdefault(name.lower(), name) for name in names)
    return Labels(renamed.codes[jobs.queue.codes], renamed.names)


def _gaps(jobs: Table, is_native: bool) -> dict[str, Numbers]:
    """A missing time limit is a gap only in a log where most jobs have one. Elsewhere it means no limit."""
    has_limit = jobs.time_limit_s > 0
    expects_limits = not is_native and 2 * np.count_nonzero(has_limit & jobs.ran) >= np.count_nonzero(jobs.ran)
    return {
        NEVER_RAN: ~jobs.ran,
        "no submit time": ~(jobs.submitted >= 0),
        TOOK_NO_TIME: jobs.run_s == 0,
        "no run time": ~(jobs.run_s > 0),
        "no number of cores": ~(jobs.asked_cpus > 0),
        "no time limit": ~has_limit & (jobs.took_default != 1) & expects_limits,
    }


def _in_order(jobs: Table) -> Table:
    """Of arrival, then of job number."""
    ids = jobs.job.pruned()
    by_number = sorted(range(len(ids.names)), key=lambda code: (len(ids.names[code]), ids.names[code]))
    return jobs.take(np.lexsort((jobs.task, np.argsort(by_number)[ids.codes], jobs.submitted)))
