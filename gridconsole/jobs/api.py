from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja import Field, Header, Query, Router, Schema

from gridconsole.accounts.permissions import Action, allowed, signed_in
from gridconsole.formats.indices import format_indices
from gridconsole.jobs import services
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.download import download
from gridconsole.jobs.estimates import Outlook, outlooks
from gridconsole.jobs.models import Attempt, Dependency, Job, TaskState
from gridconsole.jobs.output import output_of
from gridconsole.jobs.queries import find_job, other_pools, search_jobs
from gridconsole.jobs.requests import BulkAction, JobEdit, JobFilter, JobRequest, TaskChoice
from gridconsole.jobs.suggestions import JobSketch, suggest
from gridconsole.jobs.task_list import Task, TaskList, find_task, gpus_of
from gridconsole.jobs.timeline import timeline
from gridconsole.jobs.usage import Usage, usage_of
from gridconsole.jobs.waiting import explain_each_to, explain_to
from gridconsole.pools.navigation import navigation_of
from gridconsole.protocol import StreamName
from gridconsole.scheduler.findings import Explanation, ReasonKind
from gridconsole.ui.inputs import Line
from gridconsole.ui.rest import Page, Paging, sends_file

router = Router(tags=["Jobs"])
_OF_A_WAIT = ("upstream_id", "when", "by_task", "task")


class JobRowOut(Schema):
    """What every user may see of a job."""

    id: int
    url: str = Field(description="Its page.")
    name: str
    owner: str = Field(description="For a bridged job that is nobody's here, its Unix account.")
    account: str | None = Field(description="In a bridged pool, the Unix account that it runs as.")
    outside_id: str | None = Field(description="Its id there, once it has one.")
    pool: str = Field(description="Where it is now.")
    pools: list[str] | None = Field(description="Where it may run, if it gave a list.")
    former_pools: list[str] = Field(description="Those that it has moved from, in order.")
    queue: str | None
    project: str | None
    state: Job.State
    counts: dict[TaskState, int]
    pending_action: str | None
    task_count: int
    parked: int = Field(description="Of its queued tasks, those that wait for a job, a time or a release.")
    is_stranded: bool = Field(description="Whether what those wait for can never happen, as things stand.")
    part_of: int | None = Field(description="The first of the jobs that its file became.")
    start_after: datetime | None
    max_running: int | None
    nodes: int = Field(description="For each task. Cores, memory and GPUs are for each node.")
    same: str
    resources: dict[str, int]
    cpus: int
    memory_mb: int | None
    disk_mb: int | None
    exclusive: bool
    os: str
    gpus: int
    gpu_model: str
    gpu_memory_mb: int | None
    gpus_optional: bool
    time_limit_s: int | None
    retries: int
    rerunnable: bool
    priority: int
    deadline: datetime | None
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    summary: str | None = Field(None, description="The start of its command, if you may inspect it.")
    image: str | None = Field(None, description="Its container image, likewise.")
    why: str | None = Field(None, description="Why it waits, if it does. Only in a list; for one job, see `/why`.")


class AfterOut(Schema):
    job: int
    when: Dependency.Condition
    by_task: bool
    task: int | None


class JobOut(JobRowOut):
    """Those from `command` on are null unless you may inspect the job."""

    indices: str = Field(description="Of its tasks, such as `0-9` or `1-99:2`.")
    after: list[AfterOut]
    after_any: bool
    cancel_if_stranded: bool
    command: list[str] | None = None
    script: str | None = None
    cwd: str | None = None
    cwd_fallback: bool | None = None
    env: dict[str, str] | None = None
    requirements: str | None = None
    rank: str | None = None
    attributes: dict[str, str] | None = None
    periodic_hold: str | None = None
    periodic_release: str | None = None
    periodic_remove: str | None = None
    notify: list[str] | None = None
    staging: dict[str, Any] | None = Field(None, description="Its files, packages and checkpointing, where given.")


class NewJobOut(JobOut):
    warnings: list[str] = Field(description="Such as that no node could run it. The job is accepted all the same.")


class AttemptOut(Schema):
    id: int
    number: int
    state: Attempt.State
    node: str = Field(validation_alias="node.name")
    nodes: list[str] = Field(description="All that it ran on. The first, `node`, ran its command.")
    account: str
    cpus: int
    memory_mb: int
    slot: int | None = Field(description="The number of its fixed slot. Null on a node that is carved up on demand.")
    gpu_uuids: list[str]
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    reason: str
    note: str
    cpu_s: float | None
    peak_memory_mb: int | None
    gpu_percent: float | None = Field(description="How busy its GPUs were, on average.")
    peak_gpu_memory_mb: int | None
    suspension: str = Field(description="Why it is suspended, while it is. Its state is still `running`.")
    suspended_s: float = Field(description="In all, once it has ended.")

    @staticmethod
    def resolve_slot(attempt: Attempt) -> int | None:
        return attempt.slot or None

    @staticmethod
    def resolve_gpu_uuids(attempt: Attempt) -> list[str]:
        return gpus_of(attempt)


