"""Asking a pool's controller for something: a committed row, then a wake-up that may be lost."""

import contextlib
from typing import Any

from django.db import transaction
from django.dispatch import receiver
from redis import RedisError

from gridconsole import bus, rows
from gridconsole.accounts.services import role_changed
from gridconsole.pools.models import Intent, Pool

WAKE_UP = b""


def channel(pool_id: int) -> str:
    return bus.key("pool", pool_id)


def post(pool_id: int, action: Intent.Action, job_id: int | None = None, **details: Any) -> None:
    rows.insert(Intent(pool_id=pool_id, action=action, job_id=job_id, details=details))
    wake(pool_id)


def wake(pool_id: int) -> None:
    def publish() -> None:
        with contextlib.suppress(RedisError):
            bus.client().publish(channel(pool_id), WAKE_UP)

    transaction.on_commit(publish)


@receiver(role_changed)
def _reread_roles(**_: Any) -> None:
    for pool in Pool.objects.all():
        post(pool.id, Intent.Action.REREAD_ROLES)
