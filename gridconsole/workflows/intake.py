"""Writing a workflow's jobs, so that all of them run or none does, without keeping others from the database.

A small one is one transaction. A large one is rehearsed, and then written in short ones with its first steps held. The
last transaction releases those.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.formats.indices import count_of
from gridconsole.formats.text import counted
from gridconsole.jobs import backlog
from gridconsole.jobs import services as jobs
from gridconsole.jobs.models import Job
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.jobs.queue_limits import crowding, queue_named
from gridconsole.policy.current import policy_of
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent
from gridconsole.pools.outside import Ability
from gridconsole.pools.visibility import visible_pools
from gridconsole.ui.refusals import Conflict, Refusal
from gridconsole.workflows.actions import cancel_steps
from gridconsole.workflows.models import Step, Workflow
from gridconsole.workflows.planning import Planned, blaming

MOST_AT_ONCE = 50
SILENT_FOR = timedelta(minutes=5)
_AT_ONCE_S = 0.25
_PIECE_S = 0.06
_PAUSE_S = 0.03  # Longer than SQLite's first several waits for the lock, so that a waiting writer gets it.
# Once it is valid, no job is refused for these.
_NEVER_REFUSED = {"name", "command", "script", "arguments", "env", "cwd", "stdin", "stdout", "stderr", "outputs"}
_RELEASE = "INSERT INTO pools_intent (pool_id, action, job_id, details) VALUES (%s, %s, %s, '{}')"


class _TooSlow(Exception):
    pass


def take_in(workflow: Workflow, steps: list[Planned]) -> None:
    """Saves `workflow`."""
    pools, named = visible_pools(workflow.owner), {step.job.pool for step in steps}
    for pool in pools:
        if pool.name in named or (pool is pools[0] and not all(named)):
            pool.require(Ability.WORKFLOWS)
    if len(steps) <= MOST_AT_ONCE:
        try:
            return _at_once(workflow, steps)
        except _TooSlow:
            workflow.pk = None
    _rehearse(workflow, steps)
    workflow.intake = Workflow.Intake.ARRIVING
    workflow.written_at = timezone.now()
    workflow.save()
    try:
        _in_pieces(workflow, steps)
    except Exception:
        abandon(workflow)
        raise
    return None


def _at_once(workflow: Workflow, steps: list[Planned]) -> None:
    ids: dict[str, int] = {}
    with transaction.atomic():
        workflow.save()
        give_up_at = time.monotonic() + _AT_ONCE_S
        for step in steps:
            if time.monotonic() > give_up_at:
                raise _TooSlow
            _add(workflow, step, ids)
        _record(workflow)


def _add(workflow: Workflow, step: Planned, ids: dict[str, int], *, hold: bool = False) -> Job:
    with blaming(step.name):
        request = step.request(ids)
        request.hold |= hold
        job = jobs.submit(workflow.owner, request)
    Step.objects.create(workflow=workflow, job=job, name=step.name, stage=step.stage)
    ids[step.name] = job.id
    return job


def _record(workflow: Workflow) -> None:
    audit.record(workflow.owner, "submitted", "workflow", workflow.id, counted(workflow.step_count, "step"))


def _paced(steps: Iterable[Planned], each: Callable[[Planned], None], before_commit: Callable[[], None]) -> None:
    left = deque(steps)
    while left:
        with transaction.atomic():
            stop_at = time.monotonic() + _PIECE_S
            each(left.popleft())
            while left and time.monotonic() < stop_at:
                each(left.popleft())
            before_commit()
        time.sleep(_PAUSE_S if left else 0)


def _rehearse(workflow: Workflow, steps: list[Planned]) -> None:
    """Submits one step of each kind and takes it back, so that a refusal comes before anything is kept."""
    kinds: dict[str, Planned] = {}
    tasks_like = Counter[str]()
    for step in steps:
        first = kinds.setdefault(step.job.model_dump_json(exclude=_NEVER_REFUSED, exclude_defaults=True), step)
        tasks_like[first.name] += count_of(step.runs)
    tasks_in = Counter[tuple[int, str]]()

    def attempt(step: Planned) -> None:
        with blaming(step.name), transaction.atomic():
            job = jobs.submit(workflow.owner, step.job)
            tasks_in[job.pool_id, job.queue] += tasks_like[step.name]
            _check_room(job, tasks_in[job.pool_id, job.queue])
            transaction.set_rollback(True)

    _paced(kinds.values(), attempt, lambda: None)


def _check_room(job: Job, tasks: int) -> None:
    queue = queue_named(policy_of(job.pool_id), job.queue)
    if queue and queue.max_queued_per_user:
        for breach in crowding(queue, backlog.waiting_beside(job)[queue.name.lower()], tasks):
            raise Refusal({"queue": f"{breach.text}, counting the workflow's other steps"})


def _in_pieces(workflow: Workflow, steps: list[Planned]) -> None:
    ids: dict[str, int] = {}
    held: list[tuple[int, str, int]] = []

    def add(step: Planned) -> None:
        job = _add(workflow, step, ids, hold=step.could_start_first)
        if step.could_start_first and not step.job.hold:
            held.append((job.pool_id, Intent.Action.RELEASE.value, job.id))

    _paced(steps, add, lambda: _carry_on(workflow, Workflow.Intake.ARRIVING))
    with transaction.atomic(), connection.cursor() as cursor:
        _carry_on(workflow, Workflow.Intake.ACCEPTED)
        cursor.executemany(_RELEASE, held)  # The ORM would take a second over the most that there can be.
        _record(workflow)
        for pool_id in {pool_id for pool_id, _, _ in held}:
            inbox.wake(pool_id)
    workflow.intake = Workflow.Intake.ACCEPTED


def _carry_on(workflow: Workflow, intake: Workflow.Intake) -> None:
    row = Workflow.objects.filter(id=workflow.id, intake=Workflow.Intake.ARRIVING, cancelled_at=None)
    if not row.update(intake=intake, written_at=timezone.now()):
        raise Conflict(f"Workflow {workflow.id} was cancelled while it was being submitted.")


def abandon(workflow: Workflow) -> None:
    """It stays `ARRIVING` until its steps are cancelled, so that if this breaks off too, it is done again."""
    row = Workflow.objects.filter(id=workflow.id, intake=Workflow.Intake.ARRIVING)
    if row.update(cancelled_at=timezone.now(), idempotency_key=""):
        cancel_steps(workflow.owner, workflow)
        with transaction.atomic():
            if row.update(intake=Workflow.Intake.ABANDONED):
                audit.record(CONSOLE, "cancelled", "workflow", workflow.id, "its submission broke off")


def abandon_silent() -> None:
    """Those whose web process died while it wrote them."""
    silent = Workflow.objects.filter(intake=Workflow.Intake.ARRIVING, written_at__lt=timezone.now() - SILENT_FOR)
    for workflow in silent.select_related("owner"):
        abandon(workflow)
