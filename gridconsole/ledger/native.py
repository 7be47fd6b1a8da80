"""A native pool's finished jobs, as records."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.formats.limits import OUT_OF_MEMORY, OUT_OF_TIME
from gridconsole.jobs.models import Attempt, TaskRange
from gridconsole.jobs.queue_limits import time_limit_in
from gridconsole.ledger.eligibility import eligible_times
from gridconsole.policy.document import Queue
from gridconsole.policy.models import PolicyVersion
from gridconsole.pools.models import Node, Pool

JOB_COLUMNS = (
    *("id", "pool__name", "owner__username", "project__name", "name", "queue", "former_pools", "task_count", "indices"),
    *("submitted_at", "start_after", "after_any", "moved_at", "started_at", "finished_at"),
    *("nodes", "cpus", "gpus", "memory_mb", "time_limit_s", "exclusive"),
    *("copied__whole_as_of", "copied__partly_as_of", "copied__next_task"),
)
_ATTEMPT_COLUMNS = (
    *("job_id", "task_index", "state", "current", "started_at", "ended_at", "exit_code", "reason"),
    *("node_id", "node_names", "slot", "cpus", "gpu_uuids", "cpu_s", "peak_memory_mb", "gpu_percent", "suspended_s"),
)
Row = Any  # A named tuple of such columns.
_OUTCOMES = {
    "completed": Outcome.COMPLETED,
    "failed": Outcome.FAILED,
    "cancelled": Outcome.CANCELLED,
    "lost": Outcome.NODE_FAIL,
    "evicted": Outcome.PREEMPTED,
}
# An agent says which limit it enforced only in these words.
_LIMITS = {OUT_OF_TIME: Outcome.TIMEOUT, OUT_OF_MEMORY: Outcome.OUT_OF_MEMORY}
_NO_QUEUE = Queue(name="none")


class _Queues:
    """A pool's, as they were at any time."""

    def __init__(self, pool: str) -> None:
        versions = PolicyVersion.objects.filter(pool__name=pool).order_by("number").values_list("id", "created_at")
        self._ids, self._times = [each[0] for each in versions], [each[1].timestamp() for each in versions]
        self._read: dict[int, dict[str, Queue]] = {0: {}}

    def at(self, moment: float, name: str) -> Queue:
        if (count := bisect_right(self._times, moment)) not in self._read:
            queues = PolicyVersion.objects.get(id=self._ids[count - 1]).document.get("queues", [])
            self._read[count] = {each["name"].lower(): Queue.model_validate(each) for each in queues}
        return self._read[count].get(name.lower(), _NO_QUEUE)

    def units(self, name: str, start: float, end: float, cpus: int, gpus: int) -> float:
        """A change of rates applies to the rest of a run, as it does in the pool's own books."""
        changes = self._times[bisect_right(self._times, start) : bisect_right(self._times, end)]
        units = 0.0
        for since, until in pairwise([start, *changes, end]):
            rates = self.at(since, name)
            units += (until - since) / 3600 * (cpus * rates.units_per_core_hour + gpus * rates.units_per_gpu_hour)
        return units


