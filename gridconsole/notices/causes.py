"""A sentence or two on how each job or workflow ended."""

from collections.abc import Mapping, Sequence

from django.db.models import OuterRef, Subquery
from django.utils.text import capfirst

from gridconsole.accounts.models import AuditEvent
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted, one_line
from gridconsole.jobs.models import Attempt, Job
from gridconsole.workflows.progress import Progress, WorkflowState

_LONGEST_REASON = 300
_MOST_STEPS_NAMED = 5


def first_failures(job_ids: Sequence[int]) -> dict[int, Attempt]:
    """For each job, its failed task with the lowest index."""
    failed = Attempt.objects.filter(job=OuterRef("id"), state=Attempt.State.FAILED, current=True).order_by("task_index")
    firsts = Job.objects.filter(id__in=job_ids).annotate(first=Subquery(failed.values("id")[:1])).values("first")
    attempts = Attempt.objects.filter(id__in=firsts).select_related("node")
    return {each.job_id: each for each in attempts.only("job_id", "task_index", "exit_code", "reason", "node__name")}


def cancellations(kind: str, ids: Sequence[int]) -> Mapping[int, AuditEvent]:
    """The latest for each, from the audit trail."""
    events = AuditEvent.objects.filter(
        kind=kind, target__in=map(str, ids), action__in=("cancelled", "cancelled tasks of", "skipped")
    )
    return {int(each.target): each for each in events.order_by("id")}


def of_job(job: Job, failure: Attempt | None, cancellation: AuditEvent | None) -> str:
    tally = _tally(job.counts, "task") if job.task_count > 1 else ""
    ran = "" if job.run_s is None else f"It ran for {format_duration_s(max(0, job.run_s))}."
    return _joined(_cancelled(cancellation), tally, _failed(job, failure) if failure else "", ran)


def of_workflow(progress: Progress, cancellation: AuditEvent | None) -> str:
    steps = progress.workflow.steps.filter(job__state=Job.State.FAILED)
    names = list(steps.values_list("name", flat=True)[:_MOST_STEPS_NAMED]) if progress.counts["failed"] else []
    more = " and more" * (progress.counts["failed"] > len(names))
    return _joined(
        _cancelled(cancellation),
        "It can go no further." * (progress.state == WorkflowState.STALLED),
        _tally(progress.ordered_counts, "step"),
        f"Failed: {', '.join(names)}{more}." if names else "",
    )


def _tally(counts: Mapping[str, int], noun: str) -> str:
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"Of {counted(sum(counts.values()), noun)}: {parts}." if parts else ""


def _failed(job: Job, attempt: Attempt) -> str:
    subject = f"Task {attempt.task_index}" if job.task_count > 1 else "It"
    reason = attempt.reason or (f"Exited with code {attempt.exit_code}." if attempt.exit_code else "")
    return f"{subject} failed on {attempt.node.name}. {_sentence(reason)}"


def _cancelled(event: AuditEvent | None) -> str:
    if event is None:
        return ""
    if event.action == "skipped":
        return f"It was skipped. {_sentence(event.detail)}"
    if "periodic_remove" in event.detail:
        return "Cancelled because its periodic_remove became true."
    return f"Cancelled by {event.actor}."


def _sentence(text: str) -> str:
    text = text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}…"
    return text and f"{capfirst(text.removesuffix('.'))}."


def _joined(*sentences: str) -> str:
    return one_line(" ".join(sentences))
