"""Doing one thing to all of a workflow's steps, through the jobs' own services."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, Sum

from gridconsole import batches
from gridconsole.accounts.models import User
from gridconsole.jobs import services as jobs
from gridconsole.jobs.inputs import require_inputs
from gridconsole.jobs.models import Dependency, Job, JobQuerySet
from gridconsole.jobs.requests import BulkAction, JobAction, JobFilter
from gridconsole.workflows.models import Workflow
from gridconsole.workflows.requests import WorkflowAction

_BATCH = 500
_ON_JOBS: dict[WorkflowAction, JobAction] = {"cancel": "cancel", "hold": "hold", "release": "release", "rerun": "retry"}


class Reach(NamedTuple):
    steps: int
    tasks: int
    running: int  # Of those tasks.


def _targets(user: User, workflow: Workflow, action: WorkflowAction) -> JobQuerySet:
    changed = jobs.bulk_targets(user, BulkAction(action=_ON_JOBS[action], filter=JobFilter()))
    return changed.filter(Q(queued__gt=0) if action == "hold" else Q(), step__workflow=workflow)


def reach_of(user: User, workflow: Workflow, action: WorkflowAction) -> Reach:
    tasks = {"rerun": F("failed"), "cancel": F("queued") + F("running")}.get(action, F("queued"))
    found = _targets(user, workflow, action).aggregate(
        steps=Count("id"), tasks=Sum(tasks, default=0), busy=Sum("running", default=0)
    )
    return Reach(found["steps"], found["tasks"], found["busy"] if action == "cancel" else 0)


def act_on_steps(user: User, workflow: Workflow, action: WorkflowAction) -> int:
    """Answers with how many it changed."""
    if action == "cancel":
        return cancel_steps(user, workflow)
    targets = _targets(user, workflow, action)
    if action == "rerun" and (stuck := targets.filter(files__inputs_gone_at__isnull=False).first()):
        with transaction.atomic():
            require_inputs(stuck)
    return _in_batches(user, _ON_JOBS[action], targets)


def cancel_steps(user: User, workflow: Workflow) -> int:
    """A step that waits for a failure or an end would be set off by the others' being cancelled, so is held first."""
    targets = _targets(user, workflow, "cancel")
    waits = Dependency.objects.filter(job=OuterRef("id")).exclude(when=Dependency.Condition.SUCCEEDED)
    _in_batches(user, "hold", targets.filter(Exists(waits), state=Job.State.QUEUED))
    return _in_batches(user, "cancel", targets)


def _in_batches(user: User, action: JobAction, targets: JobQuerySet) -> int:
    """Later steps go first, so that none is set off meanwhile. In a rerun they must instead find the earlier going."""
    ids, changed = list(targets.order_by("id" if action == "retry" else "-id").values_list("id", flat=True)), 0
    for some in batches.paced(ids, _BATCH):
        changed += jobs.act_on_many(user, BulkAction(action=action, ids=some))
    return changed
