"""A controller's connection to Redis. While Redis is away this hears nothing and drops what it is given to send."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from channels.layers import get_channel_layer
from redis import RedisError
from redis.client import PubSub

from gridconsole import bus
from gridconsole.control import wire
from gridconsole.control.orders import Delivery
from gridconsole.pools import inbox
from gridconsole.protocol import Resync

_MESSAGES_PER_STEP = 500
_SEND_TIMEOUT_S = 2


@dataclass
class Mail:
    envelopes: list[wire.Envelope] = field(default_factory=list)
    woken: bool = False


class Exchange:
    def __init__(self, pool_id: int) -> None:
        self._pool_id = pool_id
        self._subscription: PubSub | None = None
        self._loop = asyncio.new_event_loop()  # The channel layer keeps its connections for as long as their loop.

    def receive(self, timeout_s: float) -> Mail:
        """Waits for one message, then takes all that have arrived."""
        mail = Mail()
        try:
            if self._subscription is None:
                self._subscription = bus.client().pubsub()
                self._subscription.subscribe(inbox.channel(self._pool_id))
            for position in range(_MESSAGES_PER_STEP):
                message = self._subscription.get_message(timeout=0 if position else timeout_s)
                if message is None:
                    break
                if message["type"] == "subscribe":
                    self.send([(wire.pool_group(self._pool_id), wire.forward(Resync()))])
                    mail.woken = True
                elif message["data"] == inbox.WAKE_UP:
                    mail.woken = True
                else:
                    mail.envelopes += wire.ENVELOPES.decode(message["data"])
                    if len(mail.envelopes) >= _MESSAGES_PER_STEP:
                        break
        except RedisError:
            self._unsubscribe()
            time.sleep(timeout_s)
        return mail

    def send(self, deliveries: Iterable[Delivery]) -> None:
        async def send_all() -> None:
            for group, event in deliveries:
                async with asyncio.timeout(_SEND_TIMEOUT_S):
                    await get_channel_layer().group_send(group, event)

        with contextlib.suppress(RedisError, TimeoutError):
            self._loop.run_until_complete(send_all())

    def can_hear_agents(self) -> bool:
        try:
            return self._subscription is not None and bool(bus.client().exists(wire.WEB_ALIVE_KEY))
        except RedisError:
            return False

    def close(self) -> None:
        self._unsubscribe()
        self._loop.close()

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            self._subscription.close()
            self._subscription = None
