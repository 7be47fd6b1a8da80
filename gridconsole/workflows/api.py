from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Header, Query, Router, Schema
from ninja.decorators import decorate_view

from gridconsole.accounts.permissions import signed_in
from gridconsole.jobs.models import Dependency, TaskState
from gridconsole.ui.inputs import Line
from gridconsole.ui.rest import Page, Paging
from gridconsole.workflows import services
from gridconsole.workflows.compression import takes_gzip
from gridconsole.workflows.forewarning import workflow_warnings
from gridconsole.workflows.progress import Progress, StepState, WorkflowState, progress_of, progress_of_each
from gridconsole.workflows.queries import as_rows, find_workflow, search_workflows, steps_of, waits_of
from gridconsole.workflows.remarks import remarks_on
from gridconsole.workflows.requests import WorkflowFilter, WorkflowRequest

router = Router(tags=["Workflows"])


class WorkflowOut(Schema):
    id: int
    url: str = Field(description="Its page.")
    name: str
    owner: str
    state: WorkflowState
    step_count: int
    counts: dict[StepState, int] = Field(description="Steps by state.")
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class NewWorkflowOut(WorkflowOut):
    jobs: dict[str, int] = Field(description="Each step's job, by the step's name.")
    warnings: list[str] = Field(description="Such as that no node suits a step.")


class StepWaitOut(Schema):
    step: str | None = Field(description="Null for a job outside the workflow.")
    job: int
    when: Dependency.Condition
    by_task: bool
    task: int | None


class WorkflowStepOut(Schema):
    name: str
    job: int
    state: StepState
    counts: dict[TaskState, int] = Field(description="Tasks by state.")
    after: list[StepWaitOut]
    why: str | None = Field(description="Why it failed, was skipped, waits for room or can never start.")


class WorkflowEffectOut(Schema):
    steps: int
    tasks: int
    summary: str


class WorkflowQuery(WorkflowFilter):
    model_config = {"extra": "ignore"}


class StepQuery(Paging):
    state: StepState | None = None


def _shown(progress: Progress) -> dict[str, Any]:
    workflow = progress.workflow
    return {
        **{name: getattr(workflow, name) for name in ("id", "url", "name", "step_count", "submitted_at")},
        **{name: getattr(progress, name) for name in ("state", "started_at", "finished_at")},
        "owner": workflow.owner.username,
        "counts": progress.ordered_counts,
    }


@router.post("/workflows", response={201: NewWorkflowOut})
@decorate_view(takes_gzip)
def submit_workflow(
    request: HttpRequest, body: WorkflowRequest, idempotency_key: Line = Header("", alias="Idempotency-Key")
) -> dict[str, Any]:
    """All of it is accepted, or none. A large body may be sent with `Content-Encoding: gzip`."""
    workflow = services.submit(signed_in(request), body, idempotency_key)
    jobs = dict(workflow.steps.values_list("name", "job_id"))
    return {**_shown(progress_of(workflow)), "jobs": jobs, "warnings": workflow_warnings(workflow)}


@router.get("/workflows", response=Page[WorkflowOut])
def list_workflows(request: HttpRequest, wanted: Query[WorkflowQuery], paging: Query[Paging]) -> dict[str, Any]:
    """Newest first."""
    page = paging.of(search_workflows(signed_in(request), wanted))
    return {**page, "items": list(map(_shown, progress_of_each(page["items"])))}


@router.get("/workflows/{int:workflow_id}", response=WorkflowOut)
def get_workflow(request: HttpRequest, workflow_id: int) -> dict[str, Any]:
    return _shown(progress_of(find_workflow(signed_in(request), workflow_id)))


@router.get("/workflows/{int:workflow_id}/steps", response=Page[WorkflowStepOut])
def list_steps(request: HttpRequest, workflow_id: int, query: Query[StepQuery]) -> dict[str, Any]:
    """Each comes after those that it waits for."""
    workflow = find_workflow(signed_in(request), workflow_id)
    steps = steps_of(workflow, query.state)
    rows = as_rows(steps[query.offset : query.offset + query.limit])
    waits = waits_of(workflow, [row.job for row in rows])
    remarks = remarks_on(signed_in(request), workflow, rows)
    items = [{**row._asdict(), "after": waits[row.job], "why": remarks.get(row.job)} for row in rows]
    return {"items": items, "count": steps.count()}


@router.post("/workflows/{int:workflow_id}/cancel", response=WorkflowEffectOut)
def cancel_workflow(request: HttpRequest, workflow_id: int, dry_run: bool = False) -> services.Effect:
    """Steps that wait for a failure or an end are cancelled too, not set off. A dry run only counts."""
    return services.act(signed_in(request), workflow_id, "cancel", dry_run=dry_run)


@router.post("/workflows/{int:workflow_id}/hold", response=WorkflowEffectOut)
def hold_workflow(request: HttpRequest, workflow_id: int, dry_run: bool = False) -> services.Effect:
    return services.act(signed_in(request), workflow_id, "hold", dry_run=dry_run)


@router.post("/workflows/{int:workflow_id}/release", response=WorkflowEffectOut)
def release_workflow(request: HttpRequest, workflow_id: int, dry_run: bool = False) -> services.Effect:
    return services.act(signed_in(request), workflow_id, "release", dry_run=dry_run)


@router.post("/workflows/{int:workflow_id}/rerun", response=WorkflowEffectOut)
def rerun_workflow(request: HttpRequest, workflow_id: int, dry_run: bool = False) -> services.Effect:
    """Repeats the failed tasks, and what was stranded behind them goes on. Cancelled and skipped steps stay so."""
    return services.act(signed_in(request), workflow_id, "rerun", dry_run=dry_run)
