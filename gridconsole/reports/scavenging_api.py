from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from ninja import Field, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.policy import services
from gridconsole.policy.requests import ServerChoice
from gridconsole.pools.services import find_pool
from gridconsole.reports.idleness import Idleness, idleness

router = Router(tags=["Reports"])


class IdleServerOut(Schema):
    name: str
    cpus: int
    online: bool
    watched_s: int
    idle_core_hours: float = Field(description="Measured, in that time.")
    mean_idle_cpus: float
    weekly_core_hours: float = Field(description="What jobs could have in a week at that rate, outside busy spells.")
    obstacle: str = Field(description="Why it cannot be scavenged, if it cannot.")


class IdlenessOut(Schema):
    days: int
    idle_core_hours: float
    weekly_core_hours: float
    servers: list[IdleServerOut]


class ScavengedServersOut(Schema):
    servers: list[str]
    version: int = Field(description="Of the policy that names them.")


@router.get("/pools/{name}/idle-servers", response=IdlenessOut)
def idle_servers(request: HttpRequest, name: str) -> Idleness:
    """What the pool's monitor-only nodes have lately left unused."""
    return idleness(find_pool(name, signed_in(request)), timezone.now())


@router.post("/pools/{name}/idle-servers/scavenge", response=ScavengedServersOut)
def scavenge_servers(request: HttpRequest, name: str, body: ServerChoice = ServerChoice()) -> dict[str, Any]:
    """Names them in the policy's scavenging rule for servers, as a new version."""
    version, names = services.scavenge_servers(signed_in(request), find_pool(name, signed_in(request)), body)
    return {"servers": names, "version": version.number}