class TaskOut(Schema):
    index: int
    state: TaskState
    exit_code: int | None
    node: str | None
    reason: str
    attempts: list[AttemptOut]


class EventOut(Schema):
    at: datetime
    text: str


class ReasonOut(Schema):
    """One thing that rules nodes out. A node may be ruled out for several."""

    kind: ReasonKind
    text: str
    lasting: bool = Field(description="If false, waiting will overcome it.")
    nodes: list[str] = Field(validation_alias="places.nodes", description="Those that it rules out entirely.")
    slots: list[str] = Field(validation_alias="places.slots", description="Fixed slots of other nodes, as slot2@node.")
    more_nodes: int = Field(validation_alias="places.unnamed", description="Beyond those named, in a bridged pool.")


class WhyOut(Schema):
    """All but the first two are empty unless you may inspect the job."""

    summary: str
    needs_action: bool = Field(description="Whether waiting alone will never start it.")
    advice: str = Field(description="The smallest change that would let it run. The summary includes it.")
    node_count: int = Field(description="In its pool.")
    suited_nodes: list[str] = Field(validation_alias="suited.nodes", description="Where it could run, given time.")
    suited_slots: list[str] = Field(validation_alias="suited.slots")
    reasons: list[ReasonOut]


class EstimateOut(Schema):
    """What cannot be told is null."""

    place: int | None = Field(description="Among its pool's waiting jobs, from 1.")
    line_length: int
    starts_at: datetime | None = Field(description="Its next task.")
    finishes_at: datetime | None = Field(description="Its last task.")
    predicted_run_s: float | None = Field(description="Of one task.")
    is_rough: bool = Field(description="Whether some job in the pool had to be given a guessed run time.")
    deadline_warning: str


class UsedAmountOut(Schema):
    name: str
    title: str
    used: float = Field(description="The most that any of the tasks did.")
    asked: float | None
    text: str


class JobUsageOut(Schema):
    task_count: int = Field(description="It goes by these: the last that completed, or that met a limit.")
    measures: list[UsedAmountOut]
    next_time: dict[str, int] = Field(description="The fields of the request that are worth changing.")
    options: str = Field(description="The same, as options of `grid submit`.")
    advice: list[str]


class BulkOut(Schema):
    count: int


class JobQuery(JobFilter):
    model_config = {"extra": "ignore"}


class TaskQuery(Paging):
    state: TaskState | None = None


def _shown(
    request: HttpRequest, job: Job, schema: type[JobRowOut] = JobOut, *, may_wait: bool = True
) -> dict[str, Any]:
    """The fields that a schema requires are public; those that it lets be absent are private."""
    may_inspect = allowed(request.user, Action.INSPECT_JOB, job.owner_id, job.pool_id)
    fields = [name for name, field in schema.model_fields.items() if may_inspect or field.is_required()]
    names = {"owner": job.owner_name, "pool": job.pool.name, "project": job.project and job.project.name}
    derived: dict[str, Any] = {**names, "queue": job.queue or None, "part_of": job.part_of_id}
    derived |= {"account": job.account or None, "outside_id": job.outside_id or None}
    derived |= other_pools(signed_in(request), job, navigation_of(request))
    if schema is not JobRowOut:
        after = job.dependencies.order_by("id").values_list(*_OF_A_WAIT) if may_wait else ()
        derived["after"] = [dict(zip(AfterOut.model_fields, each, strict=True)) for each in after]
        derived["indices"] = job.indices or format_indices(job.runs)
        derived |= {"env": job.env_for(signed_in(request))} if may_inspect else {}
    return {name: getattr(job, name) for name in fields if name != "why" and name not in derived} | derived


class SuggestionOut(Schema):
    time_limit_s: int | None
    memory_mb: int | None
    job_ids: list[int] = Field(description="The similar jobs that it goes by, newest first.")
    summary: str


def _inspected(request: HttpRequest, job_id: int) -> Job:
    return find_job(signed_in(request), job_id, Action.INSPECT_JOB)


@router.post("/jobs", response={201: NewJobOut})
def submit_job(
    request: HttpRequest,
    body: JobRequest,
    idempotency_key: Line = Header("", alias="Idempotency-Key"),
) -> dict[str, Any]:
    """Answers once the job is on disk. Repeating an `Idempotency-Key` returns the first job."""
    job = services.submit(signed_in(request), body, idempotency_key)
    return {**_shown(request, job, may_wait=bool(body.after)), "warnings": submission_warnings(job)}


