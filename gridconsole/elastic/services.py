"""Every change that people make to elastic groups."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import IntegrityError, transaction
from django.db.models import F

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.elastic import membership, provisioners
from gridconsole.elastic.models import MAX_MEMBERS, Group, Member, Run
from gridconsole.elastic.requests import GroupChange, NewGroup
from gridconsole.pools import selection
from gridconsole.pools.models import Node
from gridconsole.pools.outside import Ability
from gridconsole.pools.requests import Join
from gridconsole.pools.services import find_pool, managed_pool
from gridconsole.scheduler.survey import listed
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

MAX_GROUPS = 50


def find_group(pool_name: str, name: str, viewer: User | None = None) -> Group:
    if group := find_pool(pool_name, viewer).elastic_groups.filter(name=name).first():
        return group
    raise NotFound(f"Pool {pool_name} has no elastic group named {name!r}.")


def node_names(group: Group) -> list[str]:
    return list(group.members.filter(released=False).values_list("node__name", flat=True))


@contextmanager
def _changing(actor: User, action: Action, pool_name: str, name: str) -> Iterator[Group]:
    """Raising its version first locks it, and voids whatever the scaler was about to do with it."""
    pool = managed_pool(actor, pool_name, action)
    with transaction.atomic():
        Group.objects.filter(pool=pool, name=name).update(version=F("version") + 1)
        yield find_group(pool_name, name)
        live.nudge_pages()


def add_group(actor: User, pool_name: str, request: NewGroup) -> Group:
    group = Group(pool=managed_pool(actor, pool_name, Action.MANAGE_POOLS), **request.model_dump(exclude={"nodes"}))
    group.pool.require(Ability.ELASTIC)
    names = _expanded(request.nodes)
    _check_provisioner(actor, group.provisioner)
    _check_counts(group, len(names))
    with transaction.atomic():
        if group.pool.elastic_groups.count() >= MAX_GROUPS:
            raise Conflict(f"A pool may have at most {MAX_GROUPS} elastic groups.")
        try:
            group.save()
        except IntegrityError:
            raise Conflict({"name": f"pool {pool_name} already has an elastic group named {group.name!r}"}) from None
        membership.set_members(group, names, {})
        _check_pilots(group)
        audit.record(actor, "added", "elastic group", group, _described(pool_name, request))
    return group


def change_group(actor: User, pool_name: str, name: str, request: GroupChange) -> Group:
    with _changing(actor, Action.MANAGE_POOLS, pool_name, name) as group:
        if group.removing:
            raise Conflict(f"Elastic group {group} is being removed.")
        changes, old_labels, old_names = request.given(), group.labels, node_names(group)
        names = _expanded(changes.pop("nodes")) if "nodes" in changes else old_names
        changes = {field: value for field, value in changes.items() if getattr(group, field) != value}
        if "provisioner" in changes:
            _check_provisioner(actor, request.provisioner)
        for field, value in changes.items():
            setattr(group, field, value)
        _check_counts(group, len(names))
        group.save()
        membership.set_members(group, names, old_labels)
        _check_pilots(group)
        _call_off_starts(group, released=True)
        if changes := changes | ({"nodes": selection.in_brief(names)} if {*names} != {*old_names} else {}):
            audit.record(actor, "changed", "elastic group", group, audit.describe({"pool": pool_name, **changes}))
    return group


def set_paused(actor: User, pool_name: str, name: str, *, paused: bool) -> Group:
    """A paused group leaves its nodes as they are, but sees through the starts and stops that have begun."""
    with _changing(actor, Action.MANAGE_NODES, pool_name, name) as group:
        if group.paused != paused:
            group.paused = paused
            group.save(update_fields=["paused"])
            audit.record(actor, "paused" if paused else "resumed", "elastic group", group, f"in pool {pool_name}")
        if paused:
            _call_off_starts(group)
    return group


def try_again(actor: User, pool_name: str, name: str) -> Group:
    """Ends the waits that failures have brought, for when their cause has been mended."""
    with _changing(actor, Action.MANAGE_NODES, pool_name, name) as group:
        group.failed_rounds, group.retry_at = 0, None
        group.save(update_fields=["failed_rounds", "retry_at"])
        group.members.update(start_failures=0, start_trouble="", start_again_at=None, stop_again_at=None)
        audit.record(actor, "cleared the failures of", "elastic group", group, f"in pool {pool_name}")
    return group


def remove_group(actor: User, pool_name: str, name: str, *, at_once: bool = False) -> bool:
    """Whether it is gone already. Otherwise nodes that it made have yet to finish their tasks and be stopped."""
    with _changing(actor, Action.MANAGE_POOLS, pool_name, name) as group:
        _call_off_starts(group)
        group.members.update(released=True)
        settled = group.members.all() if at_once else group.members.filter(phase=Member.Phase.OFF)
        membership.let_go(actor, group, list(settled.values_list("node", flat=True)))
        detail = f"in pool {pool_name}" + ", without stopping its nodes" * at_once
        audit.record(actor, "removed", "elastic group", group, detail)
        if group.members.exists():
            group.removing = True
            group.save(update_fields=["removing"])
            return False
        group.delete()
        return True


def _call_off_starts(group: Group, **of_members: object) -> None:
    """Those whose command has not begun."""
    queued = list(
        group.runs.filter(kind=Run.Kind.START, began_at=None).select_for_update().values_list("id", flat=True)
    )
    members = group.members.filter(run__in=queued, phase=Member.Phase.STARTING, **of_members)
    called_off = list(members.values_list("run", flat=True))
    Node.objects.filter(elastic_member__in=members).update(starting=False)
    members.update(phase=Member.Phase.OFF, reason="its start was called off")
    Run.objects.filter(id__in=called_off).delete()


def _expanded(host_range: str) -> list[str]:
    names = selection.expand(host_range)
    if not 1 <= len(names) <= MAX_MEMBERS:
        raise Refusal({"nodes": f"must name from 1 to {MAX_MEMBERS:,} nodes"})
    for name in names:
        try:
            Join.checked(name=name, token="")
        except Refusal as refusal:
            raise Refusal({"nodes": f"{name[:110]!r} {refusal.problems['name']}"}) from None
    return names


def _check_provisioner(actor: User, name: str) -> None:
    if name not in (offered := provisioners.offered(actor).entries):
        known = listed(sorted(offered), 20) or "none"
        raise Refusal(
            {"provisioner": f"the configuration file has no usable one named {name!r} (provisioners: {known})"}
        )


def _check_pilots(group: Group) -> None:
    if not provisioners.is_personal(group.provisioner):
        return
    if group.least:
        raise Refusal({"least": "must be 0, since each node is started as the user whose work waits"})
    if missing := [field for field in ("cpus", "memory_mb") if getattr(group, field) is None]:
        raise Refusal(dict.fromkeys(missing, "is required: it is what each node's job asks for"))
    if machines := group.members.filter(was_made=False, released=False).values_list("node__name", flat=True):
        raise Refusal({"nodes": f"must be new names, since each will be a job. Taken: {selection.in_brief(machines)}"})


def _check_counts(group: Group, node_count: int) -> None:
    if group.most is not None and group.least > group.most:
        raise Refusal({"least": f"must not be above the most, {group.most:,}"})
    if group.least > node_count:
        raise Refusal({"least": f"must not be above the number of nodes named, {node_count:,}"})


def _described(pool_name: str, request: NewGroup) -> str:
    given = {
        field: value for field, value in request.given().items() if field != "name" and value not in ("", None, {})
    }
    return audit.describe({"pool": pool_name, **given, "nodes": request.nodes[:200]})
