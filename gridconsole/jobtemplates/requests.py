"""What may be asked of templates."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool, StrictInt

from gridconsole.formats.quantities import format_bytes
from gridconsole.jobs.staging_requests import JobId
from gridconsole.jobtemplates.parameters import Parameter, Value
from gridconsole.ui.inputs import Line, Name, Request, Text

MAX_PARAMETERS = 100
MAX_JOB_BYTES = 1024**2
_MAX_DEPTH = 6


def _is_too_deep(value: object, depth: int = 0) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > _MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in items)


def _storable_job(job: dict[str, Any]) -> dict[str, Any]:
    if _is_too_deep(job):
        raise ValueError("is nested more deeply than any job")
    text = json.dumps(job, allow_nan=False, ensure_ascii=False)
    if "\\u0000" in text.replace("\\\\", ""):
        raise ValueError("must not contain a NUL byte")
    if len(text.encode()) > MAX_JOB_BYTES:
        raise ValueError(f"must be at most {format_bytes(MAX_JOB_BYTES)}")
    return {field: value for field, value in job.items() if value is not None}


class TemplateChange(Request):
    description: Line = ""
    project: Line | None = Field(None, description="One of yours, whose members may then read and run it.")
    parameters: list[Parameter] = Field([], max_length=MAX_PARAMETERS)
    job: Annotated[dict[str, Any], AfterValidator(_storable_job)] | None = Field(
        None, description="As for `POST /jobs`, with `{{name}}` where a parameter's value goes."
    )
    from_job: JobId | None = Field(None, description="Start from this job. Fields in `job` replace its own.")
    keep_env: list[Text] = Field([], max_length=5000, description="The variables to take from it. By default, none.")
    share_env: StrictBool = Field(False, description="Needed to show the job's `env` to a project.")


class NewTemplate(TemplateChange):
    name: Name


class TemplateRun(Request):
    values: Annotated[dict[Text, Value], Field(max_length=MAX_PARAMETERS)] = {}
    revision: StrictInt | None = Field(None, description="Refuse, with a 409, if the template is no longer this one.")
