"""Every request to change a job. Each is committed as an intent, which the pool's controller then applies."""

import contextlib
import copy
import json
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q

from gridconsole import batches, rows
from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, allowed, permitted, require
from gridconsole.accounts.projects import project_of
from gridconsole.accounts.secrets import digest_of
from gridconsole.formats.indices import count_of, first_missing, parse_indices
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.resources import format_resources
from gridconsole.jobs import backlog, dependencies, overflow, serving, staging
from gridconsole.jobs.columns import GPU_FIELDS, as_columns, as_details
from gridconsole.jobs.inputs import require_inputs
from gridconsole.jobs.models import Dependency, Job, JobQuerySet, TaskRange
from gridconsole.jobs.queries import find_job, search_jobs
from gridconsole.jobs.queue_limits import LIMITED
from gridconsole.jobs.requests import MAX_TASKS, BulkAction, JobAction, JobEdit, JobFilter, JobRequest, TaskChoice
from gridconsole.jobs.routing import Admission
from gridconsole.policy.current import policy_of
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import can_see, in_sight
from gridconsole.ui.refusals import Conflict, Refusal

PAST_TENSE = {"cancel": "cancelled", "hold": "held", "release": "released", "retry": "retried"}
WHAT_IT_RUNS = frozenset({"command", "script", "env", "cwd", "cwd_fallback", "image"})
EXPRESSIONS = frozenset({"requirements", "rank", "attributes"})
PLACEMENT = frozenset(
    {"cpus", "memory_mb", "disk_mb", "exclusive", "project_id", "queue", "nodes", "same", "resources", "os"}
)
FIXED_WHILE_RUNNING = WHAT_IT_RUNS | EXPRESSIONS | GPU_FIELDS | PLACEMENT

# Digests that were stored before a field existed must still match their bodies.
_ALWAYS_DIGESTED = frozenset(
    {"command", "script", "name", "max_running", "cpus", "memory_mb", "requirements", "rank", "attributes", "project"}
    | {"time_limit_s", "retries", "priority", "cwd", "cwd_fallback", "env", "pool", "task_count", "umask", "rerunnable"}
    | GPU_FIELDS
)
_NOT_COLUMNS = {"pool", "pools", "project", "indices", "hold", "after", "part_of", *staging.FIELDS}
BEYOND_LIMITS = "is_extension"  # In an edit's intent: an operator is extending a running job.
_NOT_CANCELLED = ~Q(state=Job.State.CANCELLED)
_APPLIES_TO = {
    "cancel": Q(finished_at=None) & _NOT_CANCELLED,
    "hold": Q(finished_at=None, state__in=[Job.State.QUEUED, Job.State.RUNNING]),
    "release": Q(state=Job.State.HELD),
    "retry": Q(failed__gt=0) & _NOT_CANCELLED,
}
_BULK_BATCH = 500
_RETRIES_BETWEEN_PAUSES = 10
_EDIT_WAIT_S = 2.0


def submit(user: User, request: JobRequest, idempotency_key: str = "") -> Job:
    require(user, Action.SUBMIT)
    digest = _digest(request) if idempotency_key else ""
    try:
        job, order_id = _accept(request, owner=user, idempotency_key=idempotency_key, request_digest=digest)
    except (IntegrityError, Refusal):  # A repeat may be refused where the first was not: it may have filled its queue.
        earlier = Job.objects.for_display().filter(owner=user, idempotency_key=idempotency_key, idempotency_key__gt="")
        if not idempotency_key or (first := earlier.first()) is None:
            raise
        if first.request_digest != digest:
            raise Conflict({"Idempotency-Key": f"was already used for job {first.id}, with another body"}) from None
        return first
    return _confirmed(user, job, order_id)


def _confirmed(user: User, job: Job, order_id: int) -> Job:
    """In a bridged pool, as it stands once its scheduler has answered, unless that is slow."""
    if job.pool.outside is None:
        return job
    job.pool.outside.confirm(order_id)
    return find_job(user, job.id)


def _digest(request: JobRequest) -> str:
    unused = JobRequest.model_fields.keys() - _ALWAYS_DIGESTED - request.model_dump(exclude_defaults=True).keys()
    return digest_of(json.dumps(request.model_dump(exclude=unused), sort_keys=True, default=datetime.timestamp))


