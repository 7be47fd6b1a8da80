"""Hearing from agents, repairing whatever went missing on the way, and noticing when they fall silent."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from django.conf import settings

from gridconsole.control import attempts, avoidance, claims, facts, gangs, scavenging, vitals
from gridconsole.control.model import LiveAttempt, LiveClaim, LiveNode
from gridconsole.control.state import PoolState
from gridconsole.control.wire import Envelope
from gridconsole.formats.quantities import format_duration_s
from gridconsole.pools.models import Node
from gridconsole.protocol import (
    HEARTBEAT_S,
    ClaimState,
    Close,
    Committed,
    Gone,
    Health,
    Outcome,
    Recall,
    Report,
    Result,
    SetTimeLimit,
    Started,
    State,
)

OFFLINE_AFTER_S = 3 * HEARTBEAT_S
_IN_FLIGHT_S = 1.0  # An assignment this recent may simply have crossed the heartbeat.
_TOLERATED_SKEW_S = 2.0
_REST_S = 5.0
_LONGEST_CUT_OFF_S = 3600


def reread(state: PoolState, node_ids: Sequence[int]) -> dict[int, list[int]]:
    """Returns those that belong to other pools, by pool."""
    elsewhere = defaultdict(list)
    for row in Node.objects.in_bulk(node_ids).values():
        if row.pool_id == state.pool_id:
            _take(state, row)
        else:
            elsewhere[row.pool_id].append(row.id)
            if (node := state.nodes.get(row.id)) and not node.open_claims:
                state.forget_node(node)
    return elsewhere


def _take(state: PoolState, row: Node) -> None:
    known = state.nodes.get(row.id)
    replaced = known is not None and known.credential_digest != row.credential_digest
    node = state.take_node(row)
    if row.retired_at or (replaced and node.is_mirrored):  # The next machine to have its name is another.
        node.gpu_statuses, node.checks, node.scores = [], [], None
        state.pardoned.add(node)
    if replaced or row.revoked:
        state.batch.dismissed[node.id] = node.credential_digest
        _go_offline(state, node)
        fate = "retired" if row.retired_at else "revoked" if row.revoked else "taken over"
        _abandon_all(state, node, f"Node {node.name} was {fate}.")


def hear(state: PoolState, envelope: Envelope) -> None:
    if envelope.node_id in state.aside.nodes or (node := _sender(state, envelope)) is None:
        return
    match envelope.message:
        case State() as message:
            _compare(state, node, message, envelope.connection)
        case Report() as message:
            _apply_report(state, node, message, envelope.received_at)
        case Gone() if node.connection in (envelope.connection, None):
            _go_offline(state, node)
    node.heard_at = state.now


def _sender(state: PoolState, envelope: Envelope) -> LiveNode | None:
    node = state.nodes.get(envelope.node_id)
    if node is None or node.credential_digest != envelope.credential_digest:
        reread(state, [envelope.node_id])  # It may have joined a moment ago.
        node = state.nodes.get(envelope.node_id)
    if node is None or node.credential_digest != envelope.credential_digest:
        state.batch.dismissed[envelope.node_id] = node.credential_digest if node else None
        return None
    return node


def _apply_report(state: PoolState, node: LiveNode, report: Report, received_at: float) -> None:
    skew = received_at - report.sent_at
    if abs(skew) < _TOLERATED_SKEW_S:
        skew = 0.0
    committed = defaultdict(list)
    # Last first, so that tasks given back join their range again one by one.
    for result in sorted(report.results, key=lambda each: -each.attempt if each.outcome is Outcome.RETURNED else 0):
        if attempt := _own_attempt(state, node, result):
            _apply_result(state, attempt, result, skew)
        if not (attempt and attempt.claim.gang):  # A gang's results are acknowledged together.
            committed[result.claim].append(result.attempt)
    for started in report.started:
        if attempt := _own_attempt(state, node, started):
            attempts.start(state, attempt, started, min(started.at + skew, state.now))
    for claim_id, attempt_ids in committed.items():
        state.command(node, Committed(claim_id, attempt_ids))


def _own_attempt(state: PoolState, node: LiveNode, news: Started | Result) -> LiveAttempt | None:
    claim = state.claims.get(news.claim)
    return claim.attempts.get(news.attempt) if claim and claim.node is node else None


def _apply_result(state: PoolState, attempt: LiveAttempt, result: Result, skew: float) -> None:
    if attempt.claim.gang and attempt.claim in attempt.claim.gang.results:
        return
    if result.started_at is not None:
        attempts.start(state, attempt, result, min(result.started_at + skew, state.now))
    if result.ended_at is not None:
        result.ended_at = min(result.ended_at + skew, state.now)
    attempts.hear_result(state, attempt, result)
    if attempt.claim.gang:
        gangs.settle_if_over(state, attempt.claim.gang)
    if result.outcome not in (Outcome.COMPLETED, Outcome.FAILED):
        claims.retire(state, attempt.claim)
    if result.outcome is Outcome.LOST and attempt.started_at is None:
        # A node that cannot start anything would otherwise use up the whole queue's losses at full speed.
        attempt.claim.node.rests_until = state.now + _REST_S
        state.node_changed(attempt.claim.node)
        avoidance.avoid_node_of(state, attempt)


def _compare(state: PoolState, node: LiveNode, message: State, connection: str) -> None:
    is_fresh = node.connection != connection or node.incarnation != message.incarnation
    if node.incarnation != message.incarnation:
        was_restored = node.incarnation.endswith(":restored")
        reason = "The console was restored from a backup." if was_restored else f"Node {node.name} restarted."
        for claim in node.open_claims:
            held = message.claims.get(claim.id)
            attempts.abandon(state, claim, reason, set(held.attempts) if held else None)
    node.standing = message.standing
    if is_fresh or node.reported != message.facts:
        has_just_joined = node.incarnation.partition(":")[0] != message.incarnation.partition(":")[0]
        node.online, node.connection, node.incarnation = True, connection, message.incarnation
        facts.take(node, message.facts)
        if has_just_joined:
            vitals.benchmark_if_new(state, node)
        state.batch.nodes.add(node)
        state.node_changed(node)
    node.usage, node.scratch_used_mb, node.cached = message.usage, message.usage.scratch_used_mb, message.cached
    state.scheduler.node_caches(node, frozenset(message.cached))
    state.scheduler.node_measured(node, message.usage.load_average, message.usage.disk_free_mb)
    state.scheduler.owner_measured(node, message.usage.keyboard_idle_s, message.usage.owner_load)
    state.review_scavenging(node)
    vitals.take(state, node, message.health or Health())
    node.busy_at = state.now if node.open_claims else node.busy_at
    state.heard_from.add(node)

    for claim_id in message.claims.keys() - {claim.id for claim in node.open_claims}:
        state.command(node, Close(claim_id, []))
    for claim in node.open_claims:
        held = message.claims.get(claim.id)
        scavenging.note_suspension(claim, held.suspension if held else "", state.batch)
        _repair(state, claim, held, state.now - (0 if is_fresh else _IN_FLIGHT_S))


def _repair(state: PoolState, claim: LiveClaim, held: ClaimState | None, sent_by: float) -> None:
    """An attempt that the agent lacks is recalled rather than sent again: its answer settles whether it ever ran."""
    if claim.gang and claim.gang.is_setting_up and not claim.is_member:
        return
    if claim.must_close:
        state.command(claim.node, claim.close_order())
        return
    known = set(held.attempts if held else ())
    missing = [each.id for each in claim.attempts.values() if each.id not in known and each.sent_at <= sent_by]
    if wanted_back := {*missing, *(claim.unstarted if claim.retired else ())}:
        state.command(claim.node, Recall(claim.id, sorted(wanted_back)))
    if held and held.time_limit_s != claim.job.request.time_limit_s:
        state.command(claim.node, SetTimeLimit(claim.id, claim.job.request.time_limit_s))


def seems_cut_off(state: PoolState) -> bool:
    """All other machines fell silent together, which is likelier our proxy's or network's fault than theirs.

    Elastic nodes are no evidence, since a cloud may well take back all of them at once.
    """
    if any(node.online and not node.is_console_host for node in state.nodes.values()):
        return False
    heard = [
        node.heard_at
        for node in state.nodes.values()
        if node.credential_digest and not (node.is_console_host or node.is_elastic or node.is_held_back)
    ]
    if len(heard) < 2:
        return False
    last, before = heapq.nlargest(2, heard)
    return last - before <= OFFLINE_AFTER_S and state.now - last < _LONGEST_CUT_OFF_S


def check_silence(state: PoolState, listening_since: float) -> None:
    """Time in which the console could not have heard a node does not count towards losing it."""
    for node in state.nodes.values():
        if node.online and state.now - node.heard_at > OFFLINE_AFTER_S:
            _go_offline(state, node)
        if not node.online and state.now - max(node.heard_at, listening_since) > settings.NODE_LOST_S:
            _abandon_all(state, node, f"Node {node.name} was silent for {format_duration_s(settings.NODE_LOST_S)}.")
        if node.rests_until is not None and state.now >= node.rests_until:
            node.rests_until = None
            state.node_changed(node)
            state.batch.nodes.add(node)


def _go_offline(state: PoolState, node: LiveNode) -> None:
    node.online, node.connection = False, None
    state.batch.nodes.add(node)
    state.node_changed(node)


def _abandon_all(state: PoolState, node: LiveNode, reason: str) -> None:
    for claim in node.open_claims:
        attempts.abandon(state, claim, reason)
