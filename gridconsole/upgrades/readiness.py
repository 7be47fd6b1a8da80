"""Which builds the fleet runs, and what keeps a node from being upgraded."""

from collections import defaultdict
from typing import NamedTuple

from django.db.models import QuerySet

from gridagent import __version__
from gridconsole import rows
from gridconsole.accounts.models import User
from gridconsole.formats.text import one_line
from gridconsole.pools.installers import current_build
from gridconsole.pools.models import Node
from gridconsole.pools.selection import fold
from gridconsole.pools.visibility import in_sight

OFFLINE = "It is offline."
STOPPED = "Its elastic group has stopped it."
UP_TO_DATE = "It already has this build."
NODE_FIELDS = (
    *("name", "online", "stopped", "credential_digest", "retired_at"),
    *("agent_build", "can_upgrade", "upgrade_note"),
)


class Build(NamedTuple):
    build: str  # Empty for agents that are too old to say.
    version: str
    is_current: bool
    nodes: int
    ready: int  # To be upgraded now.
    names: str


class Group(NamedTuple):
    reason: str
    nodes: int
    names: str


def fleet() -> QuerySet[Node]:
    """The nodes that have an agent to speak of."""
    return Node.objects.filter(credential_digest__isnull=False).exclude(agent_version="")


def outdated() -> QuerySet[Node]:
    return fleet().exclude(agent_build=current_build())


def builds(viewer: User | None = None) -> list[Build]:
    """The console's own first, even if no node has it; then the commonest."""
    nodes = defaultdict(list)
    for node in rows.only(fleet().filter(in_sight(viewer)), *NODE_FIELDS, "agent_version"):
        nodes[node.agent_build, node.agent_version].append((node.name, not obstacle(node, current_build())))
    found = []
    for (build, version), having in nodes.items():
        names, are_ready = zip(*having, strict=True)
        found.append(Build(build, version, build == current_build(), len(names), sum(are_ready), fold(names)))
    if not any(each.is_current for each in found):
        found.append(Build(current_build(), __version__, True, 0, 0, ""))
    return sorted(found, key=lambda each: (not each.is_current, -each.nodes, each.build))


def obstacle(node: Node, build: str) -> str:
    """Why the node cannot be brought to this build now, or nothing. It reads only NODE_FIELDS."""
    if node.revoked:
        return "It is retired." if node.retired_at else "It is revoked."
    if node.agent_build == build:
        return UP_TO_DATE
    if node.stopped:
        return STOPPED
    if not node.online:
        return OFFLINE
    if not node.agent_build:
        return "Its agent is too old to upgrade itself. Run a new join line on the machine."
    if not node.can_upgrade:
        return one_line(node.upgrade_note) or "Its agent does not allow upgrades."
    return ""


def by_obstacle(nodes: QuerySet[Node]) -> tuple[Group, list[Group]]:
    """Those that are ready, and the others by what is in their way."""
    names = defaultdict(list)
    for node in rows.only(nodes, *NODE_FIELDS):
        names[obstacle(node, current_build())].append(node.name)
    groups = {reason: Group(reason, len(named), fold(named)) for reason, named in names.items()}
    return groups.pop("", Group("", 0, "")), sorted(groups.values(), key=lambda each: -each.nodes)
