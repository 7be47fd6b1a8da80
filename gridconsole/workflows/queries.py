"""Finding workflows and their steps."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed_in_all, require_in_all
from gridconsole.jobs.models import Dependency, Job, TaskState
from gridconsole.pools.visibility import hidden_from
from gridconsole.ui.refusals import NotFound
from gridconsole.workflows.models import Step, Workflow
from gridconsole.workflows.progress import STEP_STATE
from gridconsole.workflows.requests import WorkflowFilter


class StepRow(NamedTuple):
    job: int
    name: str
    stage: int
    state: str
    counts: dict[str, int]  # Of its tasks.

    @property
    def task_count(self) -> int:
        return sum(self.counts.values())


class Wait(NamedTuple):
    step: str | None  # None for a job outside the workflow.
    job: int
    when: str
    by_task: bool
    task: int | None


def find_workflow(user: User, workflow_id: int, action: Action = Action.SEE_QUEUE) -> Workflow:
    workflow = _visible(user).filter(id=workflow_id).first()
    if workflow is None:
        raise NotFound(f"There is no workflow {workflow_id}.")
    require_in_all(user, action, _pool_ids(workflow), workflow.owner_id)
    return workflow


def _visible(user: User) -> QuerySet[Workflow]:
    """Their own, and those that have no step in a pool that is hidden from them."""
    workflows = Workflow.objects.select_related("owner")
    if hidden := hidden_from(user):
        return workflows.filter(
            Q(owner=user) | ~Exists(Step.objects.filter(workflow=OuterRef("id"), job__pool__in=hidden))
        )
    return workflows


def _pool_ids(workflow: Workflow) -> Iterable[int]:
    return workflow.steps.order_by().values_list("job__pool", flat=True).distinct()


def allowed_on(user: User, action: Action, workflow: Workflow) -> bool:
    """A limited role must cover the pools of all its steps."""
    return allowed_in_all(user, action, _pool_ids(workflow), workflow.owner_id)


def search_workflows(user: User, wanted: WorkflowFilter) -> QuerySet[Workflow]:
    workflows = _visible(user)
    if wanted.mine:
        workflows = workflows.filter(owner=user)
    if wanted.unfinished:
        workflows = workflows.filter(id__in=Job.objects.filter(finished_at=None).values("step__workflow"))
    if text := wanted.q:
        matches = Q(name__icontains=text) | Q(owner__username__icontains=text)
        workflows = workflows.filter(matches | Q(id=int(text)) if text.isdecimal() else matches)
    return workflows


def steps_of(workflow: Workflow, state: str | None = None) -> QuerySet[Step]:
    """Each comes after those that it waits for."""
    return workflow.steps.annotate(state=STEP_STATE).filter(Q(state=state) if state else Q())


def as_rows(steps: QuerySet[Step]) -> list[StepRow]:
    states = TaskState.values
    rows = steps.values_list("job_id", "name", "stage", "state", *(f"job__{each}" for each in states))
    return [
        StepRow(job, name, stage, state, dict(zip(states, counts, strict=True)))
        for job, name, stage, state, *counts in rows
    ]


def waits_of(workflow: Workflow, job_ids: Collection[int]) -> dict[int, list[Wait]]:
    waits = defaultdict(list)
    rows = Dependency.objects.filter(job__in=job_ids).order_by("id")
    fields = "upstream__step__workflow", "upstream__step__name", "upstream", "when", "by_task", "task"
    for job_id, within, name, *rest in rows.values_list("job", *fields):
        waits[job_id].append(Wait(name if within == workflow.id else None, *rest))
    return waits
