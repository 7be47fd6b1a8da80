"""Cancelling a tethered job once its caller has gone.

The console judges this, not the node, which could not tell a caller's death from an outage of the console. Redis counts
the rounds in which nobody held the tether. So time without web, control or Redis does not count. A flush only delays.
"""

import contextlib

from celery import shared_task
from django.db import transaction
from redis import RedisError

from gridconsole import bus
from gridconsole.accounts import audit
from gridconsole.control.wire import WEB_ALIVE_KEY, WEB_ALIVE_TTL_S
from gridconsole.jobs.models import Job
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent
from gridconsole.stream_protocol import TETHER_S

ROUND_S = 2
_ROUNDS = TETHER_S // ROUND_S + 1
ABANDONED = "its caller had gone"
_TURN_KEY = bus.key("tether-turn")


def _key(job_id: int) -> str:
    return bus.key("untethered", job_id)


async def hold(job_id: int) -> None:
    with contextlib.suppress(RedisError):
        await bus.async_client().delete(_key(job_id))


@shared_task
def cancel_abandoned_jobs() -> None:
    tethered = Job.objects.filter(tethered=True, finished_at=None).exclude(state=Job.State.CANCELLED)
    if not (jobs := list(tethered.values_list("id", "pool_id"))):
        return
    with contextlib.suppress(RedisError):
        client = bus.client()
        # Each control worker has a beat of its own, and only one of them is to count.
        if not (client.exists(WEB_ALIVE_KEY) and client.set(_TURN_KEY, 1, nx=True, px=ROUND_S * 750)):
            return
        steps = client.pipeline(transaction=False)
        for job_id, _ in jobs:
            steps.incr(_key(job_id))
            steps.expire(_key(job_id), WEB_ALIVE_TTL_S + ROUND_S)
        for (job_id, pool_id), rounds in zip(jobs, steps.execute()[::2], strict=True):
            if rounds == _ROUNDS or rounds % (2 * _ROUNDS) == 0:
                _cancel(job_id, pool_id)


def _cancel(job_id: int, pool_id: int) -> None:
    with transaction.atomic():
        audit.record(CONSOLE, "cancelled", "job", job_id, ABANDONED)
        inbox.post(pool_id, Intent.Action.CANCEL, job_id)
