"""Where web passes a node's packets: to the other nodes of the same gang, and nowhere else."""

from typing import NamedTuple

from channels.db import database_sync_to_async
from django.db import DatabaseError

from gridconsole.control import wire
from gridconsole.control.orders import Delivery
from gridconsole.jobs.models import Claim
from gridconsole.protocol import Relay

_GANGS_REMEMBERED = 1000


class Place(NamedTuple):
    claim_id: int
    node_id: int


class Router:
    """For one node's socket. A gang never changes, and is on record before any node hears of it, so it is read once."""

    def __init__(self, node_id: int) -> None:
        self._node_id = node_id
        self._gangs: dict[int, list[Place]] = {}

    async def route(self, message: Relay) -> Delivery | None:
        if message.claim not in self._gangs:
            try:
                self._gangs[message.claim] = await database_sync_to_async(_gang_of)(message.claim)
            except DatabaseError:
                return None
            if len(self._gangs) > _GANGS_REMEMBERED:
                del self._gangs[next(iter(self._gangs))]
        gang, sender = self._gangs[message.claim], Place(message.claim, self._node_id)
        if sender not in gang or message.peer >= len(gang):
            return None
        claim_id, node_id = gang[message.peer]
        return wire.node_group(node_id), wire.forward(Relay(claim_id, gang.index(sender), message.packet))


def _gang_of(claim_id: int) -> list[Place]:
    claim = Claim.objects.filter(id=claim_id, lead_id__isnull=False).first()
    if claim is None:
        return []
    gang = Claim.objects.filter(job=claim.job_id, lead_id=claim.lead_id).order_by("position")
    return [Place(*row) for row in gang.values_list("id", "node_id")]
