from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Header, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.queries import find_job
from gridconsole.jobtemplates import checking, from_job, services
from gridconsole.jobtemplates.models import Template
from gridconsole.jobtemplates.parameters import Kind
from gridconsole.jobtemplates.requests import NewTemplate, TemplateChange, TemplateRun
from gridconsole.ui.inputs import Line
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Templates"])


class TemplateParameterOut(Schema):
    name: str
    type: Kind
    default: str | None
    choices: list[str]
    help: str


class TemplateRowOut(Schema):
    name: str
    owner: str
    description: str
    project: str | None = Field(description="The one that it is shared within.")
    revision: int
    changed_at: datetime
    parameters: list[TemplateParameterOut]


class TemplateOut(TemplateRowOut):
    job: dict[str, Any]
    warnings: list[str]


class TemplateJobOut(Schema):
    id: int
    url: str
    template: str = Field(description="As `OWNER/NAME`.")
    warnings: list[str]


def _row(template: Template) -> dict[str, Any]:
    names = {"owner": template.owner.username, "project": template.project and template.project.name}
    return {name: getattr(template, name) for name in TemplateRowOut.model_fields} | names


def _whole(request: HttpRequest, template: Template, source_id: int | None = None) -> dict[str, Any]:
    warnings = checking.warnings(template.job, template.declared)
    if source_id:
        job = find_job(signed_in(request), source_id)
        variables = len(job.env.keys() - template.job.get("env", {}).keys())
        left = [f"{variables:,} of its environment variables"] * bool(variables) + from_job.left_out(job)
        warnings += [f"Left out of job {job.id}: {each}." for each in left]
    return _row(template) | {"job": template.job, "warnings": warnings}


@router.get("/templates", response=Page[TemplateRowOut])
def list_templates(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Yours, and those shared within your projects."""
    page = paging.of(services.visible(signed_in(request)).defer("job"))
    return page | {"items": [_row(each) for each in page["items"]]}


@router.post("/templates", response={201: TemplateOut})
def add_template(request: HttpRequest, body: NewTemplate) -> dict[str, Any]:
    return _whole(request, services.create(signed_in(request), body), body.from_job)


@router.get("/templates/{name}", response=TemplateOut)
def get_template(request: HttpRequest, name: str, owner: Line = "") -> dict[str, Any]:
    """Without `owner`: your own, or else the only one of that name that is shared with you."""
    return _whole(request, services.find(signed_in(request), name, owner))


@router.patch("/templates/{name}", response=TemplateOut)
def change_template(request: HttpRequest, name: str, body: TemplateChange, owner: Line = "") -> dict[str, Any]:
    """Replaces the fields that are given, each as a whole."""
    user = signed_in(request)
    return _whole(request, services.change(user, services.find(user, name, owner), body), body.from_job)


@router.delete("/templates/{name}", response={204: None})
def delete_template(request: HttpRequest, name: str, owner: Line = "") -> None:
    user = signed_in(request)
    services.delete(user, services.find(user, name, owner))


@router.post("/templates/{name}/preview", response=dict[str, Any])
def preview_template(
    request: HttpRequest, name: str, body: TemplateRun = TemplateRun(), owner: Line = ""
) -> dict[str, Any]:
    """The body for `POST /jobs` that these values give. Nothing is submitted."""
    template = services.find(signed_in(request), name, owner)
    return services.request_for(template, body).model_dump(mode="json", exclude_unset=True)


@router.post("/templates/{name}/run", response={201: TemplateJobOut})
def run_template(
    request: HttpRequest,
    name: str,
    body: TemplateRun = TemplateRun(),
    owner: Line = "",
    idempotency_key: Line = Header("", alias="Idempotency-Key"),
) -> dict[str, Any]:
    """Submits it as a job of yours."""
    user = signed_in(request)
    job = services.run(user, template := services.find(user, name, owner), body, idempotency_key)
    return {"id": job.id, "url": job.url, "template": str(template), "warnings": submission_warnings(job)}
