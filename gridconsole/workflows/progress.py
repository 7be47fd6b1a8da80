"""How far steps and workflows are, worked out from their jobs whenever it is asked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db import models
from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, Value, When
from django.utils import timezone

from gridconsole.jobs.models import Dependency, Job, TaskRange
from gridconsole.pools.models import Intent
from gridconsole.workflows.models import Step, Workflow


class StepState(models.TextChoices):
    """Those that most deserve a look come first."""

    FAILED = "failed"
    RUNNING = "running"
    STRANDED = "stranded"  # What it waits for will not happen, unless that is rerun.
    HELD = "held"
    QUEUED = "queued"  # For room.
    WAITING = "waiting"  # For other steps, or for its time.
    CANCELLED = "cancelled"
    COMPLETED = "completed"
    SKIPPED = "skipped"


class WorkflowState(models.TextChoices):
    SUBMITTING = "submitting"
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"
    STALLED = "stalled"  # All that is left is stranded, or waits for what is.
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


AT_REST = (WorkflowState.STALLED, WorkflowState.COMPLETED, WorkflowState.FAILED, WorkflowState.CANCELLED)
UNFINISHED = Q(job__finished_at=None)
IS_BUSY = UNFINISHED & (Q(job__running__gt=0) | Q(job__state=Job.State.QUEUED, job__queued__gt=F("job__parked")))
_RANGES = TaskRange.objects.filter(job=OuterRef("job_id"))
# Cancelling a whole job leaves its ranges as they were, which tells a step that someone cancelled from a skipped one.
_WAS_SKIPPED = (
    Q(job__cancel_if_stranded=True)
    & Exists(_RANGES.filter(standing=TaskRange.Standing.CANCELLED))
    & ~Exists(_RANGES.exclude(standing=TaskRange.Standing.CANCELLED))
)
STEP_STATE = Case(
    When(Q(job__state=Job.State.CANCELLED, job__completed=0, job__failed=0) & _WAS_SKIPPED, Value("skipped")),
    When(Q(job__state=Job.State.CANCELLED, job__failed=0) & _WAS_SKIPPED, Value("completed")),
    When(~Q(job__state=Job.State.QUEUED) | Q(job__queued__gt=F("job__parked")), F("job__state")),
    When(job__is_stranded=True, then=Value("stranded")),
    default=Value("waiting"),
    output_field=models.CharField(),
)
_EARLIER_STEPS = Dependency.objects.filter(
    job=OuterRef("job_id"), upstream__finished_at=None, upstream__step__workflow=OuterRef("workflow_id")
).exclude(upstream__is_stranded=True, upstream__running=0, upstream__queued=F("upstream__parked"))
# It will get nothing more from the other steps, so it is about to go on, or to be found stranded.
_IS_NEXT = Q(job__state=Job.State.QUEUED, job__is_stranded=False) & ~Exists(_EARLIER_STEPS)
_IS_CHANGING = Exists(Intent.objects.filter(job_id=OuterRef("job_id")))


@dataclass
class Progress:
    workflow: Workflow
    counts: Counter[str] = field(default_factory=Counter)  # Of steps, by state.
    unfinished: int = 0
    will_move: bool = False
    started_at: datetime | None = None
    last_end_at: datetime | None = None

    @property
    def state(self) -> WorkflowState:
        counts, is_cancelled = self.counts, self.workflow.cancelled_at is not None
        conditions = {
            WorkflowState.SUBMITTING: self.workflow.intake == Workflow.Intake.ARRIVING and not is_cancelled,
            WorkflowState.RUNNING: counts["running"],
            WorkflowState.QUEUED: self.will_move or counts["queued"],
            WorkflowState.HELD: counts["held"],
            WorkflowState.STALLED: self.unfinished,
            WorkflowState.CANCELLED: is_cancelled or (counts["cancelled"] and not counts["failed"]),
            WorkflowState.FAILED: counts["failed"],
        }
        return next((state for state, applies in conditions.items() if applies), WorkflowState.COMPLETED)

    @property
    def is_at_rest(self) -> bool:
        return self.state in AT_REST

    @property
    def finished_at(self) -> datetime | None:
        return self.last_end_at if self.is_at_rest and not self.unfinished else None

    @property
    def run_s(self) -> float | None:
        end = (self.last_end_at if self.is_at_rest else None) or timezone.now()
        return (end - self.started_at).total_seconds() if self.started_at else None

    @property
    def done(self) -> int:
        return self.counts[StepState.COMPLETED] + self.counts[StepState.SKIPPED]

    @property
    def ordered_counts(self) -> dict[str, int]:
        return {state: self.counts[state] for state in StepState.values}


def progress_of(workflow: Workflow) -> Progress:
    return progress_of_each([workflow])[0]


def progress_of_each(workflows: Sequence[Workflow]) -> list[Progress]:
    """One query, so that a step which ends meanwhile cannot make a workflow look stalled."""
    found = {workflow.id: Progress(workflow) for workflow in workflows}
    groups = Step.objects.filter(workflow__in=list(found)).order_by().values("workflow_id", state=STEP_STATE)
    for group in groups.annotate(
        steps=Count("pk"),
        unfinished=Count("pk", filter=UNFINISHED),
        moving=Count("pk", filter=Q(_IS_CHANGING) | _IS_NEXT | (UNFINISHED & Q(job__state=Job.State.CANCELLED))),
        started_at=Min("job__started_at"),
        ended_at=Max("job__finished_at"),
    ):
        progress = found[group["workflow_id"]]
        progress.counts[group["state"]] = group["steps"]
        progress.unfinished += group["unfinished"]
        progress.will_move |= bool(group["moving"])
        progress.started_at = min(filter(None, (progress.started_at, group["started_at"])), default=None)
        progress.last_end_at = max(filter(None, (progress.last_end_at, group["ended_at"])), default=None)
    return list(found.values())