class Copier:
    """Reads what has not been copied of some finished jobs."""

    def __init__(self, jobs: Sequence[Row]) -> None:
        self._jobs = {job.id: job for job in jobs}
        self._queues = {name: _Queues(name) for name in Pool.objects.values_list("name", flat=True)}
        eligible = eligible_times(jobs)
        self._asked = {job.id: self._as_asked(job, eligible[job.id]) for job in jobs}

    def records(self, job_ids: Sequence[int], tasks: range) -> defaultdict[int, list[Record]]:
        found = defaultdict(list)
        for job, record in (*self._attempts(job_ids, tasks), *self._never_run(job_ids, tasks)):
            found[job.id].append(record)
        return found

    def _as_asked(self, job: Row, eligible: datetime | None) -> Record:
        queue = self._queues[job.pool__name].at((job.moved_at or job.submitted_at).timestamp(), job.queue)
        return Record(
            str(job.id),
            outcome=Outcome.CANCELLED,
            ran=False,
            submitted=job.submitted_at.timestamp(),
            eligible=eligible.timestamp() if eligible else None,
            ended=job.finished_at.timestamp(),
            time_limit_s=job.time_limit_s,
            took_default=job.time_limit_s == time_limit_in(queue, None) if job.time_limit_s else None,
            requested_cpus=job.nodes * job.cpus,
            nodes=job.nodes,
            gpus=job.nodes * job.gpus,
            memory_mb=job.memory_mb and job.nodes * job.memory_mb,
            pool=job.pool__name,
            queue=job.queue,
            project=job.project__name or "",
            user=job.owner__username,
            name=job.name,
        )

    def _attempts(self, job_ids: Sequence[int], tasks: range) -> Iterator[tuple[Row, Record]]:
        rows = Attempt.objects.filter(job__in=job_ids, task_index__range=(tasks[0], tasks[-1]), ended_at__isnull=False)
        for attempt in rows.values_list(*_ATTEMPT_COLUMNS, named=True):
            job = self._jobs[attempt.job_id]
            is_copied = job.copied__whole_as_of and attempt.ended_at < job.copied__whole_as_of
            if not is_copied and (attempt.started_at or attempt.current):
                yield job, self._of_attempt(job, attempt)

    def _of_attempt(self, job: Row, attempt: Row) -> Record:
        outcome, ended = _OUTCOMES[attempt.state], attempt.ended_at.timestamp()
        if outcome is Outcome.FAILED:
            outcome = next((limit for words, limit in _LIMITS.items() if words in attempt.reason), outcome)
        task, pool = _task(job, attempt.task_index), self._pool_of(job, attempt)
        record = replace(self._asked[job.id], task=task, outcome=outcome, ended=ended, pool=pool)
        record.exit_code = attempt.exit_code
        if attempt.started_at:
            started, queues = attempt.started_at.timestamp(), self._queues[pool]
            names = attempt.node_names.split(",")
            cpus, gpus = len(names) * attempt.cpus, len(names) * len([*filter(None, attempt.gpu_uuids.split(","))])
            if names[1:] and not attempt.slot and (job.exclusive or queues.at(started, job.queue).exclusive):
                cpus = sum(self._node_cpus.get(name) or attempt.cpus for name in names)
            record.ran, record.started, record.run_s = True, started, ended - started
            record.nodes, record.cpus, record.gpus, record.cpu_s = len(names), cpus, gpus, attempt.cpu_s
            # Only the fullest node's is stored, and it is that which a request for each node must cover.
            record.peak_memory_mb = attempt.peak_memory_mb and len(names) * attempt.peak_memory_mb
            record.units = queues.units(job.queue, started, ended, cpus, gpus)
            if 0 < attempt.suspended_s <= ended - started:
                record.run_s = ended - started - attempt.suspended_s
                record.units *= record.run_s / (ended - started)
            record.gpu_busy = None if attempt.gpu_percent is None else attempt.gpu_percent / 100
            if record.eligible and record.eligible > started:
                record.eligible = None
        return record

    def _pool_of(self, job: Row, attempt: Row) -> str:
        """What a job used before it moved stays with the pool where it did so."""
        if not job.moved_at or attempt.ended_at > job.moved_at:
            return str(job.pool__name)
        likely = (self._node_pools[attempt.node_id], *reversed(job.former_pools))
        return str(next((name for name in likely if name in job.former_pools and name in self._queues), job.pool__name))

    def _never_run(self, job_ids: Sequence[int], tasks: range) -> Iterator[tuple[Row, Record]]:
        """Those that were cancelled while they waited, for their first run or for another."""
        spans = TaskRange.objects.filter(job__in=job_ids, stop__gt=tasks.start, first__lt=tasks.stop)
        for job_id, first, stop, attempts in spans.values_list("job_id", "first", "stop", "attempts"):
            job = self._jobs[job_id]
            if attempts or not job.copied__whole_as_of:
                for index in range(max(first, tasks.start), min(stop, tasks.stop)):
                    yield job, replace(self._asked[job_id], task=_task(job, index))

    @cached_property
    def _node_cpus(self) -> dict[str, int]:
        return dict(Node.objects.values_list("name", "cpus"))

    @cached_property
    def _node_pools(self) -> dict[int, str]:
        return dict(Node.objects.values_list("id", "pool__name"))


def _task(job: Row, index: int) -> int | None:
    return index if job.task_count > 1 or job.indices else None
