"""What a caller is told of its job."""

from datetime import datetime

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.control.relay import Place
from gridconsole.control.tethers import ABANDONED
from gridconsole.formats.text import as_displayed
from gridconsole.jobs.models import Attempt, Job
from gridconsole.jobs.queries import find_job
from gridconsole.jobs.waiting import explain_to
from gridconsole.stream_protocol import NEVER_READY, Roster, Seat

_LAST_WORDS_BYTES = 4000
_OUT_OF_SERVICE = ("node__draining", "node__quarantined", "node__moving_to")


def read(job_id: int, failures_since: datetime | None) -> tuple[Roster, dict[int, Place]]:
    """With where each attempt is, leaving out nodes whose agents would not survive being sent a stream."""
    job = Job.objects.only("state", "finished_at", "queued", "failed", "max_running", "serves").get(id=job_id)
    running = job.attempts.filter(state=Attempt.State.RUNNING).order_by("task_index")
    columns = "id", "task_index", "node__name", "node__can_stream", "claim_id", "node_id", *_OUT_OF_SERVICE
    seats, places = [], {}
    for attempt, task, node, can_stream, claim_id, node_id, *out_of_service in running.values_list(*columns):
        seats.append(Seat(attempt, task, node, can_stream, any(out_of_service)))
        if can_stream:
            places[attempt] = Place(claim_id, node_id)
    roster = Roster(seats, job.state, job.finished_at is not None, job.queued, job.most_workers)
    if job.state == Job.State.CANCELLED:
        roster.is_abandoned = audit.about("job", job_id).filter(action="cancelled", detail=ABANDONED).exists()
    if job.failed and job.serves == Job.Serves.WORKERS:
        roster.failure = _start_failure(job, failures_since)
    return roster, places


def _start_failure(job: Job, since: datetime | None) -> str:
    failed = job.attempts.filter(state=Attempt.State.FAILED, reason__startswith=NEVER_READY)
    if (attempt := (failed.filter(ended_at__gte=since) if since else failed).first()) is None:
        return ""
    cause = attempt.reason.removeprefix(NEVER_READY).strip()
    last_words = as_displayed(bytes(attempt.stderr or b"")[-_LAST_WORDS_BYTES:]).strip()
    text = f"A worker of job {job.id} could not start on node {attempt.node.name}. {cause}"
    return f"{text}\n\nIts standard error ended:\n{last_words}" if last_words else text


def why_waiting(user: User, job_id: int) -> str:
    return explain_to(user, find_job(user, job_id)).summary
