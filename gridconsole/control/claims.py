"""Opening claims, keeping them fed while their tasks are short, and closing them."""

from gridconsole.control import gangs, variants
from gridconsole.control.model import LiveAttempt, LiveClaim, LiveGang
from gridconsole.control.state import PoolState
from gridconsole.protocol import Assign, Close, Recall, Task
from gridconsole.scheduler import ahead, serving
from gridconsole.scheduler.model import Claim, Plan, Start
from gridconsole.scheduler.ranges import History

# A claim's journal on its node grows until the claim closes.
_MOST_TASKS_PER_CLAIM = 5000
_MOST_OUTPUT_PER_CLAIM = 64 * 1024**2


def dispatch(state: PoolState) -> None:
    """Gives out whatever is free now."""
    reviewed = _review(state)
    kept = _close_spent(state, reviewed)
    opened = _open_planned(state)

    for claim in kept:
        if _should_give_way(state, claim):
            retire(state, claim)
    for claim in [*kept, *opened]:
        if _is_fed(claim):
            _top_up(state, claim)
    if idle := [claim for claim in kept if not claim.attempts]:
        for claim in idle:
            _close(state, claim)
        _open_planned(state)


def _review(state: PoolState) -> list[LiveClaim]:
    for claim in list(state.to_review):
        if not _may_continue(claim):
            retire(state, claim)
        if claim.parked_span:
            state.command(claim.node, claim.close_order())
        elif claim.job.checkpoints and (claim.node.is_held_back or claim.node.moving_to) and claim.attempts:
            evict(state, claim, f"Moved off node {claim.node.name}, which is being drained.")
    for gang in dict.fromkeys(claim.gang for claim in state.to_review if claim.gang):
        gangs.advance(state, gang)
        state.to_review.update(dict.fromkeys(gang.claims))
    reviewed, state.to_review = list(state.to_review), {}
    return reviewed


def review_stalled(state: PoolState) -> None:
    for claim in state.claims.values():
        if claim.gang and claim.gang.is_setting_up and not claim.is_member:
            gangs.check_set_up(state, claim.gang)
        if len(claim.attempts) > 1 and not claim.retired and state.now - claim.progress_at > ahead.STALL_S:
            claim.job.typical_s = ahead.STALL_S
            retire(state, claim)


def retire(state: PoolState, claim: LiveClaim) -> None:
    if not claim.retired:
        claim.retired = True
        if unstarted := claim.unstarted:
            state.command(claim.node, Recall(claim.id, unstarted))


def _may_continue(claim: LiveClaim) -> bool:
    is_admitted = claim.job.request.from_admin or not claim.node.admins_only
    is_admitted = is_admitted and claim.node.only_for in ("", claim.job.request.owner_name)
    has_parked = claim.job.parking and any(claim.job.parking.at(each.index) for each in claim.attempts.values())
    return claim.node.accepting and is_admitted and not (claim.job.paused or has_parked)


def _is_fed(claim: LiveClaim) -> bool:
    return not (claim.retired or claim.gang or claim.job.request.serves) and ahead.is_short(claim.job.typical_s)


def _should_give_way(state: PoolState, claim: LiveClaim) -> bool:
    if claim.retired or not (_is_fed(claim) or len(claim.attempts) > 1):
        return False
    holds_too_much = ahead.is_too_much(claim.job.typical_s, len(claim.attempts))
    return holds_too_much or state.scheduler.should_end(claim.booking, state.now)


def _close_spent(state: PoolState, claims: list[LiveClaim]) -> list[LiveClaim]:
    """Returns those that stay open."""
    kept = []
    for claim in claims:
        if claim.attempts or (_is_fed(claim) and claim.job.tasks.count):
            kept.append(claim)
        else:
            _close(state, claim)
    return kept


def _close(state: PoolState, claim: LiveClaim) -> None:
    del state.claims[claim.id]
    claim.job.open_claims.remove(claim)
    claim.node.open_claims.remove(claim)
    claim.node.busy_at = state.now
    state.scheduler.release(claim.booking)
    state.batch.closed.append(claim)
    state.batch.jobs.add(claim.job)
    state.command(claim.node, Close(claim.id, []))


def _open_planned(state: PoolState) -> list[LiveClaim]:
    plan = state.scheduler.plan(state.now)
    for booking in plan.evictions:
        _evict(state, booking)
    _note_kept_nodes(state)
    return [_open(state, start) for start in plan.starts]


def evict(state: PoolState, claim: LiveClaim, reason: str) -> None:
    """A task that is not rerunnable is left to finish."""
    retire(state, claim)
    plan = Plan([], [])
    serving.evict(claim.booking, reason, plan)
    for booking in plan.evictions:
        state.to_review[_evict(state, booking)] = None


def _evict(state: PoolState, booking: Claim) -> LiveClaim:
    claim = next(each for each in state.nodes[booking.node.id].open_claims if each.booking is booking)
    claim.retired = True
    state.batch.evicted.append(claim)
    if claim.must_close:
        state.command(claim.node, claim.close_order())
    return claim


def _note_kept_nodes(state: PoolState) -> None:
    """They are stored so that the jobs kept off them can be told why."""
    wanted = {state.nodes[node.id]: job.id for node, job in state.scheduler.kept.items()}
    for node in state.kept | wanted.keys():
        if node.kept_for != wanted.get(node):
            node.kept_for = wanted.get(node)
            state.batch.nodes.add(node)
    state.kept = set(wanted)


def _open(state: PoolState, start: Start) -> LiveClaim:
    claim, tasks = _add(state, start.claim), [(start.task_index, start.history)]
    if start.claim.gang:
        gang = LiveGang([claim, *(_add(state, each) for each in start.claim.gang[1:])], is_setting_up=True)
        _add_attempts(state, claim, tasks)
        gang.give_members_their_parts()
        gangs.set_up(state, gang)
    else:
        state.batch.briefed.append(claim)
        _send(state, claim, tasks)
    return claim


def _add(state: PoolState, booking: Claim) -> LiveClaim:
    claim = LiveClaim(state.next_id(), state.jobs[booking.job.id], state.nodes[booking.node.id], booking, state.now)
    state.add_claim(claim)
    state.batch.opened.append(claim)
    return claim


def _top_up(state: PoolState, claim: LiveClaim) -> None:
    job = claim.job
    if claim.tasks_sent >= _MOST_TASKS_PER_CLAIM or claim.output_bytes >= _MOST_OUTPUT_PER_CLAIM:
        return
    if count := ahead.top_up(job, job.typical_s or 0.0, len(claim.attempts), job.request.rerunnable):
        count = min(count, 2 * variants.TASKS_PER_MESSAGE) if job.has_groups else count
        _send(state, claim, [job.tasks.take() for _ in range(count)])


def _add_attempts(state: PoolState, claim: LiveClaim, tasks: list[tuple[int, History]]) -> list[LiveAttempt]:
    attempts = [LiveAttempt(state.next_id(), claim, index, history, state.now) for index, history in tasks]
    claim.attempts.update((attempt.id, attempt) for attempt in attempts)
    claim.tasks_sent += len(attempts)
    state.batch.sent += attempts
    state.batch.jobs.add(claim.job)
    return attempts


def _send(state: PoolState, claim: LiveClaim, tasks: list[tuple[int, History]]) -> None:
    attempts = _add_attempts(state, claim, tasks)
    state.command(claim.node, Assign(claim.id, [Task(each.id, each.index, each.number) for each in attempts]))
