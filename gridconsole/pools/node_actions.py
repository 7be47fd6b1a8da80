"""Acting on many nodes at once: first a plan that says what would be touched, then the change."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import Count, F, Q
from django.db.models.functions import Coalesce
from django.dispatch import Signal
from django.utils import timezone

from gridconsole import batches
from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, narrowed, require, require_somewhere
from gridconsole.formats.attributes import KEPT_FROM_NODES, checked_attributes, overlaid
from gridconsole.formats.text import counted
from gridconsole.pools import inbox, requests, selection
from gridconsole.pools.models import BENCHMARK_IS_PENDING, Intent, Lease, Node, NodeQuerySet, Pool
from gridconsole.pools.outside import Ability, Outside
from gridconsole.pools.services import RESUMED, drained_for, pool_for
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal

_NODES_PER_TRANSACTION = 500
_MOST_BOOKINGS_NAMED = 5

nodes_moving = Signal()  # Sent with `node_ids` and the `pool` that they are to move to.


class Skipped(NamedTuple):
    names: list[str]
    reason: str

    @property
    def nodes(self) -> str:
        return selection.fold(self.names)


@dataclass
class Plan:
    """The nodes that an action touches, and those of the selection that it leaves alone."""

    name_by_id: dict[int, str]
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    running_tasks: int = 0
    unrerunnable_tasks: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.name_by_id.values())

    @property
    def count(self) -> int:
        return len(self.name_by_id)

    @property
    def nodes(self) -> str:
        return selection.fold(self.names)

    @property
    def rows(self) -> NodeQuerySet:
        return Node.objects.filter(id__in=self.name_by_id)

    def skip(self, condition: Q, reason: str) -> None:
        if ids := set(self.rows.filter(condition).values_list("id", flat=True)):
            self.skipped.append(Skipped(sorted(self.name_by_id.pop(each) for each in ids), reason))


@dataclass
class _Change:
    done: str  # For the audit trail.
    detail: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    eviction: str = ""  # Why their tasks are ended, if they are.
    also: Callable[[Sequence[int]], object] | None = None  # Given node ids, in the transaction that changes them.


def plan(actor: User, action: str, nodes: NodeQuerySet, request: requests.OnNodes | None = None) -> Plan:
    """Without a `request`, it is as much as can be told before the action's form is filled in."""
    own = narrowed(actor, Action.MANAGE_NODES, nodes)
    planned = Plan(dict(nodes.values_list("id", "name")))
    if own is not nodes:
        planned.skip(~Q(id__in=own.values("id")), "in a pool that your role does not cover")
    planned.skip(Q(retired_at__isnull=False), "retired")
    _plan_for_bridges(planned, action)
    if action == "resume":
        held_back = Q(draining=True) | Q(quarantined=True) | Q(moving_to__isnull=False) | BENCHMARK_IS_PENDING
        held_back |= Q(outside_name__gt="", online=False)
        planned.skip(~held_back, "not drained, quarantined, moving or waiting for a benchmark")
    elif action == "benchmark":
        planned.skip(Q(credential_digest=None), "revoked")
        planned.skip(Q(monitor_only=True), "monitor-only")
        planned.skip(Q(can_benchmark=False), "the agent cannot run benchmarks; upgrade it first")
        planned.skip(BENCHMARK_IS_PENDING, "a benchmark is already on its way")
    elif action == "move":
        _plan_move(planned, _target(actor, request) if isinstance(request, requests.MoveNodes) else None)
    elif action == "retire":
        _plan_retirement(planned)
    elif isinstance(request, requests.LabelNodes):
        _plan_labels(planned, request)
    task = Coalesce("claims__lead_id", "claims__id")  # A task on several nodes counts once.
    counts = planned.rows.aggregate(
        running=Count(task, distinct=True), kept=Count(task, distinct=True, filter=Q(claims__job__rerunnable=False))
    )
    planned.running_tasks, planned.unrerunnable_tasks = counts["running"], counts["kept"]
    return planned


def _plan_for_bridges(planned: Plan, action: str) -> None:
    ability = Ability.DRAIN if action in ("drain", "resume") else Ability.MANAGE_AGENTS
    for pool in Pool.bridged().filter(id__in=planned.rows.values("pool")):
        assert pool.outside
        if action == "retire":
            planned.skip(Q(pool=pool, detail__unlisted_since=None), f"{pool.outside.name} still lists them")
        elif action != "power" and (why := pool.outside.why_not(ability)):
            planned.skip(Q(pool=pool), why.removesuffix("."))
        elif action == "drain":
            planned.warnings.append(f"In pool {pool}: {pool.outside.drain_effect}")