@router.get("/jobs", response=Page[JobRowOut])
def list_jobs(request: HttpRequest, wanted: Query[JobQuery], paging: Query[Paging]) -> dict[str, Any]:
    """Newest first."""
    user = signed_in(request)
    page = paging.of(search_jobs(user, wanted).as_rows())
    why = {job_id: found.summary for job_id, found in explain_each_to(user, page["items"]).items()}
    return {**page, "items": [_shown(request, job, JobRowOut) | {"why": why.get(job.id)} for job in page["items"]]}


@router.post("/jobs/suggestion", response=SuggestionOut)
def suggest_limits(request: HttpRequest, body: JobSketch) -> dict[str, Any]:
    """From what your own similar jobs used. It submits nothing."""
    return suggest(signed_in(request), body)._asdict()


@router.post("/jobs/bulk", response=BulkOut)
def act_on_many(request: HttpRequest, body: BulkAction, dry_run: bool = False) -> dict[str, int]:
    """Passes over jobs that you may not manage, or that the action would not change. A dry run only counts."""
    user = signed_in(request)
    return {"count": services.bulk_targets(user, body).count() if dry_run else services.act_on_many(user, body)}


@router.get("/jobs/{int:job_id}", response=JobOut)
def get_job(request: HttpRequest, job_id: int) -> dict[str, Any]:
    return _shown(request, find_job(signed_in(request), job_id))


@router.patch("/jobs/{int:job_id}", response=JobOut)
def edit_job(request: HttpRequest, job_id: int, body: JobEdit) -> dict[str, Any]:
    """Only the fields given are changed. An operator may also change a running job's `time_limit_s`."""
    return _shown(request, services.edit(signed_in(request), job_id, body))


@router.post("/jobs/{int:job_id}/cancel", response=JobOut)
def cancel_job(request: HttpRequest, job_id: int) -> dict[str, Any]:
    return _shown(request, services.act(signed_in(request), job_id, "cancel"))


@router.post("/jobs/{int:job_id}/cancel-tasks", response=JobOut)
def cancel_tasks(request: HttpRequest, job_id: int, body: TaskChoice) -> dict[str, Any]:
    """The rest of the job goes on."""
    return _shown(request, services.cancel_tasks(signed_in(request), job_id, body))


@router.post("/jobs/{int:job_id}/hold", response=JobOut)
def hold_job(request: HttpRequest, job_id: int) -> dict[str, Any]:
    """No more tasks start. Those that are running carry on."""
    return _shown(request, services.act(signed_in(request), job_id, "hold"))


@router.post("/jobs/{int:job_id}/release", response=JobOut)
def release_job(request: HttpRequest, job_id: int) -> dict[str, Any]:
    return _shown(request, services.act(signed_in(request), job_id, "release"))


@router.post("/jobs/{int:job_id}/retry", response=JobOut)
def retry_job(request: HttpRequest, job_id: int) -> dict[str, Any]:
    """Queues the failed tasks again, with their retries restored, if their queue's limits allow."""
    return _shown(request, services.act(signed_in(request), job_id, "retry"))


@router.get("/jobs/{int:job_id}/why", response=WhyOut)
def why(request: HttpRequest, job_id: int) -> Explanation:
    user = signed_in(request)
    return explain_to(user, find_job(user, job_id))


@router.get("/jobs/{int:job_id}/estimate", response=EstimateOut)
def estimate(request: HttpRequest, job_id: int) -> Outlook:
    return outlooks([find_job(signed_in(request), job_id)])[job_id]


@router.get("/jobs/{int:job_id}/usage", response=JobUsageOut)
def job_usage(request: HttpRequest, job_id: int) -> Usage:
    return usage_of(_inspected(request, job_id))


@router.get("/jobs/{int:job_id}/timeline", response=Page[EventOut])
def job_timeline(request: HttpRequest, job_id: int, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of(timeline(_inspected(request, job_id), signed_in(request)))


@router.get("/jobs/{int:job_id}/tasks", response=Page[TaskOut])
def list_tasks(request: HttpRequest, job_id: int, query: Query[TaskQuery]) -> dict[str, Any]:
    return query.of(TaskList(_inspected(request, job_id), query.state))


@router.get("/jobs/{int:job_id}/tasks/{int:index}", response=TaskOut)
def get_task(request: HttpRequest, job_id: int, index: int) -> Task:
    return find_task(_inspected(request, job_id), index)


@router.get(
    "/jobs/{int:job_id}/tasks/{int:index}/{stream}",
    url_name="task-output",
    openapi_extra=sends_file("text/plain", in_ranges=True),
)
def task_output(
    request: HttpRequest, job_id: int, index: int, stream: StreamName, attempt: int | None = None
) -> HttpResponseBase:
    """The bytes so far of the latest attempt, or of the one numbered. Supports `Range`."""
    job = _inspected(request, job_id)
    chosen = find_task(job, index).attempt(attempt)
    output = output_of(job, chosen, stream, may_wait=True) if chosen else None
    return download(output, request.headers.get("Range", ""), f"job-{job_id}-task-{index}-{stream}.txt")
