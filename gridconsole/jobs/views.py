"""One job's page, and the forms that submit and edit one."""

from http import HTTPStatus
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.jobfiles.sources import is_program
from gridconsole.formats.text import as_displayed
from gridconsole.formats.variables import format_variables
from gridconsole.jobs import services
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.attribute_lines import format_attribute_lines
from gridconsole.jobs.estimates import Outlook, outlooks
from gridconsole.jobs.forms import JobForm
from gridconsole.jobs.models import Attempt, Job, TaskState
from gridconsole.jobs.output import output_of
from gridconsole.jobs.page_parts import neighbours, staging_of
from gridconsole.jobs.queries import find_job, other_pools
from gridconsole.jobs.requests import JobAction, JobEdit, JobRequest, TaskChoice
from gridconsole.jobs.task_list import TaskList, find_task, gpus_of
from gridconsole.jobs.timeline import timeline
from gridconsole.jobs.usage import usage_of
from gridconsole.jobs.waiting import explain_to, is_waiting
from gridconsole.jobs.why_panel import why_panel
from gridconsole.policy.booking_zone import viewer_zone
from gridconsole.pools.forms import offer_pools
from gridconsole.pools.navigation import choose_pool, navigation_of
from gridconsole.pools.outside import Ability
from gridconsole.protocol import STREAMS, StreamName
from gridconsole.storage.services import store
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Conflict, Refusal

_TASKS_PER_PAGE = 15
_TAIL_BYTES = 32 * 1024
_TAIL_LINES = 500
_LOCKED_WITH = {"cwd_fallback": "cwd", "gpus_optional": "gpus", "exclusive": "cpus"}  # An empty tick box is never sent.


class Tail(NamedTuple):
    stream: StreamName
    text: str
    size: int
    is_cut: bool
    problem: str


def _number_in_url(request: HttpRequest, name: str) -> int | None:
    if not (text := request.GET.get(name, "").strip()):
        return None
    if not text.isdecimal() or len(text) > 18:
        raise Refusal({name: "must be a whole number"})
    return int(text)


@page
def job(request: HttpRequest, user: User, job_id: int) -> HttpResponse:
    found = find_job(user, job_id)
    why = explain_to(user, found) if is_waiting(found) else None
    is_stuck = why and why.needs_action and not (found.running or found.deadline)  # No forecast would mention it.
    suspensions = found.suspensions()
    is_suspended = found.state == Job.State.RUNNING and 0 < found.running <= sum(count for _, count in suspensions)
    context = {
        "job": found,
        "state": "suspended" if is_suspended else found.state,
        "unfinished": found.queued + found.running,
        "why": why,
        "panel": why and why_panel(why),
        "outlook": Outlook() if is_stuck else outlooks([found])[found.id],
        "may_manage": allowed(user, Action.MANAGE_JOB, found.owner_id, found.pool_id),
        "fresh": found.pool.outside and not found.finished_at and found.pool.outside.freshness(found),
        "suspensions": suspensions,
        **other_pools(user, found, navigation_of(request)),
        **neighbours(found, user),
    }
    if allowed(user, Action.INSPECT_JOB, found.owner_id, found.pool_id):
        context |= _inspection(request, user, found)
    return render(request, "jobs/job.html", context)


def _inspection(request: HttpRequest, user: User, job: Job) -> dict[str, Any]:
    index = _number_in_url(request, "task")
    if index is None:
        index = next((task.index for task in TaskList(job, TaskState.FAILED)[:1]), job.runs[0].start)
    task = find_task(job, index)
    attempt = task.attempt(_number_in_url(request, "attempt"))
    state = request.GET.get("state") if request.GET.get("state") in TaskState.values else None
    tasks = Paginator(TaskList(job, state), _TASKS_PER_PAGE)
    return {
        "may_inspect": True,
        "task": task,
        "index_span": (job.runs[0].start, job.runs[-1][-1]),
        **staging_of(job, task.index),
        "attempt": attempt,
        "is_plain_exit": attempt and attempt.reason == f"Exited with code {attempt.exit_code}.",
        "tails": [_tail(job, attempt, stream) for stream in STREAMS] if attempt else [],
        "tasks": tasks.get_page(request.GET.get("page")) if job.task_count > 1 else None,
        "task_state": state,
        "timeline": timeline(job, user),
        "usage": usage_of(job),
        "variables": format_variables(job.env_for(user)),
        "attributes": format_attribute_lines(job.attributes),
        "gpu_uuids": gpus_of(attempt) if attempt else [],
        "attempt_rows": [(each, gpus_of(each)) for each in task.attempts],
    }


