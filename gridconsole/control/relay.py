"""Where web passes a node's packets: to the rest of its gang, or to its job's callers, and nowhere else."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, ParamSpec, TypeVar

from channels.db import database_sync_to_async
from django.db import DatabaseError

from gridconsole.control import wire
from gridconsole.control.orders import Delivery
from gridconsole.jobs.models import Claim
from gridconsole.protocol import Relay, Stream

_CLAIMS_REMEMBERED = 1000
P = ParamSpec("P")
T = TypeVar("T")


def from_database(read: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """Not on the one thread that all sockets share, where a slow query would hold up every stream."""
    return database_sync_to_async(read, thread_sensitive=False)


class Place(NamedTuple):
    claim_id: int
    node_id: int


class _Routes(NamedTuple):
    job_id: int
    gang: list[Place]


class Router:
    """For one node's socket. A claim is on record before its node hears of it and never changes, so is read once."""

    def __init__(self, node_id: int) -> None:
        self._node_id = node_id
        self._claims: dict[int, _Routes | None] = {}

    async def route(self, message: Relay | Stream) -> Delivery | None:
        if message.claim not in self._claims:
            try:
                self._claims[message.claim] = await from_database(_routes_of)(message.claim, self._node_id)
            except DatabaseError:
                return None
            if len(self._claims) > _CLAIMS_REMEMBERED:
                del self._claims[next(iter(self._claims))]
        if (routes := self._claims[message.claim]) is None:
            return None
        if isinstance(message, Stream):
            return wire.caller_group(routes.job_id, message.caller), wire.parcel(message)
        sender = Place(message.claim, self._node_id)
        if sender not in routes.gang or message.peer >= len(routes.gang):
            return None
        claim_id, node_id = routes.gang[message.peer]
        return wire.node_group(node_id), wire.forward(Relay(claim_id, routes.gang.index(sender), message.packet))


def _routes_of(claim_id: int, node_id: int) -> _Routes | None:
    if (claim := Claim.objects.filter(id=claim_id, node=node_id).first()) is None:
        return None
    gang = Claim.objects.filter(job=claim.job_id, lead_id=claim.lead_id).order_by("position")
    return _Routes(claim.job_id, [Place(*row) for row in gang.values_list("id", "node_id")] if claim.lead_id else [])
