"""Every request to change a workflow."""

import json
from typing import NamedTuple

from django.db import IntegrityError
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.secrets import digest_of
from gridconsole.formats.text import counted
from gridconsole.ui.refusals import Conflict, Refusal
from gridconsole.workflows.actions import Reach, act_on_steps, reach_of
from gridconsole.workflows.intake import take_in
from gridconsole.workflows.models import Workflow
from gridconsole.workflows.planning import ends_worth_a_mail, plan
from gridconsole.workflows.progress import Progress, progress_of
from gridconsole.workflows.queries import find_workflow
from gridconsole.workflows.requests import WorkflowAction, WorkflowRequest

_PAST_TENSE = {"cancel": "cancelled", "hold": "held", "release": "released", "rerun": "reran"}
_NOTHING_TO_DO = {
    "cancel": "No step is left to cancel.",
    "hold": "No step has tasks left to hold.",
    "release": "No step is held.",
    "rerun": "No task has failed, so there is nothing to rerun.",
}


class Effect(NamedTuple):
    steps: int
    tasks: int
    summary: str


def submit(user: User, request: WorkflowRequest, idempotency_key: str = "") -> Workflow:
    require(user, Action.SUBMIT)
    digest = digest_of(json.dumps(request.model_dump(exclude_defaults=True), sort_keys=True)) if idempotency_key else ""
    if first := _earlier(user, idempotency_key, digest):
        return first
    steps = plan(request)
    workflow = Workflow(owner=user, name=request.name, step_count=len(steps), notify=ends_worth_a_mail(request, steps))
    workflow.idempotency_key, workflow.request_digest = idempotency_key, digest
    try:
        take_in(workflow, steps)
    except (IntegrityError, Refusal):  # The same request may have come twice at once.
        if (first := _earlier(user, idempotency_key, digest)) is None:
            raise
        return first
    return workflow


def _earlier(user: User, key: str, digest: str) -> Workflow | None:
    first = Workflow.objects.filter(owner=user, idempotency_key=key, idempotency_key__gt="").first() if key else None
    if first and first.request_digest != digest:
        raise Conflict({"Idempotency-Key": f"was already used for workflow {first.id}, with another body"})
    if first and first.intake == Workflow.Intake.ARRIVING:
        raise Conflict({"Idempotency-Key": f"is that of workflow {first.id}, which is still being submitted"})
    return first


def act(user: User, workflow_id: int, action: WorkflowAction, *, dry_run: bool = False) -> Effect:
    """Asking again for what is already so is harmless."""
    workflow = find_workflow(user, workflow_id, Action.MANAGE_JOB)
    if action != "cancel" and workflow.cancelled_at:
        raise Conflict(f"Workflow {workflow.id} was cancelled, and cancelled steps never run. Submit it again instead.")
    if action != "cancel" and workflow.intake == Workflow.Intake.ARRIVING:
        raise Conflict(f"Workflow {workflow.id} is still being submitted.")
    effect = effect_of(user, workflow, action, progress_of(workflow))
    if dry_run or not effect.steps:
        return effect
    if action == "cancel":
        Workflow.objects.filter(id=workflow.id).update(cancelled_at=timezone.now())
    changed = act_on_steps(user, workflow, action)
    audit.record(user, _PAST_TENSE[action], "workflow", workflow.id, counted(changed, "step"))
    if action == "rerun" and changed < effect.steps:
        refused = f"{effect.steps - changed:,} of {counted(effect.steps, 'failed step')}"
        raise Conflict(f"{refused} could not be rerun within the limits of their queues. Retry one to see why.")
    return effect


def effect_of(user: User, workflow: Workflow, action: WorkflowAction, progress: Progress) -> Effect:
    reach = reach_of(user, workflow, action)
    summary = _in_words(action, reach) if reach.steps else _NOTHING_TO_DO[action]
    if action == "rerun" and (cancelled := progress.counts["cancelled"]):
        summary += f" {counted(cancelled, 'cancelled step')} will not run again, nor will what needs their success."
    return Effect(reach.steps, reach.tasks, summary)


def _in_words(action: WorkflowAction, reach: Reach) -> str:
    steps, tasks = counted(reach.steps, "step"), counted(reach.tasks, "task")
    return {
        "cancel": f"This ends {tasks} in {steps}, {reach.running:,} of them running, and cannot be undone.",
        "hold": f"This holds {tasks} in {steps}. Running tasks carry on.",
        "release": f"This releases {tasks} in {steps}.",
        "rerun": f"This repeats {counted(reach.tasks, 'failed task')} in {steps}, and what waits for them goes on.",
    }[action]
