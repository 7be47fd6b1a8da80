"""Puts people's questions to the scheduler: why a job waits, and what a policy would do."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from django.db.models import Count

from gridconsole.formats.text import counted
from gridconsole.jobs import estimates, snapshot
from gridconsole.jobs.budget import within
from gridconsole.jobs.models import Claim, Job, TaskRange
from gridconsole.jobs.parked_advice import explain_parked
from gridconsole.jobs.rush import Rush
from gridconsole.jobs.standby import standby_in
from gridconsole.jobs.standby_advice import with_standby
from gridconsole.policy import allocations
from gridconsole.policy.current import policy_of
from gridconsole.policy.document import PolicyDocument
from gridconsole.pools.models import Node, Pool
from gridconsole.reuse import LONGEST_REST_S
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler import showing
from gridconsole.scheduler.causes import describe_stop
from gridconsole.scheduler.explain import explain
from gridconsole.scheduler.findings import Explanation, KnownAttribute, Lint, Places, Preview, Reason, SlotState
from gridconsole.scheduler.limits import Use
from gridconsole.scheduler.preview import preview
from gridconsole.scheduler.survey import HasTime, OutOfTime, Survey

_ONE_JOB_S = 0.5
_ONE_REQUEST_S = 2.0
_MOST_ANSWERS_KEPT = 500
_SAMPLE_KEPT_S = 0.5
_NO_GPU = "It asks for no GPU, so it will see none, although this pool has them."
NOT_CHECKED = "The console is busy, so it has not checked whether a node could run it. Its page will say why it waits."

rush = Rush()

# A large pool's survey is shared by many requests, and its answers last as long as it does.
_answers: WeakKeyDictionary[Survey, dict[Hashable, Explanation]] = WeakKeyDictionary()


def _plainly(sentence: str, *, needs_action: bool = False, is_limit: bool = False) -> Explanation:
    reasons = [Reason("limit", sentence, Places(), needs_action)] if is_limit else []
    return Explanation(sentence, needs_action, sentence, reasons=reasons)


def explain_jobs(jobs: Sequence[Job]) -> dict[int, Explanation]:
    """By id."""
    adviser = _Adviser(native := [job for job in jobs if not job.account])
    answers = {job.id: adviser.why(job) for job in native}
    for pool in Pool.objects.filter(id__in={job.pool_id for job in jobs if job.account}):
        answers |= pool.outside.explain([job for job in jobs if job.pool_id == pool.id]) if pool.outside else {}
    return answers


class _Adviser:
    """It reads each pool once, and explains each kind of job once."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._has_time = within(_ONE_REQUEST_S)
        self._surveys: dict[int, Survey] = {}
        self._claims = dict(Claim.objects.filter(job__in=jobs, position=0).values_list("job_id").annotate(Count("id")))
        self._with_tasks_to_send = set(
            TaskRange.objects.in_line().filter(job__in=self._claims).values_list("job_id", flat=True).distinct()
        )

    def why(self, job: Job) -> Explanation:
        parked = explain_parked(job) if 0 < job.queued == job.parked else None
        if parked and (parked.needs_action or job.state != Job.State.HELD or job.periodic_release):
            return parked
        if job.state == Job.State.HELD:
            return _plainly("It is held: no more tasks start until it is released.", needs_action=True, is_limit=True)
        if not job.queued or job.state == Job.State.CANCELLED:
            return _plainly("No task is waiting.")
        claims = self._claims.get(job.id, 0)
        if job.max_running is not None and claims >= job.max_running:
            return _plainly(f"It is at its own limit of {counted(job.max_running, 'task')} at once.", is_limit=True)
        if claims and job.id not in self._with_tasks_to_send:
            return _plainly("It has been sent to a node, which has not yet said that it started.")
        found = self._explain(job)
        if not claims:
            return found
        lead = f"It has room for {counted(claims, 'task')} at once. "
        return replace(found, summary=lead + found.summary, public_summary=lead + found.public_summary)

    def _explain(self, row: Job) -> Explanation:
        if row.pool_id not in self._surveys:
            self._surveys[row.pool_id] = snapshot.survey_of(row.pool_id)
            _note_held_projects(self._surveys[row.pool_id])
        survey, job = self._surveys[row.pool_id], snapshot.for_scheduler(row)
        answers, held = _answers.setdefault(survey, {}), survey.held_projects.get(job.request.project or "")
        key = survey.shapes.of(job), job.request, job.id in survey.kept_for, held
        if (answer := answers.get(key)) is None:
            for_this_job = within(_ONE_JOB_S)
            answer = _why(row.pool_id, job, survey, lambda: for_this_job() and self._has_time())
            if self._has_time() and len(answers) < _MOST_ANSWERS_KEPT:  # Otherwise other jobs used up its time.
                answers[key] = answer
        return answer


