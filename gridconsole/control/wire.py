"""What travels through Redis between a pool's controller and the web processes that hold its agents' sockets."""

from typing import Any

import msgspec

from gridconsole import bus, protocol
from gridconsole.stream_protocol import Parcel

# Set for as long as some web process is up. Without one, a node's silence says nothing about the node.
WEB_ALIVE_KEY = bus.key("web-alive")
WEB_ALIVE_TTL_S = 5


class Envelope(msgspec.Struct, array_like=True):
    """An agent's message, with what the web process knows of its sender."""

    node_id: int
    credential_digest: str
    connection: str
    received_at: float
    message: protocol.State | protocol.Report | protocol.Gone


ENVELOPES = msgspec.msgpack.Decoder(list[Envelope])


def node_group(node_id: int) -> str:
    return f"node.{node_id}"


def pool_group(pool_id: int) -> str:
    return f"agents.{pool_id}"


def caller_group(job_id: int, caller: str) -> str:
    return f"caller.{job_id}.{caller}"


def parcel(stream: protocol.Stream) -> dict[str, Any]:
    content = Parcel(stream.attempt, stream.line, stream.packet, stream.refusal)
    return {"type": "parcel", "data": msgspec.msgpack.encode(content)}


def forward(message: protocol.ToAgent) -> dict[str, Any]:
    return {"type": "forward", "data": msgspec.msgpack.encode(message)}


def dismiss_unless(credential_digest: str | None) -> dict[str, Any]:
    return {"type": "dismiss_unless", "credential_digest": credential_digest}
