"""Taking a task on several nodes through its life, all nodes together.

Its members are set up first, and only then is the lead sent the command. As soon as any node's part is over, the rest
are closed. The attempt is judged once every node has answered or been lost, because a command that fails when one of
its nodes dies reports that before the loss is known. No result is acknowledged until then, so the agents keep all that
a new controller would need.
"""

from msgspec.structs import replace

from gridconsole.control import attempts
from gridconsole.control.model import LiveClaim, LiveGang
from gridconsole.control.state import PoolState
from gridconsole.formats.quantities import format_duration_s
from gridconsole.protocol import Assign, Close, Committed, Outcome, Result, Task

SET_UP_S = 120.0


def set_up(state: PoolState, gang: LiveGang) -> None:
    for member in gang.members:
        _assign(state, member)


def _assign(state: PoolState, claim: LiveClaim) -> None:
    (attempt,) = claim.attempts.values()
    attempt.sent_at = state.now
    state.batch.briefed.append(claim)
    state.command(claim.node, Assign(claim.id, [Task(attempt.id, attempt.index, attempt.number)]))


def _end_unsent(state: PoolState, claim: LiveClaim, outcome: Outcome, reason: str = "") -> None:
    (attempt,) = claim.attempts.values()
    attempts.hear_result(state, attempt, Result(claim.id, attempt.id, outcome, reason=reason))


def check_set_up(state: PoolState, gang: LiveGang) -> None:
    late = next((each.node for each in gang.members if each.unstarted), None)
    if late and not gang.results and state.now - gang.lead.booking.since > SET_UP_S:
        reason = f"Node {late.name} was not ready within {format_duration_s(SET_UP_S)}."
        _end_unsent(state, gang.lead, Outcome.LOST, reason)


def advance(state: PoolState, gang: LiveGang) -> None:
    if gang.is_setting_up and gang.lead not in gang.results:
        if gang.results or any(each.retired for each in gang.claims):
            _end_unsent(state, gang.lead, Outcome.RETURNED)
        elif not any(each.unstarted for each in gang.members):
            gang.is_setting_up = False
            _assign(state, gang.lead)
    settle_if_over(state, gang)
    if gang.results and not gang.is_closing:
        gang.is_closing = True
        for claim in gang.claims:
            if claim not in gang.results:
                state.command(claim.node, Close(claim.id, list(claim.attempts)))


def settle_if_over(state: PoolState, gang: LiveGang) -> None:
    if len(gang.results) < len(gang.claims) or not gang.lead.attempts:
        return
    (attempt,) = gang.lead.attempts.values()
    for claim, result in gang.results.items():
        state.command(claim.node, Committed(claim.id, [result.attempt]))
    for member in gang.members:
        (part,) = member.attempts.values()
        if part.note and not attempt.note:
            attempt.note = f"On node {member.node.name}: {part.note}"
        member.attempts.clear()
    attempts.end(state, attempt, _combined(gang))


def _combined(gang: LiveGang) -> Result:
    own, results = gang.results[gang.lead], gang.results.values()
    whole = replace(own)
    if cpu_s := [each.cpu_s for each in results if each.cpu_s is not None]:
        whole.cpu_s = sum(cpu_s)
    whole.peak_memory_mb = max((each.peak_memory_mb or 0 for each in results), default=0) or None
    if busy := [each.gpu_percent for each in results if each.gpu_percent is not None]:
        whole.gpu_percent = sum(busy) / len(busy)
    whole.peak_gpu_memory_mb = max((each.peak_gpu_memory_mb or 0 for each in results), default=0) or None
    may_have_run = not gang.lead.unstarted or not (gang.is_setting_up or own.outcome is Outcome.RETURNED)
    if gang.lead.job.is_cancelled:
        if may_have_run and own.outcome is not Outcome.COMPLETED:
            whole.outcome, whole.reason = Outcome.CANCELLED, "Cancelled while running."
    elif fault := _fault(gang, may_have_run):
        whole.outcome, whole.reason = fault
        if whole.outcome is Outcome.LOST and not may_have_run and not gang.lead.job.request.rerunnable:
            whole.outcome = Outcome.RETURNED
        if whole.exit_code == 0:
            whole.exit_code = None
    return whole


def _fault(gang: LiveGang, may_have_run: bool) -> tuple[Outcome, str] | None:
    """What overrules the command's own result. A script may well exit with 0 after its `mpirun` has lost a node."""
    for claim, result in gang.results.items():
        if result.outcome is Outcome.LOST or result.is_evicted:
            return Outcome.LOST, _naming(claim, result.reason)
        if result.outcome is Outcome.RETURNED and may_have_run:
            return Outcome.LOST, f"Node {claim.node.name} no longer had it."
    for claim, result in gang.results.items():
        if result.outcome is Outcome.FAILED and claim.is_member:
            return Outcome.FAILED, _naming(claim, result.reason)
    return None


def _naming(claim: LiveClaim, reason: str) -> str:
    return reason if reason.startswith("Node ") else f"On node {claim.node.name}: {reason}"
