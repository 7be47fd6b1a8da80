"""Watching a job until it ends, through any restart of the console."""

import codecs
import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from gridconsole.client.api import Client, pauses
from gridconsole.client.commands.display import say, tally, tell
from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.records import Attempt, Job, Task
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.text import inert
from gridconsole.protocol import STREAMS, StreamName

T = TypeVar("T")
TIMED_OUT = 124  # As from timeout(1).
_EXPLAIN_AFTER_S = 1.0
_ENDED = ("completed", "failed", "cancelled")


def patiently(request: Callable[[], T], give_up_at: float | None = None) -> T:
    """Raises `Unreachable` only after `give_up_at`."""
    for tries, _ in enumerate(pauses()):
        try:
            return request()
        except Unreachable as error:
            if give_up_at is not None and time.monotonic() > give_up_at:
                raise
            if not tries:
                say(f"{error} Still trying; the job is not affected.", aside=True)
    raise AssertionError


def is_stuck(job: Job) -> bool:
    """Nothing more will come of it, unless someone retries what it waits for."""
    return (
        job.is_stranded and not job.counts["running"] and job.counts["queued"] == job.parked and not job.pending_action
    )


def first_index(job: Job) -> int:
    return parse_indices(job.indices)[0].start


class Echo:
    """Copies a stream to one of ours: exactly into a file or pipe, but to a terminal as plain text."""

    def __init__(self, stream: StreamName, *, is_alone: bool = False) -> None:
        """It goes to ours of the same name, or to standard output if it is the only one wanted."""
        self.stream = stream
        self.offset = 0
        self._target = getattr(sys, "stdout" if is_alone else stream)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytes) -> None:
        self.offset += len(data)
        if self._target.isatty():
            self._target.write(inert(self._decoder.decode(data)))
        else:
            self._target.buffer.write(data)
        self._target.flush()


class WaitExplainer:
    """Says why a job is waiting once it has waited long enough for anyone to wonder, and again if that changes."""

    def __init__(self, client: Client, job_id: int, tell: Callable[[str], None]) -> None:
        self._client, self._job_id, self._tell = client, job_id, tell
        self._ask_at = time.monotonic() + _EXPLAIN_AFTER_S
        self._last = ""

    def still_waiting(self, give_up_at: float | None = None) -> bool:
        """Returns whether it asked."""
        if is_time := time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + 5 * _EXPLAIN_AFTER_S
            summary = patiently(lambda: self._client.why(self._job_id), give_up_at).summary
            if summary != self._last:
                self._tell(f"Job {self._job_id} is waiting. {summary}")
            self._last = summary
        return is_time


def follow_output(client: Client, job_id: int, index: int, streams: tuple[StreamName, ...] = STREAMS) -> None:
    """From the task's latest attempt on, until it has ended for good or can never start."""
    task = client.task(job_id, index)
    explainer = WaitExplainer(client, job_id, tell)
    number = max(1, len(task.attempts))
    while True:
        task, attempt = _follow_attempt(client, job_id, index, number, streams, explainer)
        if attempt is None or (task.state in _ENDED and attempt is task.attempts[-1]):
            return
        ending = f"was {attempt.state}" if attempt.state in ("lost", "evicted") else attempt.state
        say(f"Attempt {number} {ending}. {attempt.reason}", aside=True)
        number += 1


def _follow_attempt(
    client: Client, job_id: int, index: int, number: int, streams: tuple[StreamName, ...], explainer: WaitExplainer
) -> tuple[Task, Attempt | None]:
    echoes, has_begun = [Echo(stream, is_alone=len(streams) == 1) for stream in streams], False

    def copy_news() -> None:
        for echo in echoes:
            echo.write(client.output(job_id, index, echo.stream, attempt=number, start=echo.offset))

    for _ in pauses():
        task = patiently(lambda: client.task(job_id, index))
        attempt = next((each for each in task.attempts if each.number == number), None)
        if attempt is None:
            if task.state in _ENDED or (explainer.still_waiting() and is_stuck(patiently(lambda: client.job(job_id)))):
                break
            continue
        if attempt.note and not has_begun:
            say(attempt.note, aside=True)
        has_begun = True
        patiently(copy_news)
        if attempt.ended_at:
            break
    return task, attempt


def wait_quietly(client: Client, job_id: int) -> Job:
    seen = (patiently(lambda: client.job(job_id)) for _ in pauses())
    return next(job for job in seen if job.is_finished or is_stuck(job))


def wait_with_progress(client: Client, job_id: int, give_up_at: float | None = None) -> Job:
    job = client.job(job_id)
    with _progress_bar(job) as (update, print_above), contextlib.suppress(Unreachable):
        explainer = WaitExplainer(client, job_id, print_above)
        for _ in pauses():
            update(job)
            if job.is_finished or is_stuck(job) or (give_up_at is not None and time.monotonic() > give_up_at):
                break
            if job.state == "held" or job.started_at is None or job.parked == job.counts["queued"] > 0:
                explainer.still_waiting(give_up_at)
            job = patiently(lambda: client.job(job_id), give_up_at)
    return job


@contextlib.contextmanager
def _progress_bar(job: Job) -> Iterator[tuple[Callable[[Job], None], Callable[[str], None]]]:
    from rich import progress  # Slow to import, and most commands have no use for it.
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(compact=True))
    counts = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(f"Job {job.id}", *columns, counts, console=console, disable=not console.is_terminal) as bar:
        line = bar.add_task("", total=job.task_count)

        def update(now: Job) -> None:
            bar.update(line, completed=sum(now.counts[state] for state in _ENDED), description=tally(now.counts))

        yield update, lambda text: console.print(inert(text), soft_wrap=True)


def report_ending(client: Client, job: Job) -> int:
    """Says how a finished or stuck job went, unless well. Returns an exit code: 0, or that of its first failure."""
    if job.state == "completed":
        return 0
    if is_stuck(job):
        say(f"Job {job.id} is left in the queue. {client.why(job.id).summary}", aside=True)
        return 1
    task = None
    with contextlib.suppress(GridError):  # Anyone may wait for a job, but not see its tasks.
        task = next(iter(client.tasks(job.id, state=job.state, limit=1)), None)
    reason = task.reason if task else ""
    if job.task_count > 1:
        reason = f"Tasks: {tally(job.counts)}." + (f" Task {task.index}: {reason}" if task and reason else "")
    say(f"Job {job.id} {'was cancelled' if job.state == 'cancelled' else 'failed'}. {reason}".rstrip(), aside=True)
    return min(255, (task and task.exit_code) or 1)
