"""Saving, finding and running templates."""

from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, permitted, require
from gridconsole.accounts.projects import project_of
from gridconsole.jobs import services as jobs
from gridconsole.jobs.models import Job
from gridconsole.jobs.queries import find_job
from gridconsole.jobs.requests import JobRequest
from gridconsole.jobtemplates import checking, from_job
from gridconsole.jobtemplates.filling import MARK, field_at, filled, texts
from gridconsole.jobtemplates.models import Template
from gridconsole.jobtemplates.parameters import resolved
from gridconsole.jobtemplates.requests import NewTemplate, TemplateChange, TemplateRun
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

MAX_TEMPLATES_EACH = 1000


def visible(user: User) -> QuerySet[Template]:
    shared = Q(project__in=user.projects.all()) | Q(permitted(user, Action.DELETE_TEMPLATE), project__isnull=False)
    return Template.objects.filter(Q(owner=user) | shared).select_related("owner", "project")


def find(user: User, name: str, owner: str = "") -> Template:
    """Without an owner: the user's own, or else the only one of that name that is shared with them."""
    named = visible(user).filter(name__iexact=name.replace("\0", " "))
    found = list(named.filter(owner__username__iexact=owner) if owner else named.filter(owner=user) or named)
    if not found:
        raise NotFound(f"There is no template named {name[:100]!r} that you may see.")
    if len(found) > 1:
        raise Conflict(f"Several templates have that name. Say which: {', '.join(map(str, found[:10]))}.")
    return found[0]


def create(user: User, request: NewTemplate) -> Template:
    require(user, Action.SUBMIT)
    if user.templates.count() >= MAX_TEMPLATES_EACH:
        raise Conflict(f"You have {MAX_TEMPLATES_EACH:,} templates, which is the most. Delete one first.")
    template = Template(owner=user, name=request.name)
    _apply(user, template, request)
    try:
        with transaction.atomic():
            template.save()
            audit.record(user, "saved", "template", template, _sharing(template))
    except IntegrityError:
        raise Conflict({"name": f"you already have a template named {request.name}"}) from None
    return template


def change(user: User, template: Template, request: TemplateChange) -> Template:
    require(user, Action.REWRITE_TEMPLATE, template.owner_id)
    _apply(user, template, request)
    columns = {name: getattr(template, name) for name in ("description", "project", "parameters", "job")}
    with transaction.atomic():
        unchanged = Template.objects.filter(id=template.id, revision=template.revision)
        if not unchanged.update(revision=F("revision") + 1, changed_at=timezone.now(), **columns):
            raise Conflict(f"{template} was changed or deleted meanwhile.")
        audit.record(user, "changed", "template", template, _sharing(template))
    return visible(user).get(id=template.id)


def _sharing(template: Template) -> str:
    return f"shared with project {template.project}" if template.project else "private"


def _apply(user: User, template: Template, request: TemplateChange) -> None:
    given, project_before, variables_before = request.model_fields_set, template.project, _variables(template.job)
    if "description" in given:
        template.description = request.description
    if "project" in given:
        template.project = project_of(user, request.project) if request.project else None
    elif template.project:
        project_of(user, template.project.name)  # One who has left it no longer says what its members run.
    if "parameters" in given:
        template.parameters = [each.model_dump() for each in request.parameters]
        template.declared = request.parameters
    if request.from_job:
        template.job = _taken(user, request.from_job, request)
    elif request.job is not None:
        template.job = request.job
    checking.check(template.job, template.declared)
    newly_shown = _variables(template.job) - (variables_before if template.project == project_before else set())
    if template.project and newly_shown and not request.share_env:
        names = sorted({name for name, _ in newly_shown})
        listed = ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
        exposure = f"everyone in {template.project} could read the values of {listed}"
        raise Refusal({"share_env": f"{exposure}. Remove them, or confirm that they are not secret"})


def _taken(user: User, job_id: int, request: TemplateChange) -> dict[str, Any]:
    job, own = find_job(user, job_id, Action.INSPECT_JOB), request.job or {}
    if missing := set(request.keep_env) - job.env_for(user).keys():
        raise Refusal({"keep_env": f"job {job.id} has no variable {min(missing)[:80]!r}"})
    taken = from_job.request_of(job, request.keep_env)
    if own.keys() & {"command", "script"}:
        taken = {field: value for field, value in taken.items() if field not in ("command", "script")}
    if "env" in taken and isinstance(own.get("env"), dict):
        own = own | {"env": taken["env"] | own["env"]}
    return TemplateChange.checked(job=taken | own).job or {}


def _variables(job: Mapping[str, Any]) -> set[tuple[str, str]]:
    """Those that might be secret: not a parameter's value, nor what a job file's directives gave."""
    return {
        (str(place[-1]), text)
        for place, text in texts(job)
        if field_at(place) == "env" and not MARK.fullmatch(text)
        if not (job.get("dialect") and from_job.is_set_by_a_reader(str(place[-1])))
    }


def delete(user: User, template: Template) -> None:
    require(user, Action.DELETE_TEMPLATE, template.owner_id)
    with transaction.atomic():
        audit.record(user, "deleted", "template", template)
        template.delete()


def request_for(template: Template, run: TemplateRun) -> JobRequest:
    if run.revision not in (None, template.revision):
        raise Conflict({"revision": f"{template} has been changed since you saw it. Look at it again"})
    fields = filled(template.job, template.declared, resolved(template.declared, run.values))
    return JobRequest.checked(**{"name": template.name, **fields})


def run(user: User, template: Template, request: TemplateRun, idempotency_key: str = "") -> Job:
    """The job is the runner's, and gets no more than they could have asked for."""
    job = jobs.submit(user, request_for(template, request), idempotency_key)
    audit.record(user, "ran", "template", template, f"revision {template.revision}, as job {job.id}")
    return job