def _accept(request: JobRequest, **origin: Any) -> tuple[Job, int]:
    """With the id of the order that takes it to another scheduler, if it goes to one."""
    fields = as_columns(request.model_dump(exclude=_NOT_COLUMNS)) | _index_columns(request) | serving.columns(request)
    _check_retries(request.retries, request.rerunnable)
    pools = _pools_for(origin["owner"], request)
    staged = staging.Staged(origin["owner"], request)
    job = Job(pools=request.pools and [pool.name for pool in pools], **origin, **fields, **staged.columns)
    staged.check_against(job.runs)
    waits = dependencies.checked(job, request.after)
    standing = TaskRange.Standing.BLOCKED if waits or job.start_after else TaskRange.Standing.READY
    job.queued, job.parked = job.task_count, job.task_count if standing else 0
    job.state = Job.State.HELD if request.hold else Job.State.QUEUED
    job.part_of_id = _whole_of(job, request.part_of)
    if outside := pools[0].outside:
        job.pool = pools[0]
        job.pool.require(Ability.SUBMIT)
        job.project = job.submitter.projects.filter(name=request.project).first()  # The scheduler judges the name.
        outside.admit(job, waits, staged.variants)
        with transaction.atomic():
            _save(job, standing, staged, waits)
            audit.record(job.submitter, "submitted", "job", job.id)
            return job, outside.submit(job, request.project or "")
    if request.project:
        job.project = project_of(job.submitter, request.project)
    admission, why_moved = overflow.admit_new(job, pools)
    job = admission.job
    with transaction.atomic():
        admission.enter()
        _save(job, standing, staged, waits)
        audit.record(job.submitter, "submitted", "job", job.id, "" if why_moved else _chosen_for(job, request))
        if why_moved:
            new_limit_s = None if request.time_limit_s else job.time_limit_s
            detail = overflow.describe_move(why_moved, job.pool.name, job.queue, new_limit_s)
            audit.record(overflow.CONSOLE, "moved", "job", job.id, detail)
        inbox.post(job.pool_id, Intent.Action.SUBMIT, job.id)
    return job, 0


def _save(job: Job, standing: int, staged: staging.Staged, waits: list[Dependency]) -> None:
    rows.insert(job)
    ranges = [TaskRange(job=job, first=run.start, stop=run.stop, standing=standing, reason="") for run in job.runs]
    rows.insert(ranges.pop())
    TaskRange.objects.bulk_create(ranges)
    staged.save(job)
    dependencies.save(job, waits)


def _index_columns(request: JobRequest) -> dict[str, Any]:
    if request.indices is None:
        return {}
    count = count_of(runs := parse_indices(request.indices))
    if count > MAX_TASKS:
        raise Refusal({"indices": f"must be at most {MAX_TASKS:,} tasks"})
    if "task_count" in request.model_fields_set and request.task_count != count:
        raise Refusal({"task_count": f"is {request.task_count:,}, and indices has {count:,}. Give one or the other"})
    return {"task_count": count, "indices": "" if runs == [range(count)] else request.indices}


def _whole_of(job: Job, part_of: int | None) -> int | None:
    if part_of is None:
        return None
    if (whole := Job.objects.filter(id=part_of, owner=job.owner).values("part_of").first()) is None:
        raise Refusal({"part_of": f"you have no job {part_of}"})
    return whole["part_of"] or part_of


def _pools_for(owner: User, request: JobRequest) -> list[Pool]:
    if not request.pools:
        return [pool_for(request.pool, owner)]
    if request.pool:
        raise Refusal({"pools": "give pool or pools, not both"})
    try:
        pools = [pool_for(name, owner) for name in dict.fromkeys(request.pools)]
    except Refusal as refusal:
        raise Refusal({"pools": refusal.problems["pool"]}) from None
    if bridged := next((pool for pool in pools if pool.is_bridged), None):
        raise Refusal({"pools": f"jobs do not move to or from {bridged}, which is bridged. Give it alone, as pool"})
    return pools


def _chosen_for(job: Job, request: JobRequest) -> str:
    """What the job was given without asking for it."""
    chosen = []
    if job.pools and job.pool.name != job.pools[0]:
        chosen.append(f"pool {job.pool} was the first that would take it")
    if job.queue and not request.queue:
        chosen.append(f"queue {job.queue} was chosen as the best that fits")
    if job.time_limit_s and not request.time_limit_s:
        chosen.append(f"its time limit is its queue's, {exact_duration_s(job.time_limit_s)}")
    return ", and ".join(chosen)


def _check_retries(retries: int, rerunnable: bool) -> None:
    if retries and not rerunnable:
        raise Refusal({"retries": "must be 0 for a job that is not rerunnable"})


