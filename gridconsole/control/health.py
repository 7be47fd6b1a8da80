"""Whether this web process can do its work, for load balancers and for controllers, and what runs beside it."""

import asyncio
import contextlib
import os
from http import HTTPStatus

from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from redis import RedisError

from gridconsole import bus
from gridconsole.alerts.watcher import Watcher
from gridconsole.control import nudges
from gridconsole.control.wire import WEB_ALIVE_KEY, WEB_ALIVE_TTL_S
from gridconsole.pools.models import Pool
from gridconsole.ui.body_limit import Message, Receive, Send


def healthz(request: HttpRequest) -> JsonResponse:
    if trouble := _trouble():
        response = JsonResponse({"detail": trouble}, status=HTTPStatus.SERVICE_UNAVAILABLE)
        response._has_been_logged = True  # type: ignore[attr-defined]  # Or each poll during a start is an error.
        return response
    return JsonResponse({"detail": "ok"})


def _trouble() -> str | None:
    try:
        Pool.objects.exists()
        bus.client().ping()
    except DatabaseError:
        return "The database does not answer."
    except RedisError:
        return "Redis does not answer."
    return "Starting." if os.path.exists(settings.STARTING_FILE) else None


async def lifespan(scope: Message, receive: Receive, send: Send) -> None:
    await receive()
    duties = [asyncio.create_task(each) for each in (_say_alive(), nudges.spread())]
    watcher = Watcher()
    watcher.start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    for duty in duties:
        duty.cancel()
    watcher.stop()
    await send({"type": "lifespan.shutdown.complete"})


async def _say_alive() -> None:
    while True:
        with contextlib.suppress(RedisError):
            await bus.async_client().set(WEB_ALIVE_KEY, 1, ex=WEB_ALIVE_TTL_S)
        await asyncio.sleep(WEB_ALIVE_TTL_S / 3)
