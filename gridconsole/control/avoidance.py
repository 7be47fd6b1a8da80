"""Keeping a job off a node that could not start it, as when its cache has no room for the job's files.

The node may be fine for other jobs, so it is not taken out. Being idle, it would be this job's first choice each time,
and would use up its tasks' losses while the sound nodes are busy.
"""

from gridconsole.control.model import LiveAttempt, LiveJob
from gridconsole.control.state import FIRST_AVOIDED_S, PoolState

_MOST_AVOIDED = 64


def avoid_node_of(state: PoolState, attempt: LiveAttempt) -> None:
    job, name = attempt.claim.job, attempt.claim.node.name
    until = state.now + FIRST_AVOIDED_S * 2**attempt.history.losses
    state.avoiding_until[job.id] = max(until, state.avoiding_until.get(job.id, 0.0))
    if name not in job.request.avoids:
        _set(state, job, (*job.request.avoids, name)[-_MOST_AVOIDED:])


def review(state: PoolState) -> None:
    """With nowhere else to go it tries them again, so that a task which no node can start is soon given up."""
    for job_id, until in list(state.avoiding_until.items()):
        job = state.jobs.get(job_id)
        if job is None or state.now >= until or state.scheduler.is_unsuited(job):
            del state.avoiding_until[job_id]
            if job:
                _set(state, job, ())


def _set(state: PoolState, job: LiveJob, names: tuple[str, ...]) -> None:
    job.request = job.request._replace(avoids=names)
    state.batch.job_edits[job.id]["avoids"] = list(names)
    state.job_changed(job)
