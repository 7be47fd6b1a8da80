"""Turning whole listings of a queue into what has changed, and noticing what has left it without a word."""

import functools
from collections.abc import Iterable, Iterator, Mapping

from gridagent.bridges.adapter import alike
from gridconsole.bridge_protocol import ENDED, JobNews, Tasks, TaskState
from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.formats.indices import merged, parse_indices, without

VANISHED = "It left the scheduler's queue, and there is no record of how it ended."
_DROPPED = "It left the queue without having started, as a cancelled task of an array does."
_runs = functools.lru_cache(maxsize=8192)(parse_indices)


def _runs_of(tasks: Iterable[Tasks]) -> list[range]:
    return merged(run for each in tasks for run in _runs(each.indices))


class Tracker:
    """Of one source. It takes whatever it returns to have been delivered."""

    def __init__(self, unfinished: Mapping[str, str]) -> None:
        self._open = {key: parse_indices(indices) for key, indices in unfinished.items()}
        self._listed: dict[str, list[range]] = {}  # Of those, the ones that the last listing had.
        self._sent: dict[str, tuple[JobNews | None, JobNews | None, frozenset[Tasks]]] = {}
        self._missing: dict[str, tuple[list[range], float]] = {}
        self._cancelled: dict[str, list[range]] = {}

    def expect(self, key: str, indices: str) -> None:
        """A job that was just submitted may come and go between two polls."""
        if key not in self._sent:
            self._open.setdefault(key, parse_indices(indices))

    def expect_cancelled(self, key: str, indices: str) -> None:
        """Slurm keeps no trace of an array's waiting tasks that are cancelled."""
        self._cancelled[key] = merged([*self._cancelled.get(key, ()), *parse_indices(indices)])

    def has_departures(self, listed: Mapping[str, JobNews]) -> bool:
        """Whether history is worth reading at once."""
        for key, runs in self._open.items():
            if key not in listed:
                return True
            is_changed = key in self._missing or listed[key] != self._sent.get(key, (None,))[0]
            if is_changed and without(runs, _runs_of(each for each in listed[key].tasks if each.state not in ENDED)):
                return True
        return False

    def changes(self, listed: Mapping[str, JobNews], ended: Mapping[str, JobNews]) -> list[JobNews]:
        before, self._sent, news = self._sent, {}, []
        for key in {**listed, **ended}:
            live, past = listed.get(key), ended.get(key)
            was_live, was_past, sent = before.get(key, (None, None, frozenset[Tasks]()))
            if (live, past) == (was_live, was_past):
                self._sent[key] = before[key]
                continue
            tasks = self._take(key, live, past)
            self._sent[key] = live, past, frozenset(tasks)
            fresh = tuple(each for each in tasks if each not in sent)
            if fresh or (live and live.facts != (was_live and was_live.facts)):
                news.append(JobNews(key, live.facts if live else past.facts if past else None, fresh))
        self._listed = {key: runs for key, runs in self._listed.items() if key in listed}
        return news

    def _take(self, key: str, live: JobNews | None, past: JobNews | None) -> list[Tasks]:
        tasks = list(live.tasks if live else ())
        unfinished = self._listed[key] = _runs_of(each for each in tasks if each.state not in ENDED)
        # The queue has the last word: a task that history says has ended may have been requeued since.
        for each in past.tasks if past else ():
            left = without(runs := _runs(each.indices), unfinished)
            tasks += [each] if left == runs else alike(left, each.state, each.reason)
        over = _runs_of(each for each in tasks if each.state in ENDED)
        self._open[key] = merged([*without(self._open.get(key, ()), over), *unfinished])
        if not self._open[key]:
            del self._open[key]
        return tasks

    def distrust(self) -> None:
        """After a poll that failed or was partial, absence says nothing."""
        self._missing.clear()

    def cancellations(self) -> list[JobNews]:
        """Call it after `changes`, for a whole listing."""
        cancelled, self._cancelled, news = self._cancelled, {}, []
        for key, runs in cancelled.items():
            absent = without(self._open.get(key, ()), self._listed.get(key, []))
            if gone := without(absent, without(absent, runs)):
                news.append(self._end(key, gone, "cancelled", "Cancelled."))
        return news

    def write_off(self, now: float, grace_s: float, *, records_every_start: bool = False) -> list[JobNews]:
        """Call it after `changes`, for a whole listing. A task must be absent from each one for `grace_s`."""
        earlier, self._missing, news = self._missing, {}, []
        for key, runs in list(self._open.items()):
            if runs == (listed := self._listed.get(key, [])) or not (absent := without(runs, listed)):
                continue
            first_absent, since = earlier.get(key, (absent, now))
            if not (gone := without(first_absent, without(first_absent, absent))):
                gone, since = absent, now
            if now == since or now - since < grace_s:
                self._missing[key] = gone, since
                continue
            if records_every_start and gone != [range(1)]:
                news.append(self._end(key, gone, "cancelled", _DROPPED))
            else:
                news.append(self._end(key, gone, "failed", VANISHED))
        return news

    def _end(self, key: str, gone: list[range], state: TaskState, reason: str) -> JobNews:
        self._open[key] = without(self._open[key], gone)
        if not self._open[key]:
            del self._open[key]
        return JobNews(key, None, tuple(alike(gone, state, reason)))


def records_of(news: Iterable[JobNews]) -> Iterator[Record]:
    """For a scheduler that keeps no history: the runs whose ends the bridge saw for itself."""
    for job in news:
        for tasks in job.tasks:
            if job.facts and (run := tasks.run) and run.ended_at is not None:
                cpus = sum(place.cpus for place in run.places)
                yield Record(
                    job.key,
                    task=int(tasks.indices) or None,
                    outcome=Outcome[tasks.state.upper()],
                    submitted=min(job.facts.submitted_at, run.started_at),
                    started=run.started_at,
                    ended=run.ended_at,
                    run_s=max(0, run.ended_at - run.started_at),
                    time_limit_s=job.facts.time_limit_s,
                    cpus=cpus,
                    requested_cpus=cpus,
                    nodes=len(run.places),
                    gpus=sum(place.gpus for place in run.places),
                    memory_mb=sum(place.memory_mb for place in run.places) or None,
                    exit_code=run.exit_code,
                    queue=job.facts.queue,
                    user=job.facts.account,
                    name=job.facts.name,
                )
