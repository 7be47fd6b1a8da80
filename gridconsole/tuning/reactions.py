"""How the same jobs would have been submitted after a change. Every one keeps its whole run time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridconsole.formats.text import counted
from gridconsole.ledger.table import Labels, Numbers, Table
from gridconsole.tuning import adjustments
from gridconsole.tuning.adjustments import GENERAL_QUEUE, Adjustment
from gridconsole.tuning.usage import Usage


class Reaction(NamedTuple):
    jobs: Table
    aimed: Numbers  # A mask of those that the change is meant to help.
    aimed_at: str
    moved: int = 0
    cut_short: int = 0
    cautions: tuple[str, ...] = ()


def reaction_to(change: Adjustment, usage: Usage) -> Reaction:
    everyone = Reaction(usage.jobs, np.ones(len(usage.jobs), bool), "all jobs")
    match change:
        case adjustments.ShortQueue():
            return _to_short_queue(change, usage)
        case adjustments.DevelopmentLimits():
            return _to_development_limits(change, usage)
        case adjustments.DefaultTime():
            return _to_default_time(change, usage, everyone)
        case adjustments.SharedNodes():
            caution = "Run times are as they were. Jobs that share a node can slow each other, or need more memory."
            return everyone._replace(cautions=(caution,))
        case adjustments.NewOrder():
            return everyone
        case adjustments.GpuReservation():
            cautions = ("A job that borrows reserved cores can be evicted, and then starts again.",) * change.lend
            if change.direction == "more":
                return Reaction(usage.jobs, usage.uses_gpus, "GPU jobs", cautions=cautions)
            return Reaction(usage.jobs, ~usage.uses_gpus, "jobs without GPUs", cautions=cautions)


def _to_short_queue(change: adjustments.ShortQueue, usage: Usage) -> Reaction:
    jobs, is_narrow = usage.jobs, usage.jobs.asked_cpus <= change.max_cpus
    rows = usage.in_queue(change.beside) & is_narrow & ~usage.gave_no_time & (jobs.time_limit_s <= change.max_time_s)
    if not usage.policy.queues:
        jobs = sent(jobs, ~rows, GENERAL_QUEUE)
    # One that gives neither a queue nor a time is put in the queue with the highest priority, and gets its time.
    caught = is_narrow & usage.gave_no_time & (jobs.run_s > change.max_time_s) & usage.is_pool
    cautions = (
        "Jobs that fit it are taken to use it. Those that name no queue will; other users have to be told.",
        "A small job that names no queue and gives no time limit will go there too, and be ended at its longest time.",
        *_must_ask(caught),
    )
    # Where there were no queues, it surely named none. It then competes with the jobs that the queue is for.
    moved = rows | (is_narrow & usage.gave_no_time & ~caught & (usage.is_pool and not usage.policy.queues))
    jobs = sent(jobs, moved, change.name_in(usage.policy))
    return Reaction(jobs, rows, "short, small jobs", int(moved.sum()), int(caught.sum()), cautions)


def _to_development_limits(change: adjustments.DevelopmentLimits, usage: Usage) -> Reaction:
    jobs, cpus, members = usage.jobs, usage.jobs.asked_cpus, usage.in_queue(change.queue.name)
    is_long = jobs.run_s > change.max_time_s
    staying = members & ~is_long & (cpus <= change.max_cpus)
    jobs = _asking(jobs, members, np.where(staying, np.fmin(jobs.time_limit_s, change.max_time_s), jobs.time_limit_s))
    leaving = members & ~staying
    others = [each for each in usage.policy.queues if each.name != change.queue.name and each.open]
    for queue in sorted(others, key=lambda each: -usage.in_queue(each.name).sum()):
        fits = np.fmax(jobs.time_limit_s, jobs.run_s) <= (queue.max_time_s or np.inf)
        fits &= ((queue.min_cpus or 0) <= cpus) & (cpus <= (queue.max_cpus or np.inf))
        if not (queue.users or queue.projects):
            jobs, leaving = sent(jobs, leaving & fits, queue.name), leaving & ~fits
    moved, caught = int((members & ~staying & ~leaving).sum()), usage.took_default_of(change.queue) & is_long
    cautions = (
        f"Users are taken to know which jobs fit: they ask for less time for those, and send {counted(moved, 'job')} "
        "to another queue. A job that asks this one for too much will be refused.",
        *_must_ask(caught),
    )
    return Reaction(jobs, staying, "development jobs", moved, int(caught.sum()), cautions)


def _to_default_time(change: adjustments.DefaultTime, usage: Usage, everyone: Reaction) -> Reaction:
    jobs, takers = usage.jobs, usage.took_default_of(change.queue)
    caught = takers & (jobs.run_s > change.default_time_s)
    jobs = _asking(jobs, takers, np.where(caught, jobs.time_limit_s, change.default_time_s))
    return everyone._replace(jobs=jobs, cut_short=int(caught.sum()), cautions=_must_ask(caught))


def _must_ask(caught: Numbers) -> tuple[str, ...]:
    if not caught.any():
        return ()
    some = counted(int(caught.sum()), "job")
    return (f"{some} gave no time and ran longer than this allows. The replay has them ask, and does not kill them.",)


def sent(jobs: Table, rows: Numbers, queue: str) -> Table:
    names = list(dict.fromkeys([*jobs.queue.names, queue]))
    return replace(jobs, queue=Labels(np.where(rows, names.index(queue), jobs.queue.codes), names))


def _asking(jobs: Table, rows: Numbers, limit_s: Numbers) -> Table:
    limits_s, took_default = np.where(rows, limit_s, jobs.time_limit_s), np.where(rows, 0, jobs.took_default)
    return replace(jobs, time_limit_s=limits_s, took_default=took_default)
