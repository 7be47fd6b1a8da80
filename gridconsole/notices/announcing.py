"""Turning ends into notices.

The controller only marks a job, in the row that it writes anyway. Each mark is taken off in the transaction that
records its notice, so a crash neither drops a notice nor repeats one.
"""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from gridconsole import batches
from gridconsole.accounts.models import AuditEvent
from gridconsole.jobs.models import Job
from gridconsole.notices import causes
from gridconsole.notices.models import End, Notice, Recipient
from gridconsole.workflows.models import Step, Workflow
from gridconsole.workflows.progress import AT_REST, IS_BUSY, UNFINISHED, Progress, WorkflowState, progress_of_each

_BATCH = 100
_MOST_BATCHES = 50


def announce() -> None:
    for _ in range(_MOST_BATCHES):
        if _announce_jobs() < _BATCH:
            break
        batches.give_way()
    _announce_workflows()


def _announce_jobs() -> int:
    """A workflow's steps get no notices of their own. Answers with how many marks it found."""
    marked = Job.objects.filter(needs_notice=True).for_matching().annotate(in_workflow=F("step__workflow_id"))
    if not (found := list(marked.order_by("id")[:_BATCH])):
        return 0
    notices = _about_jobs([job for job in found if job.in_workflow is None])
    latest_end = max(job.finished_at for job in found if job.finished_at)
    with transaction.atomic():
        Notice.objects.bulk_create(notices, ignore_conflicts=True)
        # One that has been retried and has ended again since it was read keeps its mark.
        Job.objects.filter(id__in=[job.id for job in found], finished_at__lte=latest_end).update(needs_notice=False)
        workflows = {job.in_workflow for job in found} - {None}
        Workflow.objects.filter(id__in=workflows, needs_notice=False).update(needs_notice=True)
    return len(found)


def _about_jobs(jobs: Sequence[Job]) -> list[Notice]:
    failures = causes.first_failures([job.id for job in jobs if job.failed])
    cancellations = causes.cancellations("job", [job.id for job in jobs if job.state == Job.State.CANCELLED])
    recipients = Recipient.objects.in_bulk({job.owner_id for job in jobs})
    notices = []
    for job in jobs:
        assert job.finished_at
        cancellation = cancellations.get(job.id)
        notice = _notice(job, End(job.state), job.finished_at, recipients.get(job.owner_id), cancellation)
        notice.job, notice.text = job, causes.of_job(job, failures.get(job.id), cancellation)
        notices.append(notice)
    return notices


def _announce_workflows() -> None:
    # One such step settles it, which is far cheaper to find than the state of the whole.
    goes_on = Step.objects.filter(IS_BUSY | (UNFINISHED & Q(job__state=Job.State.HELD)), workflow=OuterRef("id"))
    candidates = list(Workflow.objects.filter(~Exists(goes_on), needs_notice=True).select_related("owner"))[::-1]
    for some in batches.of(candidates, _BATCH):
        resting = [each for each in progress_of_each(some) if each.state in AT_REST]
        if notices := _about_workflows(resting):
            with transaction.atomic():
                Notice.objects.bulk_create(notices, ignore_conflicts=True)
                Workflow.objects.filter(id__in=[each.workflow.id for each in resting]).update(needs_notice=False)


def _about_workflows(resting: Sequence[Progress]) -> list[Notice]:
    cancellations = causes.cancellations("workflow", [each.workflow.id for each in resting])
    recipients = Recipient.objects.in_bulk({each.workflow.owner_id for each in resting})
    notices = []
    for progress in resting:
        workflow, cancellation = progress.workflow, cancellations.get(progress.workflow.id)
        end = End.FAILED if progress.state == WorkflowState.STALLED else End(progress.state)
        ended_at = progress.last_end_at or workflow.submitted_at
        notice = _notice(workflow, end, ended_at, recipients.get(workflow.owner_id), cancellation)
        notice.workflow, notice.text = workflow, causes.of_workflow(progress, cancellation)
        notices.append(notice)
    return notices


def _notice(
    subject: Job | Workflow, end: End, ended_at: datetime, recipient: Recipient | None, cancellation: AuditEvent | None
) -> Notice:
    recipient = recipient or Recipient()
    owner = subject.owner
    assert owner  # A job that was submitted elsewhere is never marked.
    notice = Notice(user=owner, name=subject.name, end=end, ended_at=ended_at, made_at=timezone.now())
    was_own_doing = cancellation is not None and cancellation.actor == owner.username
    notice.is_read = was_own_doing or end not in recipient.unread_on
    if end in (recipient.mail_on if subject.notify is None else subject.notify):
        if recipient.can_be_mailed and owner.is_active:
            notice.mail = Notice.Mail.WAITING
        elif subject.notify is not None:
            notice.mail = Notice.Mail.UNSENT
    return notice
