"""Jobs under a policy on a machine, and the questions that evidence and reactions both ask of them."""

from dataclasses import dataclass

import numpy as np

from gridconsole.jobs.queue_limits import time_limit_in
from gridconsole.ledger.table import Numbers, Table
from gridconsole.policy.document import PolicyDocument, Queue


@dataclass(frozen=True)
class Usage:
    jobs: Table  # That ran, in the order they came.
    policy: PolicyDocument
    cpus: int  # Of the whole machine.
    gpus: int
    is_pool: bool  # Whether the jobs were submitted here, and so may have left the choice of queue to the console.

    @property
    def core_s(self) -> Numbers:
        return np.nan_to_num(self.jobs.cpus * self.jobs.run_s)

    @property
    def uses_gpus(self) -> Numbers:
        return self.jobs.gpus > 0

    def in_queue(self, name: str) -> Numbers:
        """In a policy that has no queues, every job."""
        if not self.policy.queues:
            return np.ones(len(self.jobs), bool)
        codes = [code for code, each in enumerate(self.jobs.queue.names) if each.lower() == name.lower()]
        return np.isin(self.jobs.queue.codes, codes)

    def took_default_of(self, queue: Queue) -> Numbers:
        """Where the log does not say, those whose time limit is the default."""
        said, limit_s = self.jobs.took_default, self.jobs.time_limit_s
        seems_so = np.isnan(said) & (limit_s == (time_limit_in(queue, None) or np.nan))
        return self.in_queue(queue.name) & ((said == 1) | seems_so)

    @property
    def gave_no_time(self) -> Numbers:
        return (self.jobs.took_default == 1) | np.isnan(self.jobs.time_limit_s)
