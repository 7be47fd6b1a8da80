"""Every change to pools and to nodes that have joined."""

from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, ProtectedError

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.secrets import digest_of, new_secret
from gridconsole.formats.text import counted
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Lease, Node, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.requests import Drain, NewPool, NodeChange
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

# A node's fields once nothing that an operator can undo keeps work off it.
RESUMED = {
    "draining": False,
    "drain_reason": "",
    "quarantined": False,
    "quarantine_reason": "",
    "moving_to": None,
    "benchmark_request": F("benchmark_answered"),
}


def unheld_credential() -> str:
    """A node with none counts as revoked. Nobody has this one, and a machine replaces it on joining."""
    return digest_of(new_secret("node"))


def find_pool(name: str) -> Pool:
    if pool := Pool.objects.filter(name=name).first():
        return pool
    raise NotFound(f"There is no pool named {name!r}.")


def pool_for(name: str | None) -> Pool:
    """The pool that a request's `pool` field means: the one named, else the oldest."""
    if pool := (Pool.objects.filter(name=name) if name else Pool.objects).first():
        return pool
    known = ", ".join(Pool.objects.values_list("name", flat=True)[:20]) or "none yet"
    raise Refusal({"pool": f"there is no pool named {name!r} (pools: {known})"})


@transaction.atomic
def add_pool(actor: User | str, request: NewPool) -> Pool:
    if isinstance(actor, User):
        require(actor, Action.MANAGE_POOLS)
    try:
        pool = Pool.objects.create(name=request.name, kind=request.kind)
    except IntegrityError:
        raise Conflict({"name": f"there is already a pool named {request.name!r}"}) from None
    Lease.objects.create(pool=pool)
    audit.record(actor, "added", "pool", pool)
    return pool


@transaction.atomic
def remove_pool(actor: User, name: str) -> None:
    require(actor, Action.MANAGE_POOLS)
    pool = find_pool(name)
    if (heir := Pool.objects.exclude(id=pool.id).first()) is None:
        raise Conflict("The only pool cannot be removed.")
    if pool.outside:
        pool.outside.clear()
    if count := pool.nodes.filter(retired_at=None).count():
        raise Conflict(f"Pool {name} has {counted(count, 'node')}, so it cannot be removed. Move or retire them first.")
    if count := Node.objects.filter(moving_to=pool).count():
        raise Conflict(f"Pool {name} cannot be removed while it awaits {counted(count, 'node')} from another pool.")
    pool.nodes.update(pool=heir, online=False)  # Retired nodes keep their history, so they need some pool.
    try:
        pool.delete()
    except ProtectedError:
        raise Conflict(f"Pool {name} cannot be removed, because its jobs and their history are kept in it.") from None
    audit.record(actor, "removed", "pool", name)


def find_node(name: str) -> Node:
    if node := Node.objects.with_allocation().filter(name=name).first():
        return node
    raise NotFound(f"There is no node named {name!r}.")


def drain(actor: User, name: str, request: Drain) -> Node:
    """Running tasks finish; nothing new starts."""
    require(actor, Action.MANAGE_NODES)
    if (node := find_node(name)).pool.outside:
        return _ask_outside(actor, node, request.reason)
    return update_node(actor, node, "drained", request.reason, draining=True, drain_reason=request.reason)


def resume(actor: User, name: str) -> Node:
    require(actor, Action.MANAGE_NODES)
    if (node := find_node(name)).pool.outside:
        return _ask_outside(actor, node, None)
    return update_node(actor, node, "resumed", "", **RESUMED)


def _ask_outside(actor: User, node: Node, reason: str | None) -> Node:
    """The node changes once its scheduler says that it has."""
    node.pool.require(Ability.DRAIN)
    if not (outside := node.pool.outside) or (reason is None and node.online and not node.draining):
        return node
    with transaction.atomic():
        order_id = outside.set_draining(actor, [node.id], reason)
        audit.record(actor, "resumed" if reason is None else "drained", "node", node, reason or "")
    outside.confirm(order_id)
    return find_node(node.name)


def revoke(actor: User, name: str) -> Node:
    """The node's credential stops working, and its tasks are treated as lost."""
    require(actor, Action.MANAGE_NODES)
    if (node := find_node(name)).outside_name and not node.retired_at:  # It stays listed, without its monitor.
        unwatched: dict[str, Any] = {
            "gpu_status": [],
            "gpus_sick": 0,
            "checks": [],
            "failing_check": "",
            "agent_version": "",
        }
        return update_node(
            actor, node, "revoked", credential_digest=unheld_credential(), joined_through=None, **unwatched
        )
    return update_node(actor, node, "revoked", credential_digest=None)


def change_node(actor: User, name: str, request: NodeChange) -> Node:
    changes = request.given()
    require(actor, Action.OPEN_NODE if "open_to_all" in changes else Action.MANAGE_NODES)
    node = find_node(name)
    if not changes:
        return node
    node.pool.require(Ability.MANAGE_AGENTS)
    shown = {"open_to_all": request.open_to_all} if "open_to_all" in changes else {}
    relabelled = _differences(node.labels, request.labels) if "labels" in changes else {}
    return update_node(actor, node, "changed", audit.describe(shown | relabelled), **changes)


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, Any]:
    return {name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


@transaction.atomic
def update_node(actor: User | str, node: Node, action: str, detail: str = "", **fields: Any) -> Node:
    Node.objects.filter(id=node.id).update(**fields)
    inbox.post(node.pool_id, Intent.Action.REREAD_NODE, node_id=node.id)
    audit.record(actor, action, "node", node, detail)
    return find_node(node.name)
