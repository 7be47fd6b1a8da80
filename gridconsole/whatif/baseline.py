"""The policy that a draft is compared with."""

import numpy as np

from gridconsole.ledger.table import Numbers, Table
from gridconsole.policy.document import MAX_ENTRIES, PolicyDocument, Queue
from gridconsole.ui.inputs import MAX_DURATION_S
from gridconsole.whatif.machine import MAX_CPUS
from gridconsole.whatif.workload import queues_of

_ENOUGH_JOBS = 20
_DEFAULT_SHARE = 0.25  # Of a queue's jobs, with one limit, for that to be taken as its default.
_WHOLE_SHARE = 0.95
_ROUNDED_UP_SHARE = 0.1


def observed(jobs: Table) -> PolicyDocument:
    """Its busiest queues, with limits just wide enough for their jobs, in order of arrival with backfill."""
    ran = jobs.take(jobs.ran)
    queues = queues_of(ran)
    counts = np.bincount(queues.codes, minlength=len(queues.names))
    busiest = [code for code in np.argsort(-counts, kind="stable")[:MAX_ENTRIES].tolist() if counts[code]]
    return PolicyDocument(
        order="easy", queues=[_queue(queues.names[code], ran.take(queues.codes == code)) for code in busiest]
    )


def _queue(name: str, jobs: Table) -> Queue:
    limits = np.ceil(jobs.time_limit_s[jobs.time_limit_s > 0])
    longest = int(limits.max()) if 2 * len(limits) >= len(jobs) and limits.max() <= MAX_DURATION_S else None
    if longest and (jobs.run_s[~(jobs.time_limit_s > 0)] > longest).any():
        longest = None
    widest = int(np.nan_to_num(jobs.asked_cpus).max())
    return Queue(
        name=name,
        max_time_s=longest,
        default_time_s=_default_s(jobs, limits) if longest else None,
        max_cpus=widest if 0 < widest <= MAX_CPUS else None,
        exclusive=_gives_whole_nodes(jobs),
    )


def _default_s(jobs: Table, limits: Numbers) -> int | None:
    said = np.ceil(jobs.time_limit_s[(jobs.took_default == 1) & (jobs.time_limit_s > 0)])
    values, counts = np.unique(said if len(said) else limits, return_counts=True)
    is_common = len(limits) >= _ENOUGH_JOBS and counts.max() >= _DEFAULT_SHARE * len(limits)
    return int(values[counts.argmax()]) if len(said) or is_common else None


def _gives_whole_nodes(jobs: Table) -> bool:
    """Every job got as many cores a node, and some asked for fewer."""
    known = jobs.take((jobs.nodes > 0) & (jobs.cpus > 0) & (jobs.requested_cpus > 0))
    if len(known) < _ENOUGH_JOBS:
        return False
    each = known.cpus / known.nodes
    is_rounded_up = np.mean(known.cpus > known.requested_cpus) >= _ROUNDED_UP_SHARE
    return bool(is_rounded_up and np.mean(each == each.max()) >= _WHOLE_SHARE)
