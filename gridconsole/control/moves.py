"""Handing a job to another pool's controller.

The job's row changes pool, and its intents change inbox, in one transaction of the controller that lets it go. It has
no claim by then, so whatever crashes, at most one controller can start its tasks.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

from gridconsole.accounts import audit
from gridconsole.control.model import LiveJob
from gridconsole.control.state import PoolState
from gridconsole.jobs.models import Job
from gridconsole.jobs.overflow import CONSOLE, describe_move
from gridconsole.jobs.queue_limits import allows, as_admitted, queue_named
from gridconsole.policy.current import policy_of
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool


def departed(state: PoolState, intents: Iterable[Intent]) -> dict[int, int]:
    """The pools of those of these intents' jobs that have left. A submission is always applied before a move."""
    unknown = {each.job_id for each in intents if each.job_id and each.action != Intent.Action.SUBMIT}
    if not (unknown := {job_id for job_id in unknown if job_id not in state.jobs}):
        return {}
    return dict(Job.objects.filter(id__in=unknown).exclude(pool=state.pool_id).values_list("id", "pool_id"))


def let_go(state: PoolState, job: LiveJob, intent: Intent) -> dict[int, int]:
    """Answers as `departed` does. A job that has started or changed since the move was asked for stays."""
    state.batch.jobs.add(job)  # So that it is forgotten again if it has finished.
    if job.open_claims or job.is_held or job.is_finished:
        return {}
    if (pool := Pool.objects.filter(id=intent.details["to_pool"]).first()) is None:
        return {}
    policy, request = policy_of(pool.id), job.request._replace(queue=intent.details["queue"])
    if queue := queue_named(policy, request.queue):
        request = as_admitted(request, queue)
    if not allows(policy, request):
        return {}
    state.batch.job_edits[job.id].update(
        pool_id=pool.id,
        queue=request.queue,
        time_limit_s=request.time_limit_s,
        former_pools=intent.details["former_pools"],
        moved_at=datetime.fromtimestamp(state.now, UTC),
    )
    job.paused = True
    state.scheduler.job_changed(job)
    del state.jobs[job.id]
    new_limit_s = None if job.request.time_limit_s else request.time_limit_s
    detail = describe_move(intent.details["why"], pool.name, request.queue, new_limit_s)
    state.batch.writes.append(partial(audit.record, CONSOLE, "moved", "job", job.id, detail))
    state.batch.writes.append(partial(inbox.post, pool.id, Intent.Action.SUBMIT, job.id))
    return {job.id: pool.id}


def send_after(state: PoolState, job_id: int, pool_id: int) -> None:
    """Its intents keep their ids, and so their order. A move was decided for the pool that it has left."""

    def write() -> None:
        left_behind = Intent.objects.filter(pool=state.pool_id, job_id=job_id)
        left_behind.filter(action=Intent.Action.MOVE).delete()
        left_behind.update(pool=pool_id)
        inbox.wake(pool_id)

    state.batch.writes.append(write)
