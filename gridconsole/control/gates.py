"""Letting tasks get in line once what they wait for has happened.

Verdicts come from the database alone, so a job in another pool is no different, and a new controller has nothing to
recover. What is kept here only says when to look again: after this controller has written an awaited job, or on each
tick for one that is another's.
"""

import heapq
from collections import defaultdict
from functools import partial
from itertools import islice

from gridconsole.accounts import audit
from gridconsole.control import single_tasks
from gridconsole.control.batch import Batch
from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Standing
from gridconsole.control.state import PoolState
from gridconsole.formats.indices import without
from gridconsole.jobs import waits
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.jobs.waits import Upstream, Wait
from gridconsole.pools.models import Intent

_JOBS_PER_STEP = 100
_AWAIT_RETRY_S = 0.25
_CHEAP_ROWS = 500
_REST_PER_ROW_S = 1e-4  # About ten times what one costs to read.


class Gates:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._awaited: dict[int, set[int]] = {}  # By the job that waits.
        self._waiters = defaultdict[int, set[int]](set)  # These two are by the job that is awaited.
        self._waiters_for_tasks = defaultdict[int, set[int]](set)
        self._seen: dict[int, Upstream] = {}
        self._elsewhere: set[int] = set()
        self._written: set[int] = set()
        self._alarms: list[tuple[float, int]] = []
        self._alarm_of: dict[int, float] = {}
        self._rests_until: dict[int, float] = {}

    @property
    def is_behind(self) -> bool:
        return bool(self._written or self._state.to_unblock)

    def committed(self, batch: Batch) -> None:
        for job in batch.jobs if self._awaited else ():
            if job.id in self._seen:
                self._written.add(job.id)
            if job.id not in self._state.jobs or not job.parking.counts[Standing.BLOCKED]:
                self._forget(job.id)

    def review(self, is_tick: bool) -> None:
        """At the start of a step, while the database agrees with memory."""
        state, due = self._state, self._state.to_unblock
        if suspects := self._written | (self._elsewhere if is_tick else set()):
            self._written = set()
            for upstream in waits.upstreams(suspects & self._seen.keys()):
                self._compare(upstream)
        while self._alarms and self._alarms[0][0] <= state.now:
            at, job_id = heapq.heappop(self._alarms)
            if self._alarm_of.get(job_id) == at:
                del self._alarm_of[job_id]
                due[job_id] = None
        jobs = []
        for job_id in list(islice(due, _JOBS_PER_STEP)):
            del due[job_id]
            if self._rests_until.get(job_id, 0.0) > state.now:
                self._wake_at(job_id, self._rests_until[job_id])
            elif (job := state.jobs.get(job_id)) and job.parking.counts[Standing.BLOCKED] and not job.is_cancelled:
                jobs += [] if job.id in state.aside.jobs else [job]
        found = waits.of_jobs([job.id for job in jobs]) if jobs else {}
        # Such a job looks finished until its own pool's controller has got to it.
        retried = set(
            Intent.objects.filter(action=Intent.Action.RETRY).values_list("job_id", flat=True) if jobs else ()
        )
        for job in jobs:
            self._watch(job.id, found[job.id])
            if retried.isdisjoint(self._awaited[job.id]):
                self._judge(job, found[job.id])
            else:
                self._wake_at(job.id, state.now + _AWAIT_RETRY_S)

    def _compare(self, upstream: Upstream) -> None:
        before = self._seen.get(upstream.id, upstream)
        self._seen[upstream.id] = upstream
        is_ours = upstream.pool_id == self._state.pool_id
        (self._elsewhere.discard if is_ours else self._elsewhere.add)(upstream.id)
        if upstream != before:
            self._state.to_unblock.update(dict.fromkeys(self._waiters_for_tasks.get(upstream.id, ())))
        if upstream.milestones != before.milestones:
            self._state.to_unblock.update(dict.fromkeys(sorted(self._waiters[upstream.id])))

    def _watch(self, job_id: int, its_waits: list[Wait]) -> None:
        if job_id in self._awaited:
            return
        self._awaited[job_id] = {each.upstream.id for each in its_waits}
        for each in its_waits:
            if each.upstream.id not in self._seen:
                self._compare(each.upstream)
            self._waiters[each.upstream.id].add(job_id)
            if each.is_for_tasks:
                self._waiters_for_tasks[each.upstream.id].add(job_id)

    def _forget(self, job_id: int) -> None:
        self._rests_until.pop(job_id, None)
        self._alarm_of.pop(job_id, None)
        for upstream_id in self._awaited.pop(job_id, ()):
            self._waiters[upstream_id].discard(job_id)
            self._waiters_for_tasks[upstream_id].discard(job_id)
            if not self._waiters[upstream_id]:
                del self._waiters[upstream_id], self._waiters_for_tasks[upstream_id], self._seen[upstream_id]
                self._elsewhere.discard(upstream_id)

    def _wake_at(self, job_id: int, at: float) -> None:
        if at < self._alarm_of.get(job_id, float("inf")):
            self._alarm_of[job_id] = at
            heapq.heappush(self._alarms, (at, job_id))

    def _judge(self, job: LiveJob, its_waits: list[Wait]) -> None:
        state, blocked = self._state, job.parking.runs(Standing.BLOCKED)
        verdict = waits.judge(blocked, its_waits, any_will_do=job.after_any)
        if verdict.rows_read > _CHEAP_ROWS:
            self._rests_until[job.id] = state.now + verdict.rows_read * _REST_PER_ROW_S
        if job.start_after is not None and job.start_after > state.now:
            self._wake_at(job.id, job.start_after)
        elif verdict.free:
            single_tasks.release(state, job, verdict.free)
        if verdict.hopeless and job.cancel_if_stranded:
            self._skip(job, verdict.hopeless, its_waits)
        left = job.parking.runs(Standing.BLOCKED)
        is_stranded = bool(verdict.hopeless and left) and not without(left, verdict.hopeless)
        if is_stranded != job.is_stranded:
            job.is_stranded = is_stranded
            state.job_changed(job)

    def _skip(self, job: LiveJob, hopeless: list[range], its_waits: list[Wait]) -> None:
        """A job that is only stranded may yet run, and fail, after a retry, so a wait for it is not given up."""
        hopeful = [each._replace(upstream=each.upstream._replace(is_stranded=False)) for each in its_waits]
        verdict = waits.judge(hopeless, hopeful, any_will_do=job.after_any)
        if verdict.hopeless:
            single_tasks.park(self._state, job, verdict.hopeless, Standing.CANCELLED, f"Skipped: {verdict.cause}.")
            self._state.batch.writes.append(partial(audit.record, CONSOLE, "skipped", "job", job.id, verdict.cause))
