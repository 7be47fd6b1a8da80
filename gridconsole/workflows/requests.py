"""What may be asked of workflows."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from gridconsole.formats.indices import MAX_INDEX
from gridconsole.formats.jobfiles.graph import MAX_STEPS
from gridconsole.jobs.models import Dependency
from gridconsole.jobs.staging_requests import MAX_DEPENDENCIES, Notice
from gridconsole.ui.inputs import Line, Request

StepName = Annotated[Line, Field(min_length=1)]
WorkflowAction = Literal["cancel", "hold", "release", "rerun"]


class AfterStep(Request):
    step: StepName
    when: Dependency.Condition = Dependency.Condition.SUCCEEDED
    by_task: StrictBool = Field(False, description="Each task waits only for the one with its own index.")
    task: Annotated[StrictInt, Field(ge=0, le=MAX_INDEX)] | None = Field(None, description="Wait for this task alone.")


class StepRequest(Request):
    name: StepName
    job: dict[str, Any] = Field(description="The body of `POST /jobs`. Its `name` is by default the step's.")
    after: list[Annotated[AfterStep, BeforeValidator(lambda it: {"step": it} if isinstance(it, str) else it)]] = Field(
        [], max_length=MAX_DEPENDENCIES, fail_fast=True, description="A bare name waits for that step to succeed."
    )
    part_of: Line = Field("", description="A step whose id this one's `%{job}` gives.")


class WorkflowRequest(Request):
    name: Line = ""
    steps: list[StepRequest] = Field(min_length=1, max_length=MAX_STEPS, fail_fast=True, description="In any order.")
    notify: Annotated[list[Notice], Field(max_length=3)] | None = Field(
        None, description="The ends of the whole that are worth a mail. By default, as its steps or you have set."
    )


class WorkflowFilter(Request):
    mine: bool = False
    unfinished: bool = False
    q: Line = Field("", description="An id, or part of a name or an owner.")
