"""Adding tasks to a job of workers, and taking away those that have not started."""

from gridconsole.control import single_tasks
from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Standing
from gridconsole.control.state import PoolState
from gridconsole.scheduler.ranges import FRESH, Range


def resize(state: PoolState, job: LiveJob, least: int = 0, most: int | None = None) -> None:
    """Both bounds are on tasks that are running or queued, so to ask twice is harmless."""
    live = job.tasks.count + job.parked + sum(len(each.attempts) for each in job.open_claims if not each.is_member)
    if least > live:
        if not job.tasks.count:
            job.waiting_since = state.now
        job.tasks.extend(Range(job.task_count, job.task_count + least - live))
        job.task_count += least - live
    elif most is not None:
        _give_up(state, job, live - most)
    state.batch.job_edits[job.id]["task_count"] = job.task_count


def _give_up(state: PoolState, job: LiveJob, count: int) -> None:
    """The newest go first, and leave no trace unless they have a history or are all that the job has."""
    for waiting in sorted(job.tasks.ranges(), key=lambda each: -each.stop):
        if count <= 0:
            return
        run = range(max(waiting.first, waiting.stop - count), waiting.stop)
        count -= len(run)
        if run.stop == job.task_count and waiting.history == FRESH:
            job.task_count = max(1, run.start)
            job.tasks.take_out([range(job.task_count, run.stop)])
            run = range(run.start, job.task_count)
        if run:
            single_tasks.park(state, job, [run], Standing.CANCELLED, "It was no longer needed.")
