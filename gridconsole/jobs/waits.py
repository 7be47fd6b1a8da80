"""Whether what a job waits for has happened, may yet, or never will. The controller and "why" both ask here."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from gridconsole.formats.indices import merged, without
from gridconsole.jobs.models import Attempt, Dependency, Job

When = Dependency.Condition
_ENDS = [Attempt.State.COMPLETED, Attempt.State.FAILED, Attempt.State.CANCELLED]
_STATES_THAT_MEET: dict[str, list[Attempt.State]] = {
    When.SUCCEEDED: [Attempt.State.COMPLETED],
    When.FAILED: [Attempt.State.FAILED, Attempt.State.CANCELLED],
    When.ENDED: _ENDS,
    When.STARTED: [Attempt.State.RUNNING, *_ENDS],
}
_VERBS: dict[str, str] = {When.SUCCEEDED: "succeed", When.FAILED: "fail", When.ENDED: "end", When.STARTED: "start"}
_IDS_PER_QUERY = 500
_MOST_WINDOWS = 10


class Upstream(NamedTuple):
    """Columns of the job that is awaited."""

    id: int
    pool_id: int
    state: str
    started_at: datetime | None
    finished_at: datetime | None
    is_stranded: bool
    task_count: int
    queued: int
    parked: int
    running: int
    completed: int
    failed: int

    @property
    def is_still(self) -> bool:
        """Nothing more will come of it, unless someone retries something."""
        return bool(self.finished_at) or (self.is_stranded and not self.running and self.queued == self.parked)

    @property
    def milestones(self) -> tuple[object, ...]:
        """All that a wait for the whole job turns on."""
        return self.started_at, self.finished_at, self.is_stranded, self.is_still


class Wait(NamedTuple):
    when: str
    by_task: bool
    task: int | None
    upstream: Upstream

    @property
    def is_for_tasks(self) -> bool:
        return self.by_task or self.task is not None

    @property
    def wish(self) -> str:
        """It completes "It waits for ..."."""
        part = "the same task of " if self.by_task else "" if self.task is None else f"task {self.task} of "
        return f"{part}job {self.upstream.id} to {_VERBS[self.when]}"

    @property
    def why_never(self) -> str:
        upstream = self.upstream
        if not upstream.finished_at:
            return "that job can never run to its end" if upstream.is_stranded else "that task has ended otherwise"
        if upstream.state == Job.State.COMPLETED and upstream.completed < upstream.task_count:
            return "some of that job's tasks were cancelled"
        return "that job was cancelled" if upstream.state == Job.State.CANCELLED else f"that job has {upstream.state}"


class Verdict(NamedTuple):
    free: list[range]
    hopeless: list[range]
    pending: list[Wait]
    unmeetable: list[Wait]
    rows_read: int

    @property
    def cause(self) -> str:
        """Why some are hopeless."""
        return f"it waits for {self.unmeetable[0].wish}, but {self.unmeetable[0].why_never}"


def upstreams(ids: Collection[int]) -> Iterator[Upstream]:
    ordered = sorted(ids)
    for first in range(0, len(ordered), _IDS_PER_QUERY):
        rows = Job.objects.filter(id__in=ordered[first : first + _IDS_PER_QUERY]).order_by()
        yield from map(Upstream._make, rows.values_list(*Upstream._fields))


def of_jobs(job_ids: Collection[int]) -> dict[int, list[Wait]]:
    columns = "job_id", "when", "by_task", "task", *(f"upstream__{name}" for name in Upstream._fields)
    found = defaultdict(list)
    rows = Dependency.objects.filter(job__in=job_ids).order_by("id").values_list(*columns)
    for job_id, when, by_task, task, *upstream in rows:
        found[job_id].append(Wait(when, by_task, task, Upstream(*upstream)))
    return found


def judge(blocked: list[range], waits: list[Wait], *, any_will_do: bool) -> Verdict:
    unmet_by_all, unmet_by_any, never_by_any = blocked if waits else [], set[range](), set[range]()
    pending, unmeetable, rows_read = list[Wait](), list[Wait](), len(waits)
    for wait in waits:
        met, is_final = _met_by_task(wait, blocked) if wait.by_task else _met_at_once(wait, blocked)
        rows_read += sum(map(len, met)) if wait.by_task else 0
        if met:
            unmet_by_all = without(unmet_by_all, met)
        if unmet := without(blocked, met):
            unmet_by_any.update(unmet)
            never_by_any.update(unmet if is_final else ())
            (unmeetable if is_final else pending).append(wait)
    if any_will_do:
        hopeless = [] if pending else unmet_by_all
        return Verdict(without(blocked, unmet_by_all), hopeless, pending, unmeetable, rows_read)
    return Verdict(without(blocked, merged(unmet_by_any)), merged(never_by_any), pending, unmeetable, rows_read)


def _met_at_once(wait: Wait, blocked: list[range]) -> tuple[list[range], bool]:
    """The tasks for which it is met, and whether there will be no more."""
    upstream = wait.upstream
    if upstream.finished_at and wait.when in (When.ENDED, When.STARTED):
        return blocked, True
    if wait.task is not None:
        attempt = Attempt.objects.filter(job=upstream.id, task_index=wait.task, current=True)
        state = attempt.values_list("state", flat=True).first()
        return blocked if state in _STATES_THAT_MEET[wait.when] else [], upstream.is_still or state in _ENDS
    match wait.when:
        case When.SUCCEEDED:
            is_met = bool(upstream.finished_at) and upstream.completed == upstream.task_count
        case When.FAILED:  # One that was cancelled before it began, as a skipped step is, has not failed.
            has_run = upstream.started_at or upstream.failed
            is_met = bool(upstream.finished_at and has_run) and upstream.completed < upstream.task_count
        case _:
            is_met = wait.when == When.STARTED and upstream.started_at is not None
    return blocked if is_met else [], upstream.is_still or (upstream.is_stranded and wait.when != When.STARTED)


def _met_by_task(wait: Wait, blocked: list[range]) -> tuple[list[range], bool]:
    upstream = wait.upstream
    if upstream.finished_at and wait.when in (When.ENDED, When.STARTED):
        return blocked, True
    attempts = Attempt.objects.filter(job=upstream.id, state__in=_STATES_THAT_MEET[wait.when], current=True)
    # Progress is mostly in the last runs. Those before are stragglers, and one query covers them all.
    early, windows = blocked[:-_MOST_WINDOWS], blocked[-_MOST_WINDOWS:]
    windows += [range(early[0].start, early[-1].stop)] if early else []
    within = (attempts.filter(task_index__gte=each.start, task_index__lt=each.stop) for each in windows)
    indices = (index for each in within for index in each.values_list("task_index", flat=True))
    return merged(range(index, index + 1) for index in indices), upstream.is_still
