"""What operators do to rollouts. `progress` carries them out."""

from collections.abc import Iterable

from django.db import IntegrityError, transaction
from django.db.models import Case, Count, QuerySet, When
from django.utils import timezone

from gridagent.upgrades.build import short
from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import (
    Action,
    allowed_somewhere,
    narrowed,
    permitted,
    require_in_all,
    require_somewhere,
)
from gridconsole.formats.text import counted
from gridconsole.pools import selection
from gridconsole.pools.installers import current_build
from gridconsole.pools.models import Node
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import hidden_from, in_sight
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, NotFound
from gridconsole.upgrades import readiness
from gridconsole.upgrades.models import Rollout, Step
from gridconsole.upgrades.requests import NewRollout

_ROLLOUTS_KEPT = 50


def chosen_nodes(request: NewRollout, viewer: User | None = None) -> QuerySet[Node]:
    """For an operator, only those that their role covers."""
    nodes = readiness.outdated().filter(in_sight(viewer))
    if request.nodes is not None:
        nodes = Node.objects.filter(id__in=selection.named(request.nodes, viewer=viewer).values("id"))
    if request.pool:
        nodes = nodes.filter(pool=pool_for(request.pool, viewer))
    if not (viewer and allowed_somewhere(viewer, Action.MANAGE_NODES)):
        return nodes
    if request.nodes is not None or request.pool:
        return narrowed(viewer, Action.MANAGE_NODES, nodes)
    return nodes.filter(permitted(viewer, Action.MANAGE_NODES, pool_field="pool"))


def start(actor: User, request: NewRollout) -> Rollout:
    require_somewhere(actor, Action.MANAGE_NODES)
    build, now, steps = current_build(), timezone.now(), []
    for node in chosen_nodes(request, actor).only(*readiness.NODE_FIELDS):
        steps.append(step := Step(node=node, from_build=node.agent_build, note=readiness.obstacle(node, build)))
        if step.note:
            step.state, step.ended_at = Step.State.SKIPPED, now
    ready = [step.node.name for step in steps if not step.note]
    if not steps:
        raise Conflict({"nodes": "there is no node to upgrade"})
    if not ready:
        raise Conflict({"nodes": f"none can be upgraded now ({steps[0].node}: {steps[0].note.removesuffix('.')})"})
    with transaction.atomic():
        try:
            rollout = Rollout.objects.create(
                build=build, at_a_time=request.at_a_time, timeout_s=request.timeout_s, created_by=str(actor)
            )
        except IntegrityError:
            raise Conflict("Another rollout has not ended. Let it finish, or cancel it.") from None
        for step in steps:
            step.rollout = rollout
        Step.objects.bulk_create(steps)
        Rollout.objects.filter(id__in=list(Rollout.objects.values_list("id", flat=True)[_ROLLOUTS_KEPT:])).delete()
        what = f"{counted(len(ready), 'node')} to build {short(build)}, {request.at_a_time} at a time"
        announce(actor, "started", rollout, f"{what}: {selection.in_brief(ready)}")
    return rollout


def visible(viewer: User | None) -> QuerySet[Rollout]:
    """Those that have no node in a pool that is hidden from the viewer."""
    if hidden := hidden_from(viewer):
        return Rollout.objects.exclude(id__in=Step.objects.filter(node__pool__in=hidden).values("rollout"))
    return Rollout.objects.all()


def pool_ids_of(rollout: Rollout) -> Iterable[int]:
    return rollout.steps.order_by().values_list("node__pool", flat=True).distinct()


def find(rollout_id: int, viewer: User | None = None) -> Rollout:
    if rollout := visible(viewer).filter(id=rollout_id).first():
        return rollout
    raise NotFound(f"There is no rollout {rollout_id}.")


def with_counts(rollouts: list[Rollout]) -> list[Rollout]:
    """Fills in their `counts` with one query."""
    counts = {each.id: dict.fromkeys(Step.State.values, 0) for each in rollouts}
    steps = Step.objects.filter(rollout__in=rollouts).order_by()
    for rollout_id, state, count in steps.values_list("rollout", "state").annotate(Count("id")):
        counts[rollout_id][state] = count
    for each in rollouts:
        each.counts = counts[each.id]
    return rollouts


def steps_of(rollout: Rollout, state: str = "") -> QuerySet[Step]:
    """What needs attention comes first."""
    urgency = Case(*(When(state=each, then=place) for place, each in enumerate(Step.State.values)))
    steps = rollout.steps.filter(state=state) if state else rollout.steps.all()
    own = (field.name for field in Step._meta.fields)
    return steps.select_related("node").only(*own, "node__name").alias(urgency=urgency).order_by("urgency", "id")


@transaction.atomic
def pause(actor: User, rollout_id: int) -> Rollout:
    """Nodes that have begun go on; no more begin."""
    rollout = _open(actor, rollout_id)
    if rollout.state == Rollout.State.RUNNING:
        change(actor, "paused", rollout, Rollout.State.PAUSED)
    return rollout


@transaction.atomic
def carry_on(actor: User, rollout_id: int) -> Rollout:
    """After a pause or a halt. Nodes that failed are not tried again."""
    rollout = _open(actor, rollout_id)
    if rollout.state != Rollout.State.RUNNING:
        change(actor, "continued", rollout, Rollout.State.RUNNING)
    return rollout


@transaction.atomic
def cancel(actor: User, rollout_id: int) -> Rollout:
    rollout = _open(actor, rollout_id)
    change(actor, "cancelled", rollout, Rollout.State.CANCELLED, f"{actor} cancelled it.")
    return rollout


def _open(actor: User, rollout_id: int) -> Rollout:
    require_somewhere(actor, Action.MANAGE_NODES)
    require_in_all(actor, Action.MANAGE_NODES, pool_ids_of(find(rollout_id, actor)))
    if rollout := Rollout.objects.select_for_update().filter(id=rollout_id, is_open=True).first():
        return rollout
    raise Conflict(f"Rollout {rollout_id} has already ended.")


def change(actor: User | str, action: str, rollout: Rollout, state: Rollout.State, reason: str = "") -> None:
    """The caller has locked the rollout."""
    rollout.state, rollout.reason = state, reason
    if state in (Rollout.State.COMPLETED, Rollout.State.CANCELLED):
        rollout.is_open, rollout.ended_at = None, timezone.now()
        rollout.steps.filter(state=Step.State.WAITING).update(
            state=Step.State.SKIPPED, note="The rollout was cancelled.", ended_at=rollout.ended_at
        )
    rollout.save()
    announce(actor, action, rollout, "" if isinstance(actor, User) else reason)


def announce(actor: User | str, action: str, rollout: Rollout, detail: str) -> None:
    audit.record(actor, action, "rollout", rollout, detail)
    live.nudge_pages()
