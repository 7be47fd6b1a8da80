"""Seeing starts and stops through, and following what happens to members behind the scaler's back."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from gridconsole.elastic import provisioners
from gridconsole.elastic.models import Member, Run
from gridconsole.elastic.roster import booked_nodes
from gridconsole.elastic.step import Step
from gridconsole.formats.quantities import format_duration_s
from gridconsole.jobs.models import Claim
from gridconsole.pools.models import Intent

Phase = Member.Phase
_NO_START_TROUBLE = {"start_failures": 0, "start_trouble": "", "start_again_at": None}
_NO_STOP_TROUBLE = {"stop_failures": 0, "stop_trouble": "", "stop_again_at": None}
_REVOKED = "it was revoked or retired"
_FREE_ROUNDS = 2  # Of failed starts, in which other nodes are tried without a wait.
_OF_A_NODE = ("name", "pool", "online", "stopped", "draining", "quarantined", "credential_digest", "power_w")


def _backed_off(now: datetime, failures: int, first_s: int, longest_s: int) -> datetime:
    return now + timedelta(seconds=min(first_s * 2 ** min(failures - 1, 20), longest_s))


def follow_members(step: Step) -> None:
    """It reads only those to which something is happening."""
    at_rest = Q(phase=Phase.OFF, node__online=False, node__stopped=True) | Q(
        phase=Phase.UP, node__online=True, node__stopped=False, silent_since=None
    )
    commanded = Q(run__isnull=False, run__ended_at=None, node__credential_digest__isnull=False)
    at_rest |= Q(phase=Phase.STARTING, node__online=False, node__stopped=True) & commanded
    moving = Member.objects.filter(group__in=list(step.groups)).exclude(
        at_rest & Q(released=False, node__pool=step.pool)
    )
    own = [field.name for field in Member._meta.concrete_fields]
    rows = moving.select_related("node", "run").only(*own, *(f"node__{name}" for name in _OF_A_NODE))
    if members := list(rows):
        follower = _Follower(step)
        for member in members:
            follower.follow(member)


class _Follower:
    def __init__(self, step: Step) -> None:
        self._step, self._now = step, step.now
        # In this order: once the controller has applied `stopped`, the claims are all that it will ever make there.
        pending = Intent.objects.filter(pool=step.pool, action=Intent.Action.REREAD_NODES)
        self._unheard = {node_id for each in pending.values_list("details", flat=True) for node_id in each["node_ids"]}
        claimed = Member.objects.filter(
            Exists(Claim.objects.filter(node=OuterRef("node"))), group__in=list(step.groups)
        )
        self._claimed = set(claimed.values_list("node", flat=True))
        self._booked = booked_nodes(step.pool, step.now)
        spent = Member.objects.filter(group__in=list(step.groups), pilot__finished_at__isnull=False)
        self._spent_pilots = dict(spent.values_list("node", "pilot"))

    def follow(self, member: Member) -> None:
        is_commanded = member.run is not None and member.run.ended_at is None
        if self._is_no_longer_ours(member) and not is_commanded:
            self._step.let_go(member)
        elif member.node.stopped == (member.phase == Phase.UP):
            self._step.mark_stopped(member.node_id, not member.node.stopped)
        elif member.phase == Phase.OFF:
            self._follow_off(member)
        elif member.phase == Phase.STARTING:
            self._follow_start(member)
        elif member.phase == Phase.UP:
            self._follow_up(member)
        elif member.phase == Phase.LEAVING:
            self._follow_leaving(member, is_commanded)
        elif not is_commanded:
            self._follow_stop(member)

    def _is_no_longer_ours(self, member: Member) -> bool:
        if member.node.pool_id != self._step.pool.id:
            return member.phase != Phase.STARTING  # Its token no longer admits it, so it may need cleaning up.
        is_left_running = not member.was_made and member.phase in (Phase.UP, Phase.LEAVING)
        return member.released and (is_left_running or (member.phase == Phase.OFF and not member.node.online))

    def _is_left_alone(self, member: Member) -> bool:
        return not member.released and (
            member.node.draining or member.node.quarantined or member.node_id in self._booked
        )

    def _come_up_time(self, member: Member) -> timedelta:
        return timedelta(seconds=provisioners.come_up_s(self._step.groups[member.group_id].provisioner))

    def _follow_off(self, member: Member) -> None:
        if member.node.online:
            self._step.enter(member.node_id, Phase.UP, reason="it was started by hand", **_NO_START_TROUBLE)

    def _follow_start(self, member: Member) -> None:
        run, step = member.run, self._step
        if member.node.revoked:
            step.enter(member.node_id, Phase.LEAVING, reason=_REVOKED, must_go=True)
        elif member.node.online:
            step.enter(member.node_id, Phase.UP, **_NO_START_TROUBLE)
            step.change_group(step.groups[member.group_id], failed_rounds=0, retry_at=None)
            step.withdraw_token(member)
        elif run and run.failure:
            self._give_up_start(member, run, run.failure)
        elif run and run.ended_at and member.node_id in self._spent_pilots:
            failure = f"Its job, {self._spent_pilots[member.node_id]}, ended before its agent connected."
            step.fail(run, failure)
            self._give_up_start(member, run, failure)
        elif run and run.ended_at and self._now >= run.ended_at + (allowed := self._come_up_time(member)):
            failure = f"Its agent did not connect within {format_duration_s(allowed.total_seconds())}."
            step.fail(run, failure)
            self._give_up_start(member, run, failure)

    def _give_up_start(self, member: Member, run: Run, failure: str) -> None:
        self._note_failed_start(member, failure)
        self._step.stop(member, "to clean up after a failed start")
        group = self._step.groups[member.group_id]
        if group.failed_at is None or run.decided_at >= group.failed_at:  # Starts that fail together count once.
            rounds = group.failed_rounds + 1
            retry_at = _backed_off(self._now, rounds - _FREE_ROUNDS, 60, 900) if rounds > _FREE_ROUNDS else None
            self._step.change_group(group, failed_rounds=rounds, failed_at=self._now, retry_at=retry_at)

    def _note_failed_start(self, member: Member, trouble: str) -> None:
        failures = member.start_failures + 1
        again_at = _backed_off(self._now, failures, 60, 3600)
        self._step.change(member.node_id, start_failures=failures, start_trouble=trouble, start_again_at=again_at)

    def _follow_up(self, member: Member) -> None:
        step, node = self._step, member.node
        may_stop = not (self._is_left_alone(member) or step.groups[member.group_id].paused)
        # It may only be rebooting, and its tasks may yet report.
        patience = max(self._come_up_time(member), timedelta(seconds=settings.NODE_LOST_S))
        if member.released:
            step.enter(node.id, Phase.LEAVING, reason="it was taken out of the group", must_go=True)
        elif node.revoked:
            step.enter(node.id, Phase.LEAVING, reason=_REVOKED, must_go=True)
        elif node.id in self._spent_pilots and not node.online:
            step.enter(node.id, Phase.LEAVING, reason=f"its job, {self._spent_pilots[node.id]}, ended", must_go=True)
        elif node.online or member.silent_since is None:
            step.change(node.id, silent_since=None if node.online else self._now)
        elif may_stop and self._now >= member.silent_since + patience:
            silence = format_duration_s(patience.total_seconds())
            self._note_failed_start(member, f"Its agent fell silent for {silence}.")
            step.enter(node.id, Phase.LEAVING, reason=f"its agent was silent for {silence}", must_go=False)

    def _follow_leaving(self, member: Member, is_commanded: bool) -> None:
        node, step = member.node, self._step
        if node.id in self._unheard:
            return
        if self._is_left_alone(member) and not node.revoked:
            step.enter(node.id, Phase.UP, reason="its stop was called off", must_go=False)
        elif node.id in self._claimed:
            if node.online and not member.must_go:
                step.enter(node.id, Phase.UP, reason="work reached it before it could be stopped", **_NO_START_TROUBLE)
        elif not is_commanded:
            step.stop(member, member.reason)
            if node.online and node.power_w is not None:
                step.change(node.id, idle_power_w=round(node.power_w, -1))

    def _follow_stop(self, member: Member) -> None:
        run, node, step = member.run, member.node, self._step
        if run is None:
            if node.online and self._is_left_alone(member):
                step.enter(node.id, Phase.UP, reason="its stop was called off", must_go=False, **_NO_STOP_TROUBLE)
            elif member.stop_again_at is None or self._now >= member.stop_again_at:
                step.stop(member, member.reason)
        elif run.failure:
            self._note_failed_stop(member, run.failure)
        elif run.is_lost:
            step.stop(member, member.reason)
        elif not node.online:
            step.enter(node.id, Phase.OFF, run=None, started_with="", must_go=False, **_NO_STOP_TROUBLE)
        elif run.ended_at and self._now >= run.ended_at + (allowed := self._come_up_time(member)):
            failure = f"Its agent was still connected {format_duration_s(allowed.total_seconds())} later."
            step.fail(run, failure)
            self._note_failed_stop(member, failure)

    def _note_failed_stop(self, member: Member, trouble: str) -> None:
        failures = member.stop_failures + 1
        again_at = _backed_off(self._now, failures, 10, 600)
        self._step.change(
            member.node_id, run=None, stop_failures=failures, stop_trouble=trouble, stop_again_at=again_at
        )