def act(user: User, job_id: int, action: JobAction) -> Job:
    """Asking again for what is already so is harmless."""
    job = find_job(user, job_id, Action.MANAGE_JOB)
    if job.state == Job.State.CANCELLED:
        if action == "cancel":
            return job
        raise Conflict(f"Job {job.id} was cancelled. Submit it again instead.")
    job.pool.require(Ability.EDIT if action == "retry" else Ability.ACT)
    if action == "retry" and not can_see(user, job.pool):
        raise Conflict(f"Pool {job.pool} is no longer open to you. Submit job {job.id} again, to another.")
    if action == "retry" and not job.failed:
        raise Conflict(f"Job {job.id} has no failed tasks.")
    if action != "retry" and job.finished_at and job.pending_action != "retry" and job.serves != Job.Serves.WORKERS:
        raise Conflict(f"Job {job.id} has already {job.state}.")
    with transaction.atomic():
        if action == "retry":
            require_inputs(job)
            _admit_retry(job)
        order_id = _post(user, action, [(job.id, job.pool_id)])
    job.pending_action = action
    return _confirmed(user, job, order_id)


def cancel_tasks(user: User, job_id: int, choice: TaskChoice) -> Job:
    """Those that have ended already are left as they are."""
    job = find_job(user, job_id, Action.MANAGE_JOB)
    if (missing := first_missing(parse_indices(choice.indices), job.runs)) is not None:
        raise Refusal({"indices": f"job {job.id} has no task {missing}"})
    job.pool.require(Ability.ACT)
    with transaction.atomic():
        if outside := job.pool.outside:
            order_id = outside.act(user, "cancel", [job.id], choice.indices if job.task_count > 1 else "")
        else:
            order_id = 0
            inbox.post(job.pool_id, Intent.Action.CANCEL_TASKS, job.id, indices=choice.indices)
        audit.record(user, "cancelled tasks of", "job", job.id, choice.indices[:200])
    job.pending_action = Intent.Action.CANCEL_TASKS
    return _confirmed(user, job, order_id)


def _admit_retry(job: Job) -> None:
    if job.queue or policy_of(job.pool_id).queues:
        backlog.take_turn(job.owner_id)
        if {Intent.Action.EDIT, Intent.Action.MOVE} & set(backlog.pending_actions(job.id)):
            raise Conflict(f"Job {job.id} is being changed. Retry it once that is done.")
        job.refresh_from_db()
        Admission(job, job.queued + job.failed).come_back()


def bulk_targets(user: User, request: BulkAction) -> JobQuerySet:
    """The chosen jobs that the user may manage and that the action would change."""
    if request.ids is None and request.filter is None:
        raise Refusal({"ids": "give ids or a filter"})
    jobs = search_jobs(user, request.filter or JobFilter())
    if request.ids is not None:
        jobs = jobs.filter(id__in=request.ids)
    if request.action == "retry":  # That would be new work in a pool that is no longer open to them.
        jobs = jobs.filter(in_sight(user))
    ability = Ability.EDIT if request.action == "retry" else Ability.ACT
    if unable := [pool for pool in Pool.bridged() if ability.name in pool.cannot]:
        jobs = jobs.exclude(pool__in=unable)
    return jobs.filter(permitted(user, Action.MANAGE_JOB, pool_field="pool"), _APPLIES_TO[request.action])


def act_on_many(user: User, request: BulkAction) -> int:
    targets = list(bulk_targets(user, request).order_by("id").values_list("id", "pool_id"))
    if request.action == "retry" and (
        any(policy_of(pool_id).queues for pool_id in {each for _, each in targets})
        or bulk_targets(user, request).filter(files__inputs_gone_at__isnull=False).exists()
    ):
        return _retry_each(user, [job_id for job_id, _ in targets])
    for some in batches.paced(targets, _BULK_BATCH):
        _post(user, request.action, some)
    return len(targets)


def _retry_each(user: User, job_ids: list[int]) -> int:
    """Each takes up room in its queue, so they are admitted in turn. One that is refused is passed over."""
    retried = 0
    for position, job_id in enumerate(job_ids, start=1):
        with contextlib.suppress(Refusal):
            act(user, job_id, "retry")
            retried += 1
        if position % _RETRIES_BETWEEN_PAUSES == 0:
            batches.give_way()
    return retried


def _post(user: User, action: JobAction, targets: list[tuple[int, int]]) -> int:
    """Returns the id of the last order for a bridge, if there is one."""
    outsides, order_id = {pool.id: pool.outside for pool in Pool.bridged() if pool.outside}, 0
    intents = [Intent(pool_id=pool, action=action, job_id=job_id) for job_id, pool in targets if pool not in outsides]
    entries = [audit.entry(user, PAST_TENSE[action], "job", job_id) for job_id, _ in targets]
    with transaction.atomic():
        Intent.objects.bulk_create(intents)
        AuditEvent.objects.bulk_create(entries)
        for pool_id in {pool_id for _, pool_id in targets}:
            if outside := outsides.get(pool_id):
                order_id = outside.act(user, action, [job_id for job_id, pool in targets if pool == pool_id])
            else:
                inbox.wake(pool_id)
    return order_id


