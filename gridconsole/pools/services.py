"""Changes to pools, and to one node at a time."""

import contextlib
from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, ProtectedError

from gridconsole.accounts import audit
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, require, require_somewhere
from gridconsole.accounts.projects import users_named
from gridconsole.accounts.secrets import digest_of, new_secret
from gridconsole.formats.text import counted
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Lease, Node, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.requests import Drain, NewPool, NodeChange, Visibility
from gridconsole.pools.visibility import can_see, visible_pools
from gridconsole.ui import live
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

_REMOVAL_RETRIES = 3

# Written out, since every submission asks.
_NAMED_POOL, _OLDEST_POOL = "SELECT * FROM pools_pool WHERE name = %s", "SELECT * FROM pools_pool ORDER BY id LIMIT 1"


def unheld_credential() -> str:
    """A node with none counts as revoked. Nobody has this one, and a machine replaces it on joining."""
    return digest_of(new_secret("node"))


def find_pool(name: str, viewer: User | None = None) -> Pool:
    if (pool := Pool.objects.filter(name=name).first()) and can_see(viewer, pool):
        return pool
    raise NotFound(f"There is no pool named {name!r}.")


def managed_pool(actor: User, name: str, action: Action) -> Pool:
    require_somewhere(actor, action)
    pool = find_pool(name, actor)
    require(actor, action, pool_id=pool.id)
    return pool


def pool_for(name: str | None, viewer: User | None = None) -> Pool:
    """The pool that a request's `pool` field means: the one named, else the oldest that the viewer can see."""
    found = Pool.objects.raw(_NAMED_POOL, [name]) if name else Pool.objects.raw(_OLDEST_POOL)
    if (pool := next(iter(found), None)) and can_see(viewer, pool):
        return pool
    visible = visible_pools(viewer)
    if name:
        known = ", ".join(each.name for each in visible[:20]) or "none yet"
        raise Refusal({"pool": f"there is no pool named {name!r} (pools: {known})"})
    if not visible:
        raise Refusal({"pool": "there is no pool that you may use; an admin can add you to one"})
    return visible[0]


@transaction.atomic
def add_pool(actor: User | str, request: NewPool) -> Pool:
    if isinstance(actor, User):
        require(actor, Action.ADD_POOLS)
    try:
        pool = Pool.objects.create(name=request.name, kind=request.kind)
    except IntegrityError:
        raise Conflict({"name": f"there is already a pool named {request.name!r}"}) from None
    Lease.objects.create(pool=pool)
    audit.record(actor, "added", "pool", pool)
    return pool


def remove_pool(actor: User, name: str) -> None:
    """On PostgreSQL, a sample or the like may be stored for the pool meanwhile, which makes the commit fail."""
    for _ in range(_REMOVAL_RETRIES):
        with contextlib.suppress(IntegrityError):
            return _remove_pool(actor, name)
    return _remove_pool(actor, name)


@transaction.atomic
def _remove_pool(actor: User, name: str) -> None:
    require(actor, Action.ADD_POOLS)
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


def visibility_of(pool: Pool) -> Visibility:
    users, projects = (
        pool.viewers.values_list("username", flat=True),
        pool.viewer_projects.values_list("name", flat=True),
    )
    return Visibility(restricted=pool.is_restricted, users=sorted(users), projects=sorted(projects))


@transaction.atomic
def set_visibility(actor: User, name: str, request: Visibility) -> Visibility:
    """Jobs that are already in the pool carry on, and their owners still see them."""
    pool = Pool.objects.select_for_update(no_key=True).get(id=managed_pool(actor, name, Action.MANAGE_POOLS).id)
    before = visibility_of(pool)
    pool.viewers.set(users_named(request.users, "users"))
    pool.viewer_projects.set(_projects_named(request.projects))
    pool.is_restricted = request.restricted
    pool.save(update_fields=["is_restricted"])
    if (after := visibility_of(pool)) != before:
        named = {"restricted": after.restricted, "users": " ".join(after.users), "projects": " ".join(after.projects)}
        audit.record(actor, "changed who sees", "pool", pool, audit.describe(named))
        live.nudge_pages()
    return after


def _projects_named(names: list[str]) -> list[Project]:
    known = {project.name.lower(): project for project in Project.objects.all()}
    if unknown := [name for name in names if name.lower() not in known]:
        raise Refusal({"projects": f"there is no project named {unknown[0]!r}"})
    return [known[name.lower()] for name in names]


def find_node(name: str, viewer: User | None = None) -> Node:
    if (node := Node.objects.with_allocation().filter(name=name).first()) and can_see(viewer, node.pool):
        return node
    raise NotFound(f"There is no node named {name!r}.")


def managed_node(actor: User, name: str, action: Action = Action.MANAGE_NODES) -> Node:
    require_somewhere(actor, action)
    node = find_node(name, actor)
    require(actor, action, pool_id=node.pool_id)
    return node


def drained_for(reason: str) -> dict[str, Any]:
    """Without a new reason, a node that was drained already keeps the one that it has."""
    return {"draining": True, "drain_reason": reason or F("drain_reason")}


def drain(actor: User, name: str, request: Drain) -> Node:
    """Running tasks finish; nothing new starts."""
    if (node := managed_node(actor, name)).pool.outside:
        return _ask_outside(actor, node, request.reason)
    return update_node(actor, node, "drained", request.reason, **drained_for(request.reason))


def resume(actor: User, name: str) -> Node:
    if (node := managed_node(actor, name)).pool.outside:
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
    if (
        node := managed_node(actor, name)
    ).outside_name and not node.retired_at:  # It stays listed, without its monitor.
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
    node = managed_node(actor, name, Action.OPEN_NODE if "open_to_all" in changes else Action.MANAGE_NODES)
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
