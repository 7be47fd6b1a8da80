"""Keeping a bridged pool's nodes as its scheduler lists them. Called within a report's transaction."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec

from gridconsole.accounts.secrets import digest_of
from gridconsole.bridge_protocol import NodeFacts
from gridconsole.bridges import rows
from gridconsole.bridges.models import NodeDetail
from gridconsole.formats.attributes import KEPT_FROM_NODES, checked_attributes
from gridconsole.formats.text import one_line
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.node_actions import nodes_moving
from gridconsole.pools.services import unheld_credential

# A collector that has just restarted lists only the machines that have reported since, which may take 15 minutes.
OFFLINE_AFTER = timedelta(minutes=20)
RETIRED_AFTER = timedelta(days=1)
UNLISTED = "not listed by its scheduler at present"


def _choose_names(pool: Pool, outside_names: Collection[str]) -> list[str]:
    """Names are unique across pools, so one that is taken gets the pool's after it."""
    choices = []
    for name in outside_names:
        plain = re.sub("[^A-Za-z0-9._-]+", "-", name).lstrip("._-")[:100] or "node"
        choices.append((plain, f"{plain}.{pool.name}"[:100], f"{plain[:80]}.{digest_of(f'{pool.id} {name}')[:12]}"))
    asked = [each for own in choices for each in own]
    taken, chosen = set(Node.objects.filter(name__in=asked).values_list("name", flat=True)), []
    for own in choices:
        chosen.append(next((each for each in own if each not in taken), own[-1]))
        taken.add(chosen[-1])
    return chosen


def node_ids(pool: Pool, outside_names: Collection[str], now: datetime) -> dict[str, int]:
    """One that the scheduler has not listed, as a job may name, is made retired, and so stays out of the lists."""
    found = dict(pool.nodes.filter(outside_name__in=outside_names).values_list("outside_name", "id"))
    new = sorted({*outside_names} - found.keys())
    made = [
        {"name": name, "outside_name": outside_name, "pool_id": pool.id, "retired_at": now}
        for outside_name, name in zip(new, _choose_names(pool, new), strict=True)
    ]
    return found | dict(zip(new, rows.insert(Node, made), strict=True))


def _attributes(facts: NodeFacts) -> dict[str, str]:
    accepted: dict[str, str] = {}
    for name, text in facts.attributes:
        with suppress(ValueError):
            accepted |= checked_attributes({name: text}, KEPT_FROM_NODES)
    return accepted


def _columns(facts: NodeFacts) -> rows.Row:
    return {
        "outside_host": one_line(facts.host),
        "outside_state": one_line(facts.state),
        "online": facts.online,
        "stopped": facts.stopped,
        "draining": facts.draining,
        "drain_reason": one_line(facts.reason),
        "unavailable": one_line(facts.unavailable),
        "cpus": facts.cpus,
        "memory_mb": facts.memory_mb,
        "gpus": len(facts.gpus),
        "devices": msgspec.to_builtins(list(facts.gpus)),
        **dict(zip(("outside_cpus", "outside_memory_mb", "outside_gpus"), facts.used, strict=True)),
        "system": one_line(facts.system),
        "architecture": one_line(facts.architecture),
        "load_average": facts.load_average,
        "agent_attributes": _attributes(facts),
        "retired_at": None,
    }


def take_nodes(pool: Pool, listed: Sequence[NodeFacts], now: datetime) -> None:
    ids = node_ids(pool, {each.name for each in listed}, now)
    by_id = {ids[each.name]: each for each in listed}
    newcomers = list(Node.objects.filter(id__in=by_id, credential_digest=None).values_list("id", flat=True))
    rows.update(
        Node, [(each, {"credential_digest": unheld_credential(), "joined_through_id": None}) for each in newcomers]
    )
    if newcomers:  # Like any that arrive in the pool, they come under its maintenance windows.
        nodes_moving.send(Node, node_ids=newcomers, pool=pool)
    rows.update(Node, ((node_id, _columns(each)) for node_id, each in by_id.items()))
    NodeDetail.objects.filter(node__in=by_id).delete()
    details = [
        {"node_id": at, "start": it.start, "slots": msgspec.to_builtins(list(it.slots))} for at, it in by_id.items()
    ]
    rows.insert(NodeDetail, details)


def note_unlisted(pool: Pool, outside_names: Sequence[str], now: datetime) -> None:
    nodes = pool.nodes.filter(outside_name__in=outside_names)
    NodeDetail.objects.filter(node__in=nodes, unlisted_since=None).update(unlisted_since=now)
    nodes.update(unavailable=UNLISTED)


def age_unlisted(pool: Pool, now: datetime) -> int:
    """After a whole answer. Returns how many nodes it changed."""
    nodes = pool.nodes.filter(retired_at=None)
    gone = nodes.filter(detail__unlisted_since__lt=now - RETIRED_AFTER)
    changed = gone.update(retired_at=now, credential_digest=None, online=False)
    return changed + nodes.filter(detail__unlisted_since__lt=now - OFFLINE_AFTER, online=True).update(online=False)
