"""Groups and their nodes as pages and REST show them."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import capfirst

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.elastic.models import Group, Member, Run
from gridconsole.elastic.roster import Entry, booked_nodes, roster
from gridconsole.elastic.troubles import troubles
from gridconsole.pools.models import Pool
from gridconsole.pools.selection import fold

Phase = Member.Phase
NodeState = Literal["failed", "offline", "starting", "stopping", "busy", "idle", "stopped"]
STATES: tuple[NodeState, ...] = get_args(NodeState)  # Those most worth a look come first.


class NodeStatus(NamedTuple):
    name: str
    state: NodeState
    since: datetime
    remark: str
    next_step: str  # It goes before the time.
    next_at: datetime | None


class GroupStatus(NamedTuple):
    group: Group
    host_range: str
    nodes: list[NodeStatus]
    counts: dict[NodeState, int]
    running: int  # All that are not stopped, and so count against the most.
    troubles: list[str]

    @property
    def state(self) -> str:
        if self.group.removing:
            return "removing"
        return "paused" if self.group.paused else "failing" if self.troubles else "active"


def statuses(pool: Pool, groups: Sequence[Group]) -> list[GroupStatus]:
    if not groups:
        return []
    now, entries, wrong = timezone.now(), roster([group.id for group in groups]), troubles(pool)
    noted = Member.objects.filter(group__in=groups).exclude(phase=Phase.OFF, start_failures=0).in_bulk()
    booked, found = booked_nodes(pool, now), []
    for group in groups:
        own = [each for each in entries if each.group_id == group.id]
        may_shrink = not group.paused and sum(each.is_on and each.is_fit for each in own) > group.least
        idle_for = timedelta(seconds=group.idle_s) if may_shrink else None
        nodes = [_status(each, noted.get(each.id), each.id in booked, idle_for, now) for each in own]
        counts = Counter(each.state for each in nodes)
        found.append(
            GroupStatus(
                group,
                fold(each.name for each in own if group.removing or not each.released),
                sorted(nodes, key=lambda each: STATES.index(each.state)),
                {state: counts[state] for state in STATES},
                sum(each.phase != Phase.OFF for each in own),
                [each.text for each in wrong if each.group == group.name],
            )
        )
    return found


def _sentence(clause: str) -> str:
    return clause and f"{capfirst(clause)}."


def _why_left_alone(entry: Entry, is_booked: bool) -> str:
    causes = {
        "revoked, retired or moving": entry.is_out,
        "drained": entry.draining,
        "quarantined": entry.quarantined,
        "booked": is_booked and entry.phase == Phase.UP,
        "being benchmarked": entry.is_benchmarking and entry.phase == Phase.UP,
    }
    return next((f"Left alone, because it is {cause}." for cause, holds in causes.items() if holds), "")


def _status(
    entry: Entry, member: Member | None, is_booked: bool, idle_for: timedelta | None, now: datetime
) -> NodeStatus:
    def shown(state: NodeState, remark: str, next_step: str = "", at: datetime | None = None) -> NodeStatus:
        is_ahead = at is not None and at > now
        since = entry.idle_since if state == "idle" else entry.since
        return NodeStatus(entry.name, state, since, remark, next_step * is_ahead, at if is_ahead else None)

    left_alone = _why_left_alone(entry, is_booked)
    if member is None:
        return shown("stopped", left_alone)
    if member.stop_failures:
        return shown("failed", member.stop_trouble, "Tries again at", member.stop_again_at)
    if entry.phase == Phase.OFF:
        is_resting = member.start_again_at is not None and member.start_again_at > now
        return shown("failed" if is_resting else "stopped", member.start_trouble, "Rests until", member.start_again_at)
    if entry.phase == Phase.STARTING:
        return shown("starting", _sentence(member.reason))
    if entry.phase != Phase.UP:
        return shown("stopping", _sentence(member.reason) + " Its tasks finish first." * entry.holds_claim)
    if not entry.online:
        return shown("offline", left_alone or "Its agent is silent. It will be stopped unless it comes back.")
    if entry.holds_claim or left_alone:
        return shown("busy" if entry.holds_claim else "idle", left_alone)
    return shown("idle", "", "Stops at", entry.idle_since + idle_for if idle_for else None)


def runs_in(actor: User, pool: Pool) -> QuerySet[Run]:
    """Newest first. A command's output may say anything, so it is not for every user."""
    require(actor, Action.MANAGE_NODES, pool_id=pool.id)
    return Run.objects.filter(group__pool=pool).select_related("group")
