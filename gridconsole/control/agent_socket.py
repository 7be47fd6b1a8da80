"""An agent's WebSocket. It proves who the agent is, checks the form of what it says, and relays."""

import contextlib
import functools
import time
from collections.abc import Collection
from typing import Any

import msgspec
from redis import RedisError

from gridconsole import protocol
from gridconsole.accounts.secrets import bearer, digest_of
from gridconsole.control import wire
from gridconsole.control.admission import AdmittedSocket, Doorkeeper
from gridconsole.control.arrivals import Arrival, Arrivals
from gridconsole.control.own_attempts import OwnAttempts
from gridconsole.control.postbox import Postbox
from gridconsole.control.relay import Router
from gridconsole.jobs.output import show_live
from gridconsole.pools import enrolment
from gridconsole.pools.models import Node
from gridconsole.rows import at_once
from gridconsole.ui.refusals import Refusal

_decoder: msgspec.msgpack.Decoder[protocol.FromAgent] = msgspec.msgpack.Decoder(protocol.FromAgent)


def _still_held(digests: Collection[str | None]) -> set[str | None]:
    """Reading every node's is cheaper than naming thousands in a query."""
    return {digest for (digest,) in at_once(Node.objects.values_list("credential_digest"))}.intersection(digests)


_doorkeeper = Doorkeeper(_still_held)
_arrivals = Arrivals()
_postbox = functools.cache(Postbox)


class AgentSocket(AdmittedSocket):
    node: Arrival | None = None
    router: Router
    own_attempts: OwnAttempts

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        try:
            enrolment.check_version(headers.get(protocol.VERSION_HEADER.lower(), ""))
            if not (node := await _arrivals.holder_of(digest_of(bearer(headers.get("authorization", ""))))):
                raise enrolment.unknown_credential()
        except Refusal as refusal:
            await self.base_send({"type": "websocket.http.response.start", "status": refusal.status, "headers": []})
            await self.base_send({"type": "websocket.http.response.body", "body": str(refusal).encode()})
            return
        self.node, self.router, self.own_attempts = node, Router(node.id), OwnAttempts(node.id)
        await self.admit([wire.node_group(node.id), wire.pool_group(node.pool_id)], _doorkeeper, node.credential_digest)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            message = _decoder.decode(bytes_data or b"")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            await self.shut("That is not a message of this protocol.")
        else:
            await self._relay(message)

    async def disconnect(self, code: int) -> None:
        await self._relay(protocol.Gone())

    async def _relay(self, message: protocol.FromAgent) -> None:
        if (node := self.node) is None:
            return
        if isinstance(message, protocol.Tail | protocol.Stream) and not await self.own_attempts.include(message):
            return
        with contextlib.suppress(RedisError):
            if isinstance(message, protocol.Tail):
                await show_live(node.id, message)
            elif isinstance(message, protocol.Relay | protocol.Stream):
                if delivery := await self.router.route(message):
                    await self.channel_layer.group_send(*delivery)
            else:
                envelope = wire.Envelope(node.id, node.credential_digest, self.channel_name, time.time(), message)
                await _postbox(node.pool_id).post(envelope)

    async def forward(self, event: dict[str, Any]) -> None:
        await self.pass_on(bytes_data=event["data"])

    async def dismiss_unless(self, event: dict[str, Any]) -> None:
        if self.node and self.node.credential_digest != event["credential_digest"]:
            self.node = None
            await self.shut()
