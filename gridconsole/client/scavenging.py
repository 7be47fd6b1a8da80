"""What monitor-only servers leave unused, and starting to scavenge them."""

from collections.abc import Sequence

from msgspec import Struct

from gridconsole.client.transport import Transport, segment


class IdleServer(Struct):
    name: str
    cpus: int
    online: bool
    watched_s: int
    idle_core_hours: float
    mean_idle_cpus: float
    weekly_core_hours: float
    obstacle: str


class Idleness(Struct):
    days: int
    idle_core_hours: float
    weekly_core_hours: float
    servers: list[IdleServer]


class ScavengedServers(Struct):
    servers: list[str]
    version: int


class ScavengingCalls(Transport):
    def idle_servers(self, pool: str) -> Idleness:
        return self._call(Idleness, "GET", f"/pools/{segment(pool)}/idle-servers")

    def scavenge_servers(self, pool: str, servers: Sequence[str] | None = None) -> ScavengedServers:
        """By default, every monitor-only node whose agent allows it."""
        body = {"servers": servers}
        return self._call(ScavengedServers, "POST", f"/pools/{segment(pool)}/idle-servers/scavenge", body)