def _tail(job: Job, attempt: Attempt, stream: StreamName) -> Tail:
    output = output_of(job, attempt, stream, may_wait=False)
    lines = as_displayed(output.last(_TAIL_BYTES)).removesuffix("\n").split("\n")
    is_cut = output.size > _TAIL_BYTES or len(lines) > _TAIL_LINES
    return Tail(stream, "\n".join(lines[-_TAIL_LINES:]), output.size, is_cut, "" if output.size else output.loss)


@button
def act(request: HttpRequest, user: User, job_id: str, action: JobAction) -> HttpResponse:
    try:
        services.act(user, int(job_id), action)
    except Conflict as conflict:  # The job moved on while the page was open.
        messages.info(request, str(conflict))
    except Refusal as refusal:
        if refusal.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
        messages.warning(request, f"It cannot be retried: {'; '.join(refusal.problems.values())}.")
    return redirect("job", job_id)


@button
def cancel_task(request: HttpRequest, user: User, job_id: int) -> HttpResponse:
    choice = TaskChoice.checked(indices=request.POST.get("task", ""))
    services.cancel_tasks(user, job_id, choice)
    return redirect(reverse("job", args=[job_id], query={"task": parse_indices(choice.indices)[0].start}))


@page
def submit(request: HttpRequest, user: User) -> HttpResponse:
    like_id = _number_in_url(request, "like")
    like = None if like_id is None else find_job(user, like_id, Action.INSPECT_JOB)
    form = JobForm.of(request, owner=user, like=like, pool=choose_pool(request).pool_name, zone=viewer_zone(request))
    offer_pools(form.fields["pool"], choose_pool(request).pools)
    form.offer_queues(choose_pool(request).pools)
    if form.is_bound and form.has_new_job_file:
        return redirect("submit-file", preserve_request=True)
    form.files = request.FILES
    if like and like.former_pools:  # It starts again in its first pool, and its queue is another pool's.
        form.initial["queue"] = ""
    if like and "fitted" in request.GET:
        form.initial.update(usage_of(like).as_typed)

    def send(values: Values) -> HttpResponse:
        fields = form.request_fields()
        if sent := [_as_input(user, file) for file in request.FILES.getlist("inputs")]:
            kept = [each for each in fields.get("inputs", ()) if all(each["path"] != new["path"] for new in sent)]
            fields["inputs"] = kept + sent
        submitted = services.submit(user, JobRequest.checked(**fields))
        if submitted.queue and not values["queue"]:
            messages.info(request, f"It went to queue {submitted.queue}, the best that fits.")
        for warning in submission_warnings(submitted):
            messages.warning(request, warning)
        return redirect("job", submitted.id)

    title = f"Run job {like.id} again" if like else "Submit a job"
    return form.attempt(send) or form.page(request, "jobs/form.html", title=title, verb="Submit", section="submit")


def _as_input(user: User, file: UploadedFile) -> Values:
    is_executable = is_program(file.read(4))
    file.seek(0)
    return {"digest": store(user, file).digest, "path": file.name, "executable": is_executable}


@page
def edit(request: HttpRequest, user: User, job_id: int) -> HttpResponse:
    found = find_job(user, job_id, Action.MANAGE_JOB)
    found.pool.require(Ability.EDIT)
    form = JobForm.of(request, owner=found.submitter, like=found, zone=viewer_zone(request))
    form.offer_queues([found.pool])
    for name in form.fields.keys() - JobEdit.model_fields.keys():
        del form.fields[name]
    locked = services.locked_fields(user, found)
    for name, field in form.fields.items():
        # What was not sent was locked when the form was drawn. What was sent is for the service to judge.
        field.disabled = name in locked if request.method != "POST" else _was_locked(request, name)

    def save(values: Values) -> HttpResponse:
        services.edit(user, job_id, JobEdit.checked(**form.request_fields()))
        return redirect("job", job_id)

    context = {"title": f"Edit job {job_id}", "verb": "Save", "section": "jobs", "job": found}
    return form.attempt(save) or form.page(request, "jobs/form.html", **context)


def _was_locked(request: HttpRequest, name: str) -> bool:
    return _LOCKED_WITH.get(name, name) not in request.POST
