"""Redis, which carries only wake-ups and copies: anything sent here may be lost without harm."""

import functools

import redis
import redis.asyncio
from django.conf import settings

_TIMEOUT_S = 2


def key(*parts: object) -> str:
    return ":".join(map(str, (settings.CONSOLE_ID, *parts)))


@functools.cache
def client() -> redis.Redis:
    return redis.Redis.from_url(
        settings.REDIS_URL, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S, max_connections=1000
    )


@functools.cache
def async_client() -> redis.asyncio.Redis:
    """For the web process, which has one event loop. A burst queues for a connection rather than failing."""
    pool = redis.asyncio.BlockingConnectionPool.from_url(
        settings.REDIS_URL, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S, max_connections=8
    )
    return redis.asyncio.Redis(connection_pool=pool)
