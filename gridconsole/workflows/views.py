from collections.abc import Mapping
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed_somewhere
from gridconsole.formats.text import counted
from gridconsole.formats.waits import waits_in_brief
from gridconsole.ui.refusals import Conflict
from gridconsole.ui.tables import ROWS_PER_PAGE
from gridconsole.ui.tags import Segment, bar
from gridconsole.workflows import services
from gridconsole.workflows.drawing import picture
from gridconsole.workflows.models import Workflow
from gridconsole.workflows.progress import Progress, StepState, WorkflowState, progress_of, progress_of_each
from gridconsole.workflows.queries import allowed_on, as_rows, find_workflow, search_workflows, steps_of, waits_of
from gridconsole.workflows.remarks import remarks_on
from gridconsole.workflows.requests import WorkflowAction, WorkflowFilter

_BAR_ORDER = ("completed", "skipped", "cancelled", "failed", "stranded", "running")
_STRANDED_NAMED = 3
_PACE_MS_PER_STEP = 2


def _bar(counts: Mapping[str, int]) -> str:
    segments = [Segment(counts[state], state, f"{counts[state]:,} {state}") for state in _BAR_ORDER]
    return bar(segments, sum(counts.values()), ", ".join(f"{count:,} {state}" for state, count in counts.items()))


@page
def workflows(request: HttpRequest, user: User) -> HttpResponse:
    usual_scope = "all" if allowed_somewhere(user, Action.MANAGE_JOB) else "mine"
    wanted = WorkflowFilter.checked(
        mine=(request.GET.get("scope") or usual_scope) == "mine",
        **{name: value for name in ("q", "unfinished") if (value := request.GET.get(name))},
    )
    shown = Paginator(search_workflows(user, wanted), ROWS_PER_PAGE).get_page(request.GET.get("page"))
    rows = [(each, _bar(each.counts)) for each in progress_of_each(list(shown))]
    return render(request, "workflows/list.html", {"wanted": wanted, "page": shown, "rows": rows})


@page
def workflow(request: HttpRequest, user: User, workflow_id: int) -> HttpResponse:
    found = find_workflow(user, workflow_id)
    progress = progress_of(found)
    context = {
        "section": "workflows",
        "workflow": found,
        "progress": progress,
        "bar": _bar(progress.counts),
        "picture": picture.picture_of(found),
        "limits": {"steps": picture.MAX_STEPS, "arrows": picture.MAX_ARROWS},
        "pace_ms": min(max(250, _PACE_MS_PER_STEP * found.step_count), 10_000),
        "stranded": _stranded(user, found) if progress.counts[StepState.STRANDED] else [],
        "actions": _actions(user, progress) if allowed_on(user, Action.MANAGE_JOB, found) else {},
        **_step_table(request, user, found),
    }
    return render(request, "workflows/workflow.html", context)


def _stranded(user: User, workflow: Workflow) -> list[tuple[int, str, str]]:
    """The earliest, since the later ones are often only stranded behind them."""
    rows = as_rows(steps_of(workflow, StepState.STRANDED).order_by("stage", "job_id")[:_STRANDED_NAMED])
    remarks = remarks_on(user, workflow, rows)
    return [(row.job, row.name, remarks[row.job]) for row in rows if row.job in remarks and row.stage == rows[0].stage]


def _actions(user: User, progress: Progress) -> dict[WorkflowAction, services.Effect]:
    """Those that would change something."""
    workflow = progress.workflow
    is_open = workflow.intake == Workflow.Intake.ACCEPTED and not workflow.cancelled_at
    offered: dict[WorkflowAction, object] = {
        "rerun": is_open,
        "hold": is_open and progress.state in (WorkflowState.QUEUED, WorkflowState.RUNNING),
        "release": is_open and progress.counts[StepState.HELD],
        "cancel": progress.unfinished,
    }
    effects = {action: services.effect_of(user, workflow, action, progress) for action in offered if offered[action]}
    return {action: effect for action, effect in effects.items() if effect.steps}


def _step_table(request: HttpRequest, user: User, workflow: Workflow) -> dict[str, Any]:
    state = request.GET.get("state") if request.GET.get("state") in StepState.values else None
    steps = steps_of(workflow, state)
    shown = Paginator(steps, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    rows = as_rows(steps[max(shown.start_index() - 1, 0) : shown.end_index()])
    waits, remarks = waits_of(workflow, [row.job for row in rows]), remarks_on(user, workflow, rows)
    lines = [(row, waits_in_brief([wait._asdict() for wait in waits[row.job]]), remarks.get(row.job)) for row in rows]
    return {"step_state": state, "page": shown, "steps": lines}


@button
def act(request: HttpRequest, user: User, workflow_id: str, action: WorkflowAction) -> HttpResponse:
    try:
        effect = services.act(user, int(workflow_id), action)
    except Conflict as conflict:
        messages.warning(request, str(conflict))
    else:
        if not effect.steps:  # It moved on while the page was open.
            messages.info(request, effect.summary)
        elif action == "rerun":
            messages.success(request, f"Rerunning {counted(effect.tasks, 'task')} in {counted(effect.steps, 'step')}.")
    return redirect("workflow", workflow_id)
