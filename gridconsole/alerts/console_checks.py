"""Trouble with the console's own parts. Nothing here needs any of them but the database."""

import shutil
from datetime import datetime
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Min
from django.urls import reverse
from redis import RedisError

from gridconsole import bus
from gridconsole.alerts import disks, timing
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Canary
from gridconsole.alerts.troubles import Findings, Trouble
from gridconsole.celery import BACKGROUND_QUEUE, CONTROL_QUEUE
from gridconsole.pools.models import Intent, Lease, Pool

_RESTARTS_IN_A_LOOP = 3
_CONSOLE_DISK = "the console"
_MIB = 1024**2


class Sighting(msgspec.Struct):
    """A pool's controller, as one round saw it."""

    epoch: int
    oldest_intent: int | None
    restarts: list[float]  # The recent rounds that found a new epoch.


def controllers_down(remembered: dict[str, Any], now: datetime) -> tuple[Findings, dict[str, Any]]:
    """Also gives what to remember for the next round."""
    earlier, sightings, troubles = msgspec.convert(remembered, dict[int, Sighting], str_keys=True), {}, []
    leased = set(Lease.objects.held().values_list("pool_id", flat=True))
    # A retry of very many tasks rightly stays in the inbox for many steps.
    inbox = dict(Intent.objects.exclude(action=Intent.Action.RETRY).values_list("pool_id").annotate(Min("id")))
    horizon = (now - timing.crash_loop_span()).timestamp()
    for pool_id, name, kind, epoch in Lease.objects.values_list("pool_id", "pool__name", "pool__kind", "epoch"):
        last = earlier.get(pool_id, Sighting(epoch, None, []))
        restarts = [at for at in last.restarts if at > horizon] + [now.timestamp()] * (epoch != last.epoch)
        seen = sightings[str(pool_id)] = Sighting(epoch, inbox.get(pool_id), restarts)
        if len(restarts) >= _RESTARTS_IN_A_LOOP:
            text = f"The controller of pool {name} keeps failing and starting again. The control worker's log says why."
        elif pool_id not in leased and kind != Pool.Kind.NATIVE:
            text = f"No controller is running for pool {name}, so the agents that monitor its nodes go unheard."
        elif pool_id not in leased:
            text = f"No controller is running for pool {name}, so nothing new starts. Jobs can still be submitted."
        elif seen.oldest_intent is not None and seen.oldest_intent == last.oldest_intent:
            text = f"The controller of pool {name} is not taking in submissions or other changes."
        else:
            continue
        troubles.append(Trouble(name, text, reverse("pools"), pool_id))
    return Findings(Kind.CONTROLLER_DOWN, troubles), msgspec.to_builtins(sightings)


def redis_down() -> Findings:
    try:
        bus.client().ping()
    except RedisError:
        text = "Redis does not answer, so no node is heard and nothing new starts. Running tasks carry on."
        return Findings(Kind.REDIS_DOWN, [Trouble("Redis", text, reverse("overview"))])
    return Findings(Kind.REDIS_DOWN, [])


def workers_stalled(now: datetime, *, is_explained: bool) -> Findings:
    """`is_explained`: Redis or the control worker is known to be down, and canaries need both."""
    if is_explained:
        return Findings(Kind.WORKER_STALLED, [], blind_to=[None])
    singing = set(Canary.objects.filter(sang_at__gt=now - timing.CANARY_IS_LATE).values_list("queue", flat=True))
    if CONTROL_QUEUE not in singing:  # Its beat sends the other's canary too.
        queue, effect = CONTROL_QUEUE, "charts, elastic nodes, upgrades and moves between pools stand still"
    elif BACKGROUND_QUEUE not in singing:
        queue, effect = BACKGROUND_QUEUE, "slow work, such as removing what has expired, is not being done"
    else:
        return Findings(Kind.WORKER_STALLED, [])
    text = f"The {queue} worker is not running its tasks, so {effect}. Restart it."
    return Findings(Kind.WORKER_STALLED, [Trouble(queue, text, reverse("overview"))])


def full_data_disk(already_full: set[str]) -> list[Trouble]:
    total_mb, _, free_mb = (each // _MIB for each in shutil.disk_usage(settings.DATA_DIR))
    if not disks.is_full(free_mb, total_mb, was_full=_CONSOLE_DISK in already_full):
        return []
    text = f"The disk of the console's data folder has {disks.room(free_mb, total_mb)}. Jobs' output is kept there."
    return [Trouble(_CONSOLE_DISK, text, reverse("overview"))]
