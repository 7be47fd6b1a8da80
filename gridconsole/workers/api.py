import base64
import binascii
from typing import Annotated, Literal

from asgiref.sync import async_to_sync
from django.db import connection
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from pydantic import StrictInt, StrictStr

from gridconsole.accounts.permissions import Action, signed_in
from gridconsole.control.rest_calls import Outcome, State, make_calls
from gridconsole.storage.requests import Digest
from gridconsole.ui.inputs import DurationS, Request
from gridconsole.ui.refusals import Refusal
from gridconsole.workers import services
from gridconsole.workers.activity import MOST_LISTED, Activity, activity_of

router = Router(tags=["Workers"])
MAX_CALLS = 10_000
MAX_WAIT_S = 600
MAX_SHARED_PER_CALL = 100
Encoding = Literal["text", "base64"]
Digests = Annotated[list[Digest], Field(max_length=MAX_SHARED_PER_CALL)]


class CallsRequest(Request):
    calls: Annotated[list[StrictStr], Field(min_length=1, max_length=MAX_CALLS, fail_fast=True)] = Field(
        description="What each gives to a worker."
    )
    encoding: Encoding = Field("text", description="Of the calls and of their answers. Text is UTF-8.")
    shared: Digests = Field([], description="Your uploads, which the workers find at `$GRID_SHARED/DIGEST`.")
    timeout_s: Annotated[DurationS, Field(le=MAX_WAIT_S)] = Field(60, description="For all of them together.")
    reruns: Annotated[StrictInt, Field(ge=0, le=100)] = Field(3, description="Of a call whose worker is lost.")


class SharedRequest(Request):
    shared: Digests


class CallResultOut(Schema):
    state: State = Field(description="`error` is the worker's own answer. From `lost` on, `data` says what happened.")
    data: str
    task: int | None = Field(description="The worker's.")


class CallResultsOut(Schema):
    results: list[CallResultOut] = Field(description="In the order of the calls.")


class WorkerOut(Schema):
    task: int
    node: str
    gpus: int
    calls_per_s: float
    answered: int


class WorkersOut(Schema):
    """The figures of calls are as callers last reported them, and are null while Redis is away."""

    running: int
    queued: int
    most: int
    idle_s: int
    backlog: int | None = Field(description="Calls that wait for a worker.")
    in_progress: int | None
    calls_per_s: float | None = Field(description="Over the last three seconds.")
    answered: int | None
    history: list[int] = Field(description="Answers in each second of the last minute, oldest first.")
    workers: list[WorkerOut] = Field(description=f"The first {MOST_LISTED} that are running.")


def _as_bytes(position: int, call: str, encoding: Encoding) -> bytes:
    try:
        return base64.b64decode(call, validate=True) if encoding == "base64" else call.encode()
    except (binascii.Error, ValueError):
        kind = "base64" if encoding == "base64" else "Unicode"
        raise Refusal({"calls": f"item {position} is not valid {kind}"}) from None


def _shown(outcome: Outcome, encoding: Encoding) -> dict[str, object]:
    state, data = outcome.state, outcome.data
    try:
        text = (base64.b64encode(data) if encoding == "base64" and state in ("ok", "error") else data).decode()
    except UnicodeDecodeError:
        state, text = "unreadable", 'Its answer is not UTF-8 text. Ask for "encoding": "base64".'
    return {"state": state, "data": text, "task": outcome.task}


@router.post("/jobs/{int:job_id}/calls", response=CallResultsOut)
def call_workers(request: HttpRequest, job_id: int, body: CallsRequest) -> dict[str, object]:
    """Only for the job's owner. It starts workers as they are needed, and answers once every call has an outcome."""
    user = signed_in(request)
    job = services.find_workers(user, job_id)
    calls = [_as_bytes(position, each, body.encoding) for position, each in enumerate(body.calls)]
    services.share(user, job, body.shared)
    connection.close()  # It would be held for as long as the calls take.
    outcomes = async_to_sync(make_calls)(user, job.id, calls, body.shared, body.timeout_s, body.reruns)
    return {"results": [_shown(each, body.encoding) for each in outcomes]}


@router.post("/jobs/{int:job_id}/shared", response={204: None})
def share_with_workers(request: HttpRequest, job_id: int, body: SharedRequest) -> Status[None]:
    """Lets the job's workers fetch these uploads. `/calls` does so by itself."""
    user = signed_in(request)
    services.share(user, services.find_workers(user, job_id), body.shared)
    return Status(204, None)


@router.get("/jobs/{int:job_id}/workers", response=WorkersOut)
def get_workers(request: HttpRequest, job_id: int) -> Activity:
    return activity_of(services.find_workers(signed_in(request), job_id, Action.INSPECT_JOB))
