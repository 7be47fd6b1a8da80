"""One mirrored job's tasks, as news changes them. It does no I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from gridconsole.bridge_protocol import ENDED, Run, Tasks
from gridconsole.bridges.rows import moment
from gridconsole.formats.indices import count_of, merged, overlapping, parse_indices, without
from gridconsole.jobs.models import Job, TaskRange

Standing = TaskRange.Standing
_STANDINGS = {
    "queued": Standing.READY,
    "blocked": Standing.BLOCKED,
    "held": Standing.HELD,
    "cancelled": Standing.CANCELLED,
    "failed": Standing.FAILED,
    "completed": Standing.COMPLETED,
}
_COUNTED_AS = {Standing.CANCELLED: "cancelled", Standing.FAILED: "failed", Standing.COMPLETED: "completed"}
_REQUEUED = "The scheduler put it back in the queue."


@dataclass
class Latest:
    """A task's latest attempt."""

    index: int
    number: int
    state: str
    current: bool
    started_at: datetime
    ended_at: datetime | None = None
    reason: str = ""
    id: int | None = None  # Until it is stored.
    has_paths: bool = False
    run: Run | None = None  # What the news says of it, if anything.
    is_changed: bool = False


class TaskBook:
    def __init__(
        self, runs: list[range], counts: Counter[str], spans: Iterable[tuple[range, int, str]], latest: Iterable[Latest]
    ) -> None:
        """`latest` need cover only the tasks that the news will name."""
        self.runs = runs
        self.spans: dict[tuple[int, str], list[range]] = {}
        for run, standing, reason in spans:
            self.spans.setdefault((standing, reason), []).append(run)
        self.spans = {key: merged(each) for key, each in self.spans.items()}
        self._first_spans = dict(self.spans)
        self._of_attempts = counts - self._in_spans()
        self._latest = {each.index: each for each in latest}
        self.attempts = list(self._latest.values())

    @property
    def has_new_spans(self) -> bool:
        return self.spans != self._first_spans

    def _in_spans(self) -> Counter[str]:
        counts = Counter[str]()
        for (standing, _), runs in self.spans.items():
            counts[_COUNTED_AS.get(Standing(standing), "queued")] += count_of(runs)
        return counts

    def _standing(self, *standings: Standing) -> int:
        return sum(count_of(runs) for (standing, _), runs in self.spans.items() if standing in standings)

    def progress(self) -> dict[str, object]:
        """As the job's columns."""
        counts, held = self._of_attempts + self._in_spans(), self._standing(Standing.HELD)
        if counts["queued"] or counts["running"]:
            is_held = 0 < held == counts["queued"]
            state = Job.State.HELD if is_held else Job.State.RUNNING if counts["running"] else Job.State.QUEUED
        else:
            state = next(
                (each for each in (Job.State.CANCELLED, Job.State.FAILED) if counts[each]), Job.State.COMPLETED
            )
        amounts = {name: counts[name] for name in ("queued", "running", *ENDED)}
        return {"state": state.value, "parked": held + self._standing(Standing.BLOCKED), **amounts}

    def take(self, news: Iterable[Tasks], now: datetime) -> None:
        ran: list[range] = []
        for tasks in news:
            runs = parse_indices(tasks.indices)
            if tasks.run:
                self._take_run(runs[0].start, tasks, tasks.run, now)
                ran.append(runs[0][:1])
            elif tasks.state != "running":
                self._settle(ran)
                self._take_span(runs, tasks, now)
        self._settle(ran)

    def _settle(self, ran: list[range]) -> None:
        """Those that have an attempt leave their spans all at once, since there may be thousands."""
        if ran:
            self.runs = merged([*self.runs, *ran])
            self._take_out(merged(run for run in ran if self._latest[run.start].current))
            ran.clear()

    def _take_out(self, runs: list[range]) -> None:
        self.spans = {key: left for key, each in self.spans.items() if (left := without(each, runs))}

    def _current_among(self, runs: list[range]) -> Iterator[Latest]:
        for index, latest in self._latest.items():
            if latest.current and overlapping(runs, range(index, index + 1)):
                yield latest

    def _take_span(self, runs: list[range], tasks: Tasks, now: datetime) -> None:
        self.runs, attempted = merged([*self.runs, *runs]), []
        for latest in self._current_among(runs):
            if tasks.state not in ENDED:
                self._supersede(latest, now)
                continue
            attempted.append(range(latest.index, latest.index + 1))
            if latest.state == "running":
                self._change(latest, tasks.state, tasks.reason, now)
        runs, key = without(runs, merged(attempted)), (int(_STANDINGS[tasks.state]), tasks.reason)
        self._take_out(runs)
        if runs:
            self.spans[key] = merged([*self.spans.get(key, ()), *runs])

    def _take_run(self, index: int, tasks: Tasks, run: Run, now: datetime) -> None:
        latest, started_at = self._latest.get(index), moment(run.started_at)
        state = tasks.state if tasks.state in ENDED else "running"
        if latest and started_at < latest.started_at:
            return
        if latest is None or started_at > latest.started_at:
            if latest and latest.current:
                self._supersede(latest, started_at)
            latest = self._latest[index] = Latest(index, latest.number + 1 if latest else 1, state, False, started_at)
            self.attempts.append(latest)
        ended_at = None if state == "running" else now if run.ended_at is None else moment(run.ended_at)
        self._change(latest, state, tasks.reason, ended_at)
        latest.run = run

    def _change(self, latest: Latest, state: str, reason: str, ended_at: datetime | None) -> None:
        self._of_attempts[latest.state] -= latest.current
        self._of_attempts[state] += 1
        latest.state, latest.reason, latest.ended_at, latest.current = state, reason, ended_at, True
        latest.is_changed = True

    def _supersede(self, latest: Latest, at: datetime) -> None:
        self._of_attempts[latest.state] -= 1
        if latest.state == "running":
            latest.state, latest.reason, latest.ended_at = "evicted", _REQUEUED, at
        latest.current, latest.is_changed = False, True