def _booked(planned: Plan) -> dict[int, set[int]]:
    """Node ids by the id of each booking that names them and has not ended."""
    parts = planned.rows.filter(
        booked_parts__booking__ends_at__gt=timezone.now(),
        booked_parts__booking__whole_pool=False,
        booked_parts__booking__pool=F("pool"),
    )
    booked = defaultdict(set)
    for booking_id, node_id in parts.values_list("booked_parts__booking", "id"):
        booked[booking_id].add(node_id)
    return booked


def _in_words(booking_ids: Sequence[int]) -> str:
    more = len(booking_ids) - _MOST_BOOKINGS_NAMED
    listed = ", ".join(map(str, booking_ids[:_MOST_BOOKINGS_NAMED])) + (f" and {more:,} more" if more > 0 else "")
    return f"booking{'s' * (len(booking_ids) > 1)} {listed}"


def _target(actor: User, request: requests.MoveNodes) -> Pool:
    pool = pool_for(request.pool, actor)
    require(actor, Action.MANAGE_NODES, pool_id=pool.id)
    return pool


def _plan_move(planned: Plan, target: Pool | None) -> None:
    if target:
        target.require(Ability.MANAGE_AGENTS)
        planned.skip(Q(pool=target, moving_to=None), f"already in pool {target}")
        planned.skip(Q(pool=target), f"on the way out of pool {target}; resuming calls that off")
    # A booking belongs to one pool, so a move would silently break the promise.
    if booked := _booked(planned):
        reason = f"held by {_in_words(sorted(booked))}, which must end or be cancelled first"
        planned.skip(Q(id__in=set().union(*booked.values())), reason)
    _warn_of_emptied_pools(planned)


def _plan_retirement(planned: Plan) -> None:
    if booked := _booked(planned):
        names = selection.in_brief(planned.name_by_id[each] for ids in booked.values() for each in ids)
        planned.warnings.append(f"This takes {names} away from {_in_words(sorted(booked))}.")
    if own := planned.rows.filter(is_console_host=True).first():
        planned.warnings.append(f"{own} is the console's own machine. The console carries on, but runs no jobs there.")
    _warn_of_emptied_pools(planned)


def _warn_of_emptied_pools(planned: Plan) -> None:
    staying = Node.objects.filter(retired_at=None, moving_to=None).exclude(id__in=planned.name_by_id)
    for pool in Pool.objects.filter(id__in=planned.rows.values("pool")).exclude(id__in=staying.values("pool")):
        planned.warnings.append(f"This leaves pool {pool} with no nodes, so its jobs will wait.")


def _plan_labels(planned: Plan, request: requests.LabelNodes) -> None:
    unchanged, seen = [], set[str]()
    for node_id, labels in planned.rows.values_list("id", "labels"):
        seen.update(map(str.lower, labels))
        try:
            if checked_attributes(_relabelled(labels, request), KEPT_FROM_NODES) == labels:
                unchanged.append(node_id)
        except ValueError as error:
            raise Refusal({"labels": f"with those that {planned.name_by_id[node_id]} has, they {error}"}) from None
    if absent := next((name for name in request.remove if name.lower() not in seen), None):
        raise Refusal({"remove": f"none of these nodes has a label named {absent[:80]!r}"})
    planned.skip(Q(id__in=unchanged), "already labelled so")
    known = {*seen, *map(str.lower, (*KEPT_FROM_NODES, *request.labels)), "true", "false", "undefined"}
    for name, text in request.labels.items():
        if text.isidentifier() and text.lower() not in known:
            planned.warnings.append(
                f'{name} = {text} refers to an attribute {text}. For text, write {name} = "{text}".'
            )


def _relabelled(labels: Mapping[str, str], request: requests.LabelNodes) -> dict[str, str]:
    removed = {name.lower() for name in request.remove}
    return overlaid({name: text for name, text in labels.items() if name.lower() not in removed}, request.labels)


def _write_labels(node_ids: Sequence[int], request: requests.LabelNodes) -> None:
    """Reads them afresh, so that a label set since the plan was made is kept."""
    column = Node._meta.get_field("labels")
    rows = [
        (column.get_db_prep_save(_relabelled(labels, request), connection), node_id)
        for node_id, labels in Node.objects.filter(id__in=node_ids).select_for_update().values_list("id", "labels")
    ]
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {Node._meta.db_table} SET labels = %s WHERE id = %s", rows)