def edit(user: User, job_id: int, request: JobEdit) -> Job:
    """Changes apply to tasks that have not started, except the time limit, which also reaches running ones."""
    job = find_job(user, job_id, Action.MANAGE_JOB)
    job.pool.require(Ability.EDIT)
    columns = as_columns(request.given(), job)
    if "project" in columns:
        columns["project_id"] = _project_id(job, columns.pop("project"))
    if columns.get("queue", "").lower() == job.queue.lower():
        columns.pop("queue", None)
    changes = {column: value for column, value in columns.items() if getattr(job, column) != value}
    if not changes:
        return job
    _check_edit(user, job, changes)
    admission = _readmission(job, changes)
    with transaction.atomic():
        if admission.queues:
            backlog.take_turn(job.owner_id)
            actions = backlog.pending_actions(job.id)
            job.refresh_from_db(fields=["queued", "failed"])
            admission.tasks = backlog.tasks_after(job, actions)
            admission.enter()
            changes["queue"] = admission.job.queue
        if admission.job.time_limit_s != job.time_limit_s or "time_limit_s" in changes:
            changes["time_limit_s"] = admission.job.time_limit_s
        is_extension = job.running and "time_limit_s" in changes and (job.queue or admission.policy.queues)
        extension = {BEYOND_LIMITS: True} if is_extension else {}
        inbox.post(job.pool_id, Intent.Action.EDIT, job.id, **as_details(changes), **extension)
        audit.record(user, "edited", "job", job.id, _describe(changes, request))
    # The caller wants to see the result, and it is normally a few milliseconds away.
    give_up_at = time.monotonic() + _EDIT_WAIT_S
    while (job := find_job(user, job_id)).pending_action and time.monotonic() < give_up_at:
        time.sleep(0.01)
    if not job.pending_action and any(getattr(job, field) != value for field, value in changes.items()):
        raise Conflict(f"Job {job.id} started, ended, moved or was edited again before this change could be made.")
    return job


def _readmission(job: Job, changes: Mapping[str, Any]) -> Admission:
    """While tasks run, only an operator can change anything that is limited, and may go beyond the limit."""
    edited = copy.copy(job)
    for column, value in changes.items():
        setattr(edited, column, value)
    admission = Admission(edited, job.queued)
    if "resources" in changes:
        admission.check_resources()
    if changes.keys() & LIMITED and not job.running:
        if job.queue and "queue" not in changes:
            admission.stay(changes.keys())
        else:
            admission.find_queues()
    return admission


def _project_id(job: Job, name: str | None) -> int | None:
    if not name:
        return None
    # A job stays in a project that its owner has since left.
    return job.project_id if job.project and job.project.name == name else project_of(job.submitter, name).id


def _field_of(column: str) -> str:
    return "project" if column == "project_id" else column


def _describe(changes: Mapping[str, Any], request: JobEdit) -> str:
    values = {**changes, "project": request.project} | dict.fromkeys(WHAT_IT_RUNS | EXPRESSIONS, "(new)")
    values["resources"] = format_resources(request.resources)
    return audit.describe({field: values[field] for field in map(_field_of, changes) if field != "summary"})


def _check_edit(user: User, job: Job, changes: Mapping[str, Any]) -> None:
    # A failed job can still be retried, and usually needs fixing first.
    if job.state in (Job.State.COMPLETED, Job.State.CANCELLED):
        raise Conflict(f"Job {job.id} is {job.state}, so it cannot be edited.")
    if changes.keys() & WHAT_IT_RUNS:
        require(user, Action.REWRITE_JOB, job.owner_id)
    _check_retries(changes.get("retries", 0), job.rerunnable)
    if job.running:
        if fixed := sorted(map(_field_of, changes.keys() & FIXED_WHILE_RUNNING)):
            raise Conflict(dict.fromkeys(fixed, "cannot change while tasks run; hold the job and let them finish"))
        if "time_limit_s" in changes:
            require(user, Action.EXTEND_JOB, pool_id=job.pool_id)


def locked_fields(user: User, job: Job) -> frozenset[str]:
    """The fields that `edit` would refuse to change now."""
    locked = frozenset[str]() if allowed(user, Action.REWRITE_JOB, job.owner_id) else WHAT_IT_RUNS
    if job.running:
        locked |= FIXED_WHILE_RUNNING | (
            set() if allowed(user, Action.EXTEND_JOB, pool_id=job.pool_id) else {"time_limit_s"}
        )
    return frozenset(map(_field_of, locked))
