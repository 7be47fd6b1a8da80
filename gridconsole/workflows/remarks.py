"""A sentence on each step that needs one: why it failed, was skipped, waits for room, or can never start."""

from collections.abc import Iterator, Sequence

from django.db.models import Min

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.formats.indices import count_of, merged
from gridconsole.formats.text import counted, one_line
from gridconsole.formats.waits import wait_in_words
from gridconsole.jobs import waits
from gridconsole.jobs.models import Attempt, Job, TaskRange
from gridconsole.jobs.waiting import explain_each_to
from gridconsole.workflows.models import Step, Workflow
from gridconsole.workflows.progress import StepState
from gridconsole.workflows.queries import StepRow, allowed_on

Remarks = Iterator[tuple[int, str]]


def remarks_on(user: User, workflow: Workflow, rows: Sequence[StepRow]) -> dict[int, str]:
    """By job."""

    def jobs(*states: StepState) -> list[Job]:
        ids = [row.job for row in rows if row.state in states]
        return list(Job.objects.filter(id__in=ids)) if ids else []

    in_line = explain_each_to(user, jobs(StepState.QUEUED))
    remarks = {job_id: why.summary for job_id, why in in_line.items()}
    remarks.update(_why_never(workflow, jobs(StepState.STRANDED), TaskRange.Standing.BLOCKED))
    remarks.update(_why_never(workflow, jobs(StepState.SKIPPED), TaskRange.Standing.CANCELLED))
    if allowed_on(user, Action.INSPECT_JOB, workflow):
        remarks.update(_failures([row for row in rows if row.counts["failed"]]))
    return {job_id: one_line(text) for job_id, text in remarks.items()}


def _why_never(workflow: Workflow, jobs: list[Job], standing: TaskRange.Standing) -> Remarks:
    waits_by_job = waits.of_jobs([job.id for job in jobs]) if jobs else {}
    for job in jobs:
        spans = job.ranges.filter(standing=standing).values_list("first", "stop")
        verdict = waits.judge(merged(range(*span) for span in spans), waits_by_job[job.id], any_will_do=job.after_any)
        if verdict.hopeless:
            count = count_of(verdict.hopeless)
            if standing == TaskRange.Standing.CANCELLED:
                lead = "It was waiting"
            elif count == job.task_count:
                lead = "It can never start: it waits"
            else:
                lead = f"{counted(count, 'task')} can never start: the step waits"
            wait = verdict.unmeetable[0]
            yield job.id, f"{lead} for {_wish(workflow, wait)}, but {wait.why_never}."


def _wish(workflow: Workflow, wait: waits.Wait) -> str:
    name = Step.objects.filter(workflow=workflow, job=wait.upstream.id).values_list("name", flat=True).first()
    return wait_in_words(wait._asdict() | ({"step": name} if name else {"job": wait.upstream.id}))


def _failures(rows: list[StepRow]) -> Remarks:
    by_job = {row.job: row for row in rows}
    failed = Attempt.objects.filter(job__in=by_job, state=Attempt.State.FAILED, current=True)
    earliest = failed.order_by().values("job").annotate(first=Min("id")).values("first")
    for job_id, index, reason in Attempt.objects.filter(id__in=earliest).values_list("job", "task_index", "reason"):
        row, reason = by_job[job_id], reason or "It failed."
        others = f" ({row.counts['failed'] - 1:,} more failed.)" if row.counts["failed"] > 1 else ""
        yield job_id, reason if row.task_count == 1 else f"Task {index}: {reason}{others}"