def _why(pool_id: int, job: scheduling.Job, survey: Survey, has_time: HasTime) -> Explanation:
    return with_standby(explain(job, survey, has_time), job, survey, standby_in(pool_id, survey), has_time)


def _note_held_projects(survey: Survey) -> None:
    survey.held_projects = survey.limits.held_projects = allocations.holding(time.time())


def submission_warnings(row: Job) -> list[str]:
    if row.pool.outside:
        return row.pool.outside.warnings(row)
    if not rush.note_submission():
        return _checked_warnings(row, _SAMPLE_KEPT_S, snapshot.sample_of.up_to)
    if not rush.has_time:
        return [NOT_CHECKED]
    with rush.spending():
        return _checked_warnings(row, LONGEST_REST_S, snapshot.sample_of.up_to, snapshot.survey_of.up_to)


def _checked_warnings(row: Job, age_s: float, *shortcuts: Callable[[float, int], Survey | None]) -> list[str]:
    """Reading the pool would be most of a submission's cost, so that is done only if the shortcuts find an obstacle."""
    for shortcut in shortcuts:
        if (survey := shortcut(age_s, row.pool_id)) and (found := _warnings(row, survey)) in ([], [_NO_GPU]):
            return found
    return _warnings(row, snapshot.survey_of(row.pool_id))


def _warnings(row: Job, survey: Survey) -> list[str]:
    job, has_time = snapshot.for_scheduler(row), within(_ONE_JOB_S)
    warnings, suiting = [], []
    try:
        suiting = survey.suiting(survey.shapes.of(job), has_time)
        if not any(slot.node.accepting for slot in suiting):
            why = _why(row.pool_id, job, survey, has_time)
            is_awaited = why.suited or any(slot.node.pause == scheduling.STOPPED for slot in suiting)
            warnings += [] if is_awaited and not why.needs_action else [f"Nothing could run it now. {why.summary}"]
    except OutOfTime:
        warnings.append("Its expressions are slow to evaluate, so it may take a while to be matched.")
    if row.project_id:
        _note_held_projects(survey)
    stop = survey.limits.stop(job.request, Use(*(row.nodes * each for each in _least_of(row))))
    if stop and stop.is_lasting and not warnings:
        sentence = survey.held_projects.get(job.request.project or "") or describe_stop(stop)
        warnings.append(sentence if stop.may_exceed else f"It will wait. {sentence}")
    if row.parked and (parked := explain_parked(row)) and parked.needs_action:
        warnings.append(parked.summary)
    if row.deadline and (at_risk := estimates.outlooks([row])[row.id].deadline_warning):
        warnings.append(at_risk)
    # A fixed slot comes with its GPUs, asked for or not.
    if not row.gpus and survey.has_gpus and not any(slot.number and slot.gpus for slot in suiting):
        warnings.append(_NO_GPU)
    return warnings


def _least_of(row: Job) -> Use:
    return Use(row.cpus, row.memory_mb or 0, 0 if row.gpus_optional else row.gpus)


def preview_policy(pool_id: int, document: PolicyDocument, *, with_jobs: bool = True) -> Preview:
    before = snapshot.survey_of(pool_id)
    names = snapshot.job_attribute_names(pool_id)
    if with_jobs and document == policy_of(pool_id):  # As when the editor opens: no job can gain or lose.
        found = preview(before, _under(document, before), [], names, within(_ONE_REQUEST_S))
        return replace(found, waiting_jobs=snapshot.waiting_in(pool_id).count())
    waiting = snapshot.waiting_jobs(pool_id) if with_jobs else []
    return preview(before, _under(document, before), waiting, names, within(_ONE_REQUEST_S))


def lint_policy(pool_id: int, document: PolicyDocument) -> list[Lint]:
    survey = _under(document, snapshot.survey_of(pool_id))
    return preview(survey, survey, [], snapshot.job_attribute_names(pool_id), within(_ONE_REQUEST_S)).warnings


def _under(document: PolicyDocument, survey: Survey) -> Survey:
    return Survey(survey.nodes, document.compiled(survey.policy.bookings), survey.now)


def known_attributes(pool_id: int) -> list[KnownAttribute]:
    """It shows the values of jobs' attributes, so it is for those who may inspect every job."""
    custom = dict.fromkeys(sorted(snapshot.job_attribute_names(pool_id)), "Set by jobs in this pool")
    return showing.known_attributes(snapshot.survey_of(pool_id), snapshot.recent_jobs(pool_id), custom)


def slots_of(node: Node) -> list[SlotState]:
    if node.pool.outside:
        return node.pool.outside.slots(node)
    return showing.slot_states(snapshot.survey_of_nodes(node.pool_id, Node.objects.filter(id=node.id, cpus__gt=0)))
