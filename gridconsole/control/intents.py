"""Applying what services have asked for. Each intent is deleted in the transaction that applies it."""

from functools import partial
from typing import Any

from gridconsole.accounts import audit
from gridconsole.accounts.models import Project, User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.control import claims, moves, node_intents, reads, resizing, single_tasks
from gridconsole.control.model import LiveJob
from gridconsole.control.parking import Span, Standing
from gridconsole.control.state import PoolState
from gridconsole.control.suspects import Kind, Suspect
from gridconsole.formats.images import runtimes_for
from gridconsole.formats.indices import parse_indices
from gridconsole.jobs.models import Attempt, Dependency, Job
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.jobs.queue_limits import LIMITED, allows
from gridconsole.jobs.services import BEYOND_LIMITS, FIXED_WHILE_RUNNING
from gridconsole.policy.current import policy_of
from gridconsole.pools.models import Intent
from gridconsole.protocol import Close, SetTimeLimit
from gridconsole.scheduler.model import Request
from gridconsole.scheduler.ranges import History

_INTENTS_PER_STEP = 500
_RETRIES_PER_STEP = 2000


def apply_inbox(state: PoolState) -> bool:
    """Returns whether some were left for the next step."""
    intents = reads.intents(state.pool_id, _INTENTS_PER_STEP)
    departed = moves.departed(state, intents)
    state.fetch_jobs({intent.job_id for intent in intents if intent.job_id is not None} - departed.keys())
    retried: set[LiveJob] = set()
    has_new_policy = False
    for intent in intents:
        if intent.job_id in departed:
            continue
        if intent.action in node_intents.ACTIONS:
            node_intents.apply(state, intent)
        elif intent.action == Intent.Action.REREAD_POOL:
            state.reread_pool()
        elif intent.action == Intent.Action.REREAD_POLICY:
            has_new_policy = True
        elif intent.action == Intent.Action.REREAD_PROJECTS:
            state.projects_changed = True
        elif intent.action == Intent.Action.REREAD_ROLES:
            _reread_roles(state)
        elif job := state.jobs.get(intent.job_id or 0):
            departed |= _apply_to_job(state, job, intent, retried)
        if intent.id not in state.batch.continued_intents:
            state.batch.applied_intents.append(intent.id)
    for job_id, pool_id in departed.items():
        moves.send_after(state, job_id, pool_id)
    if has_new_policy:
        state.reread_policy()
    return len(intents) == _INTENTS_PER_STEP or bool(state.batch.continued_intents)


def _apply_to_job(state: PoolState, job: LiveJob, intent: Intent, retried: set[LiveJob]) -> dict[int, int]:
    """Answers as `moves.departed` does."""
    if intent.action == Intent.Action.MOVE:
        return moves.let_go(state, job, intent)
    if intent.action != Intent.Action.RETRY:
        _change_job(state, job, intent)
    elif job not in retried:  # The database does not show this step's first retry yet.
        retried.add(job)
        _retry(state, job, intent)
    state.job_changed(job)
    return {}


def _change_job(state: PoolState, job: LiveJob, intent: Intent) -> None:
    match intent.action:
        case Intent.Action.CANCEL if job.can_reopen or not job.is_finished:
            job.is_cancelled = True
            for claim in job.open_claims:
                claim.retired = True
                state.command(claim.node, Close(claim.id, list(claim.attempts)))
        case Intent.Action.HOLD if job.can_reopen or not job.is_finished:
            job.is_held = True
            state.to_review.update(dict.fromkeys(job.open_claims))
        case Intent.Action.RELEASE:
            job.is_held = False
            if job.id in state.aside.jobs:
                state.aside.put_back(Suspect(Kind.JOB, job.id), state.batch)
            if held := job.parking.runs(Standing.HELD):
                single_tasks.release(state, job, held)
        case Intent.Action.CANCEL_TASKS if not job.is_cancelled:
            runs = parse_indices(intent.details["indices"])
            single_tasks.park(state, job, runs, Standing.CANCELLED, "Cancelled on its own.")
        case Intent.Action.RESIZE if not job.is_cancelled:
            resizing.resize(state, job, **intent.details)
        case Intent.Action.EDIT if job.state not in (Job.State.COMPLETED, Job.State.CANCELLED):
            _edit(state, job, intent.details)


def _edit(state: PoolState, job: LiveJob, changes: dict[str, Any]) -> None:
    is_extension = changes.pop(BEYOND_LIMITS, False)
    if job.running and changes.keys() & FIXED_WHILE_RUNNING:
        return
    request = _edited(job.request, changes)
    # The service saw the job before any edit or move that was ahead of this one.
    if changes.keys() & LIMITED and not (is_extension or allows(policy_of(state.pool_id), request, changes.keys())):
        reason = "an edit, which by then was outside its queue's limits"
        state.batch.writes.append(partial(audit.record, CONSOLE, "refused", "job", job.id, reason))
        return
    state.batch.job_edits[job.id].update(changes)
    job.request = request
    for name in changes.keys() & {"priority", "max_running", "retries"}:
        setattr(job, name, changes[name])
    for claim in job.open_claims:
        claims.retire(state, claim)
        if "time_limit_s" in changes:
            state.command(claim.node, SetTimeLimit(claim.id, job.request.time_limit_s))


def _edited(request: Request, changes: dict[str, Any]) -> Request:
    fields = {name: changes[name] for name in changes.keys() & Request._fields}
    if "attributes" in fields:
        fields["attributes"] = tuple(fields["attributes"].items())
    if "resources" in fields:
        fields["resources"] = tuple(sorted(fields["resources"].items()))
    if "image" in changes:
        fields["runtimes"] = runtimes_for(changes["image"])
    if "project_id" in changes:
        fields["project"] = Project.objects.filter(id=changes["project_id"]).values_list("name", flat=True).first()
    return request._replace(**fields)


def _retry(state: PoolState, job: LiveJob, intent: Intent) -> None:
    """A large one is spread over several steps. Its place is kept in the intent, so no task is retried twice."""
    if job.is_cancelled:
        return
    failed = Attempt.objects.filter(
        job=job.id, state=Attempt.State.FAILED, current=True, task_index__gte=intent.details.get("from_index", 0)
    )
    rows = list(failed.order_by("task_index").values_list("id", "task_index", "number")[:_RETRIES_PER_STEP])
    # What it waits for may be running again too, as in a workflow's rerun, so its waits are judged afresh.
    if has_waits := bool(rows) and Dependency.objects.filter(job=job.id).exists():
        job.is_stranded, state.to_unblock[job.id] = False, None
    for attempt_id, index, number in rows:
        if has_waits:
            job.parking.put(Span(index, index + 1, History(attempts=number), Standing.BLOCKED))
        else:
            job.tasks.append(index, History(attempts=number))
        state.batch.retried.append(attempt_id)
    job.failed -= len(rows)
    job.waiting_since = state.now
    if len(rows) == _RETRIES_PER_STEP:
        state.batch.continued_intents[intent.id] = {"from_index": rows[-1][1] + 1}


def _reread_roles(state: PoolState) -> None:
    admins = {user.id for user in User.objects.all() if allowed(user, Action.RUN_AS_CONSOLE)}
    for job in state.jobs.values():
        if job.request.from_admin != (job.owner in admins):
            job.request = job.request._replace(from_admin=job.owner in admins)
            state.job_changed(job)
            state.to_review.update(dict.fromkeys(job.open_claims))
