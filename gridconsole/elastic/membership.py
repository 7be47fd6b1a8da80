"""Taking nodes into a group and letting them go. Each function is called within a transaction."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from django.db.models import Q, QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.elastic.models import ACTOR, Group, Member
from gridconsole.formats.attributes import KEPT_FROM_NODES, checked_attributes, overlaid
from gridconsole.pools import enrolment, inbox
from gridconsole.pools.models import Intent, JoinToken, Node
from gridconsole.pools.node_actions import nodes_moving
from gridconsole.pools.selection import in_brief
from gridconsole.pools.services import unheld_credential
from gridconsole.protocol import Gpu
from gridconsole.ui.refusals import Conflict, Refusal

_BATCH = 200
_OF_THE_LAST_MACHINE = ("last_seen_at", "agent_attributes", "agent_version", "agent_build", "cpu_model", "load_average")


def reread(pool_id: int, node_ids: Collection[int]) -> None:
    if node_ids:
        inbox.post(pool_id, Intent.Action.REREAD_NODES, node_ids=sorted(node_ids))


def set_members(group: Group, names: list[str], old_labels: Mapping[str, str]) -> None:
    """Makes rows for the names that no node has, so that they can be matched, labelled and booked while stopped."""
    known = {node.name: node for node in Node.objects.filter(name__in=names).defer("gpu_status", "checks", "devices")}
    members = set(group.members.values_list("node__name", flat=True))
    newcomers = [node for name, node in known.items() if name not in members]
    _check_free(group, newcomers)
    group.members.exclude(node__name__in=names).update(released=True)
    group.members.filter(node__name__in=names).update(released=False)

    made = Node.objects.bulk_create(
        [Node(name=name, pool=group.pool, credential_digest=unheld_credential()) for name in names if name not in known]
    )
    own = {*made, *_revive([node for node in newcomers if node.retired_at])}
    # Like any that arrive in the pool, they come under its maintenance windows.
    nodes_moving.send(Node, node_ids=[node.id for node in own], pool=group.pool)
    Member.objects.bulk_create(
        Member(node=node, group=group, was_made=node in own, phase=Member.Phase.UP if node.online else Member.Phase.OFF)
        for node in (*made, *newcomers)
    )
    Node.objects.filter(elastic_member__group=group, elastic_member__phase=Member.Phase.OFF).update(stopped=True)
    Node.objects.filter(elastic_member__group=group, is_elastic=False).update(is_elastic=True)
    _describe_unjoined(group)
    to_label = [*made, *(known.values() if old_labels != group.labels else newcomers)]
    _label(to_label, old_labels, group.labels)
    reread(group.pool_id, [node.id for node in to_label])


def _revive(retired: list[Node]) -> list[Node]:
    """They will be other machines, so they become as if they had never joined."""
    blank = Node()
    fields = enrolment.as_new() | {field: getattr(blank, field) for field in _OF_THE_LAST_MACHINE}
    Node.objects.filter(id__in=[node.id for node in retired]).update(**fields)
    for node in retired:
        node.labels, node.credential_digest = {}, unheld_credential()
    Node.objects.bulk_update(retired, ["credential_digest"], _BATCH)
    return retired


def forget_machine(group: Group, nodes: QuerySet[Node]) -> None:
    """For nodes that are another machine each time, and are taken to be as the group describes them."""
    blank = Node()
    nodes.update(**{field: getattr(blank, field) for field in _OF_THE_LAST_MACHINE} | _as_described(group))


def _check_free(group: Group, nodes: list[Node]) -> None:
    taken = Member.objects.filter(node__in=nodes).values_list("node__name", flat=True)
    unfit = {
        "in another elastic group": list(taken),
        "in another pool": [node.name for node in nodes if node.pool_id != group.pool_id],
        "the console's own machine": [node.name for node in nodes if node.is_console_host],
        "only monitored": [node.name for node in nodes if node.monitor_only],
    }
    for what, names in unfit.items():
        if names:
            raise Conflict({"nodes": f"{in_brief(names)} {'is' if len(names) == 1 else 'are'} {what}"})


def _describe_unjoined(group: Group) -> None:
    unjoined = Node.objects.filter(elastic_member__group=group, elastic_member__released=False, last_seen_at=None)
    nodes = list(unjoined.only("name"))
    if nodes and (missing := [field for field in ("cpus", "memory_mb") if getattr(group, field) is None]):
        names = in_brief((node.name for node in nodes), 60)
        raise Refusal(
            dict.fromkeys(missing, f"is required, since {names} {'has' if len(nodes) == 1 else 'have'} never joined")
        )
    if nodes:
        unjoined.update(**_as_described(group))


def _as_described(group: Group) -> dict[str, Any]:
    model, memory_mb = group.gpu_model or "GPU", group.gpu_memory_mb or 0
    devices = [Gpu(f"expected-{index}", model, memory_mb, group.gpu_capability) for index in range(group.gpus)]
    sizes = {
        "cpus": group.cpus,
        "memory_mb": group.memory_mb,
        "disk_mb": group.disk_mb or 0,
        "disk_free_mb": group.disk_mb,
    }
    kind: dict[str, Any] = {"system": "Linux", "architecture": group.architecture}
    kind |= dict.fromkeys(("multi_node", "can_stage", "can_stream"), True)
    return {**sizes, **kind, "gpus": group.gpus, "devices": msgspec.to_builtins(devices)}


def _label(nodes: list[Node], old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Labels that the group did not give stay."""
    alike: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for node in nodes:
        labels = overlaid({name: text for name, text in node.labels.items() if old.get(name) != text}, new)
        if labels != node.labels:
            alike.setdefault(tuple(labels.items()), []).append(node.id)
    for items, node_ids in alike.items():
        try:
            checked_attributes(dict(items), KEPT_FROM_NODES)
        except ValueError as error:
            raise Refusal({"labels": f"together with a node's own, {error}"}) from None
        Node.objects.filter(id__in=node_ids).update(labels=dict(items))


def withdraw_tokens(names: Collection[str]) -> None:
    JoinToken.objects.filter(created_by=ACTOR, node_name__in=names).delete()


def let_go(actor: User | str, group: Group, node_ids: Collection[int]) -> None:
    """A stopped node that the group made is retired, or deleted if it never joined. Any other becomes ordinary."""
    nodes = Node.objects.filter(id__in=node_ids)
    rows = list(nodes.values_list("id", "name", "pool"))
    withdraw_tokens([name for _, name, _ in rows])
    spent = nodes.filter(elastic_member__was_made=True, pool=group.pool_id, online=False, claims=None)
    spent = Node.objects.filter(id__in=list(spent.values_list("id", flat=True)))
    spent.filter(Q(last_seen_at=None), attempts=None).delete()
    spent.filter(retired_at=None).update(retired_at=timezone.now(), credential_digest=None)
    nodes.update(stopped=False, starting=False, is_elastic=False)
    Member.objects.filter(node__in=node_ids).delete()
    for pool_id in {pool_id for _, _, pool_id in rows}:
        reread(pool_id, [node_id for node_id, _, its_pool in rows if its_pool == pool_id])
    if rows:
        audit.record(actor, "took nodes out of", "elastic group", group, in_brief(name for _, name, _ in rows))
