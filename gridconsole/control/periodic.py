"""HTCondor's periodic_hold, periodic_release and periodic_remove, judged for each task in a budgeted sweep."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain

from gridconsole.accounts import audit
from gridconsole.classad import Ad, Expression, is_true
from gridconsole.control import single_tasks
from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Standing
from gridconsole.control.state import PoolState
from gridconsole.formats.indices import common, format_indices, merged, without
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.scheduler import ads
from gridconsole.scheduler.causes import quoted

SWEEP_EVERY_S = 2.0
_BUDGET_S = 0.008  # For each tick.
_LEAST_PER_TICK = 8
_TOLD_APART = 1000  # Of a range of waiting tasks, where an expression reads ProcId.
_IDLE, _RUNNING, _HELD = 1, 2, 5
_BY_A_PERSON, _BY_POLICY = 1, 3

Subject = tuple[range, Ad]  # Tasks that the expressions cannot tell apart, and what they see of them.


class Sweep:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._steps: Iterator[None] | None = None
        self._began_at = 0.0

    def tick(self) -> None:
        state = self._state
        if self._steps is None:
            if not state.with_periodic or abs(state.now - self._began_at) < SWEEP_EVERY_S:
                return
            self._steps, self._began_at = self._round(), state.now
        until = time.perf_counter() + _BUDGET_S
        for count, _ in enumerate(self._steps):
            if count >= _LEAST_PER_TICK and time.perf_counter() > until:
                return
        self._steps = None

    def _round(self) -> Iterator[None]:
        for job_id in list(self._state.with_periodic):
            if job := self._state.jobs.get(job_id):
                yield from self._judge(job)
            else:
                self._state.with_periodic.discard(job_id)

    def _judge(self, job: LiveJob) -> Iterator[None]:
        """Tasks move on while it pauses between ticks, so a verdict counts only for those still as they were."""
        whole_ad, found = (
            ads.job_ad(job, job.request),
            defaultdict[tuple[str, tuple[object, object]], list[range]](list),
        )
        waiting, running = self._waiting(job), list(self._running(job))
        reads = ads.reachable(ads.reads_of(job.periodic.values()), whole_ad)
        for tasks, own in chain(_one_by_one(waiting) if {"procid", ads.ANYTHING} & reads else waiting, running):
            ad = {**whole_ad, **own, "servertime": int(self._state.now)}
            other = "release" if own["jobstatus"] == _HELD else "hold"
            for action in ("remove", other):
                if (test := job.periodic.get(action)) and is_true(test.evaluate(ad, now=self._state.now)):
                    found[action, (own["jobstatus"], own["numjobstarts"])].append(tasks)
                    break
            yield
        if found and self._state.jobs.get(job.id) is job and not job.is_cancelled:
            still = defaultdict[tuple[object, object], list[range]](list)
            for tasks, own in chain(self._waiting(job), self._running(job)):
                still[own["jobstatus"], own["numjobstarts"]].append(tasks)
            for (action, status), runs in found.items():
                self._act(job, action, common(merged(runs), merged(still[status])))

    def _waiting(self, job: LiveJob) -> list[Subject]:
        as_held = {"jobstatus": _HELD, "holdreasoncode": _BY_A_PERSON} if job.is_held else {}
        alike: list[Subject] = []
        waiting = [(range(each.first, each.stop), each.history) for each in job.tasks.ranges()]
        waiting += [(range(each.first, each.stop), each.history) for each in job.parking.spans(Standing.BLOCKED)]
        for tasks, history in waiting:
            since = job.waiting_since if history.attempts else job.submitted_at
            alike.append((tasks, {**_status(_IDLE, since, history.attempts), **as_held}))
        for span in job.parking.spans(Standing.HELD):
            own = {**_status(_HELD, job.held_at, span.history.attempts), "holdreasoncode": _BY_POLICY}
            alike.append((range(span.first, span.stop), own))
        return alike

    def _running(self, job: LiveJob) -> Iterator[Subject]:
        for claim in job.open_claims:
            for attempt in () if claim.is_member else claim.attempts.values():
                if (began := attempt.started_at) is not None and not job.parking.at(attempt.index):
                    own = _status(_RUNNING, began, attempt.number) | {"procid": attempt.index}
                    own |= dict.fromkeys(
                        ("jobcurrentstartdate", "jobcurrentstartexecutingdate", "shadowbday"), int(began)
                    )
                    yield (
                        range(attempt.index, attempt.index + 1),
                        own | {"remotewallclocktime": self._state.now - began},
                    )

    def _act(self, job: LiveJob, action: str, runs: list[range]) -> None:
        state, test = self._state, job.periodic[action]
        if action == "release":
            # As in HTCondor, a person's hold is not for an expression to undo.
            if runs := common(runs, job.parking.runs(Standing.HELD)):
                single_tasks.release(state, job, runs)
        else:
            if action == "hold":  # A release would otherwise let it past what it waits for.
                runs = without(runs, job.parking.runs(Standing.BLOCKED))
            if runs:
                _park(state, job, runs, action, test)
        if runs:
            verb = {"hold": "held", "release": "released", "remove": "cancelled"}[action]
            tasks = "" if job.task_count == 1 else f"tasks {format_indices(runs)[:100]}, "
            state.batch.writes.append(
                partial(audit.record, CONSOLE, verb, "job", job.id, f"{tasks}by periodic_{action}")
            )


def _one_by_one(alike: list[Subject]) -> Iterator[Subject]:
    """Lazily, since making them all at once would overrun a tick's budget."""
    return ((range(at, at + 1), {**own, "procid": at}) for run, own in alike for at in run[:_TOLD_APART])


def _park(state: PoolState, job: LiveJob, runs: list[range], action: str, test: Expression) -> None:
    if action == "hold":
        job.held_at = state.now
    standing, verb = (Standing.HELD, "Held") if action == "hold" else (Standing.CANCELLED, "Removed")
    single_tasks.park(state, job, runs, standing, f"{verb} because periodic_{action} became true: {quoted(test)}.")


def _status(status: int, since: float, starts: int) -> dict[str, int | float]:
    counts = dict.fromkeys(("numjobstarts", "jobruncount", "numshadowstarts"), starts)
    return {"jobstatus": status, "enteredcurrentstatus": int(since), "remotewallclocktime": 0.0, **counts}
