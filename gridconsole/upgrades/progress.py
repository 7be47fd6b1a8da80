"""Moving rollouts on. All is in the database, so a pass may be repeated, run twice at once, or interrupted."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet

from gridagent.upgrades.build import short
from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import one_line
from gridconsole.pools.installers import current_build
from gridconsole.protocol import Upgrade
from gridconsole.ui import live
from gridconsole.upgrades import readiness, services
from gridconsole.upgrades.models import Rollout, Step

_ACTOR = "the console"
_LONGEST_GAP = timedelta(seconds=15)  # Between two passes. After more, the console is taken to have been down.
_WAIT_FOR_OFFLINE = timedelta(minutes=1)


def in_progress() -> list[int]:
    """A cancelled rollout still follows the nodes that had begun."""
    begun = Step.objects.filter(state=Step.State.UPGRADING).values("rollout")
    return list(Rollout.objects.filter(Q(is_open=True) | Q(id__in=begun)).values_list("id", flat=True))


@transaction.atomic
def advance(rollout_id: int, now: datetime) -> dict[int, Upgrade]:
    """What to tell each node, by its id. It is the same each time, until the node answers."""
    rollout = Rollout.objects.select_for_update().get(id=rollout_id)
    _excuse_downtime(rollout, now)
    if rollout.is_open and rollout.build != current_build():
        reason = "The console was itself upgraded, and no longer serves this build."
        services.change(_ACTOR, "cancelled", rollout, Rollout.State.CANCELLED, reason)
    has_news = _settle(rollout, now)
    if rollout.state == Rollout.State.RUNNING:
        has_news |= _begin_more(rollout, now)
        if not rollout.steps.filter(state__in=(Step.State.WAITING, Step.State.UPGRADING)).exists():
            tally = ", ".join(f"{count:,} {state}" for state, count in rollout.counts.items() if count)
            services.change(_ACTOR, "completed", rollout, Rollout.State.COMPLETED, f"{tally}.")
    if has_news:
        live.nudge_pages()
    if not rollout.is_open:
        return {}
    # An agent that has not said that it can upgrade may not know the message, and would crash on it.
    listening = _steps(rollout, Step.State.UPGRADING).filter(node__online=True, node__can_upgrade=True)
    return {step.node_id: Upgrade(step.request, rollout.build) for step in listening}


def _steps(rollout: Rollout, state: Step.State) -> QuerySet[Step]:
    own = (field.name for field in Step._meta.fields)
    of_node = (f"node__{name}" for name in (*readiness.NODE_FIELDS, "failed_upgrade"))
    return rollout.steps.filter(state=state).select_related("node").only(*own, *of_node)


def _excuse_downtime(rollout: Rollout, now: datetime) -> None:
    if (gap := now - rollout.advanced_at) > _LONGEST_GAP:
        rollout.steps.filter(ended_at=None, deadline__isnull=False).update(deadline=F("deadline") + gap)
    rollout.advanced_at = max(now, rollout.advanced_at)
    rollout.save(update_fields=["advanced_at"])


def _settle(rollout: Rollout, now: datetime) -> bool:
    ended = []
    for step in _steps(rollout, Step.State.UPGRADING):
        if verdict := _verdict(rollout, step, now):
            (step.state, step.note), step.ended_at = verdict, now
            ended.append(step)
    Step.objects.bulk_update(ended, ["state", "note", "ended_at"])
    detail = f"to build {short(rollout.build)}, in rollout {rollout}"
    AuditEvent.objects.bulk_create(
        audit.entry(rollout.created_by, "upgraded", "node", step.node, detail)
        for step in ended
        if step.state == Step.State.UPGRADED
    )
    if rollout.is_open and (failed := next((step for step in ended if step.state == Step.State.FAILED), None)):
        services.change(_ACTOR, "halted", rollout, Rollout.State.HALTED, f"{failed.node} failed. {failed.note}")
    return bool(ended)


def _verdict(rollout: Rollout, step: Step, now: datetime) -> tuple[Step.State, str] | None:
    node = step.node
    if node.revoked:
        return Step.State.SKIPPED, readiness.obstacle(node, rollout.build)
    if node.failed_upgrade == step.request:
        return Step.State.FAILED, one_line(node.upgrade_note)
    # A new agent says that it can upgrade only once it has stayed up for a while.
    if node.online and node.agent_build == rollout.build and node.can_upgrade:
        return Step.State.UPGRADED, ""
    if node.stopped and not node.online:
        return Step.State.SKIPPED, readiness.STOPPED
    if step.deadline and now > step.deadline:
        what = "finish upgrading" if node.online else "come back"
        return Step.State.FAILED, f"It did not {what} within {format_duration_s(rollout.timeout_s)}."
    return None


def _begin_more(rollout: Rollout, now: datetime) -> bool:
    room = rollout.at_a_time - rollout.steps.filter(state=Step.State.UPGRADING).count()
    if room <= 0:
        return False
    turn = list(_steps(rollout, Step.State.WAITING).filter(node__online=True)[:room])
    for step in turn:
        step.note = readiness.obstacle(step.node, rollout.build)
        if step.note:
            step.state, step.ended_at = Step.State.SKIPPED, now
        else:
            step.state, step.started_at, step.from_build = Step.State.UPGRADING, now, step.node.agent_build
            step.deadline = now + timedelta(seconds=rollout.timeout_s)
            step.request = int(now.timestamp() * 1000)  # Unlike an id, it is not used again after a restore.
    Step.objects.bulk_update(turn, ["state", "note", "from_build", "request", "started_at", "ended_at", "deadline"])
    return bool(turn) or _give_up_on_offline(rollout, now)


def _give_up_on_offline(rollout: Rollout, now: datetime) -> bool:
    """Not at once, since every node is offline for a moment when the console restarts."""
    offline = rollout.steps.filter(state=Step.State.WAITING, node__online=False)
    offline.filter(deadline=None).update(deadline=now + _WAIT_FOR_OFFLINE, note="Waiting for it to come online.")
    return bool(offline.filter(deadline__lt=now).update(state=Step.State.SKIPPED, note=readiness.OFFLINE, ended_at=now))