def _change_for(actor: User, request: requests.OnNodes) -> _Change:
    match request:
        case requests.DrainNodes(reason=reason):
            return _Change("drained", reason, drained_for(reason))
        case requests.ResumeNodes():
            return _Change("resumed", fields=RESUMED)
        case requests.EvictNodes(reason=reason, drain=drain):
            drained = drained_for(reason) if drain else {}
            why = f"Evicted by {actor}{f': {reason}' if reason else ''}".removesuffix(".") + "."
            return _Change("drained and evicted" if drain else "evicted", reason, drained, why)
        case requests.LabelNodes() as labelling:
            detail = audit.describe({**dict.fromkeys(labelling.remove), **labelling.labels})
            return _Change("labelled", detail, also=lambda ids: _write_labels(ids, labelling))
        case requests.MoveNodes(evict=evict):
            pool = _target(actor, request)
            return _Change(
                "moved",
                f"to pool {pool}, {'evicting its tasks' if evict else 'once its tasks end'}",
                {"moving_to": pool},
                f"Evicted by {actor}, to move its node to pool {pool}." if evict else "",
                lambda ids: nodes_moving.send(Node, node_ids=ids, pool=pool),
            )
        case requests.RetireNodes(reason=reason):
            gone = {"retired_at": timezone.now(), "credential_digest": None, "stopped": False}
            return _Change("retired", reason, {**RESUMED, **gone})
        case requests.BenchmarkNodes():
            return _Change("asked for a benchmark of", fields={"benchmark_request": F("benchmark_answered") + 1})
        case requests.DeclarePower():
            watts = {"idle_power_w": request.idle_power_w, "busy_power_w": request.busy_power_w}
            return _Change("declared the power of", audit.describe(watts), watts)
    raise TypeError(request)


def _selected(actor: User, request: requests.OnNodes) -> NodeQuerySet:
    if request.filter is None:
        return selection.named(request.nodes or "", viewer=actor)
    nodes, unknown = selection.matching(**request.filter.model_dump(), viewer=actor)
    if unknown:
        raise Refusal({"q": f"there is no node named {selection.in_brief(unknown)}"})
    return nodes


def act(actor: User, request: requests.OnNodes, *, dry_run: bool = False) -> Plan:
    require_somewhere(actor, Action.MANAGE_NODES)
    planned = plan(actor, request.action, _selected(actor, request), request)
    change, ids = _change_for(actor, request), [] if dry_run else list(planned.name_by_id)
    asked = _ask_outside(actor, planned, change, request) if ids else {}
    ids = [each for each in ids if each not in asked]
    for batch in batches.paced(ids, _NODES_PER_TRANSACTION):
        events = [audit.entry(actor, change.done, "node", planned.name_by_id[each], change.detail) for each in batch]
        _apply(change, batch, events)
    if ids:
        live.nudge_pages()
    for outside, order_id in set(asked.values()):
        outside.confirm(order_id)
    return planned


@transaction.atomic
def _ask_outside(
    actor: User, planned: Plan, change: _Change, request: requests.OnNodes
) -> dict[int, tuple[Outside, int]]:
    """Other schedulers drain and resume their own nodes. Returns the order for each of those, by node id."""
    asked: dict[int, tuple[Outside, int]] = {}
    for pool in Pool.bridged() if request.action in ("drain", "resume") else ():
        if pool.outside and (ids := list(planned.rows.filter(pool=pool).values_list("id", flat=True))):
            order_id = pool.outside.set_draining(actor, ids, change.detail if request.action == "drain" else None)
            asked |= dict.fromkeys(ids, (pool.outside, order_id))
    events = (audit.entry(actor, change.done, "node", planned.name_by_id[each], change.detail) for each in asked)
    AuditEvent.objects.bulk_create(events)
    return asked


@transaction.atomic
def _apply(change: _Change, node_ids: Sequence[int], events: Sequence[AuditEvent]) -> None:
    rows = Node.objects.filter(id__in=node_ids)
    Lease.objects.filter(pool__in=rows.values("pool")).lock()
    if change.fields:
        rows.update(**change.fields)
    if change.also:
        change.also(node_ids)
    by_pool = defaultdict(list)
    for node_id, pool_id in rows.values_list("id", "pool"):
        by_pool[pool_id].append(node_id)
    for pool_id, ids in by_pool.items():
        inbox.post(pool_id, Intent.Action.REREAD_NODES, node_ids=ids)
        if change.eviction:
            inbox.post(pool_id, Intent.Action.EVICT_NODES, node_ids=ids, reason=change.eviction)
    AuditEvent.objects.bulk_create(events)


def summary(request: requests.OnNodes, planned: Plan) -> str:
    """A sentence on what has been done."""
    if not planned.count:
        return "No node was changed."
    nodes = f"{counted(planned.count, 'node')} ({selection.in_brief(planned.names)})"
    if isinstance(request, requests.MoveNodes):
        return f"Moving {nodes} to pool {request.pool}."
    openings = {
        "drain": "Draining",
        "resume": "Resumed",
        "evict": "Evicting the tasks on",
        "label": "Labelled",
        "retire": "Retired",
        "benchmark": "Asked for a benchmark of",
        "power": "Set the declared power of",
    }
    return f"{openings[request.action]} {nodes}."
