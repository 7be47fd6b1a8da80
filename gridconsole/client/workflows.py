"""Workflows: their records, and a method for each of their routes."""

import gzip
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport
from gridconsole.formats.jobfiles import reading

WorkflowAction = Literal["cancel", "hold", "release", "rerun"]
_WORTH_COMPRESSING_BYTES = 256 * 1024
_SUBMIT_TIMEOUT_S = 900  # The largest takes minutes on a busy console.
_POLL_S = 0.05, 2.0


class Workflow(Struct):
    id: int
    url: str
    name: str
    owner: str
    state: str
    step_count: int
    counts: dict[str, int]
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_at_rest(self) -> bool:
        """It has finished, or can go no further without a rerun."""
        return self.state in ("completed", "failed", "cancelled", "stalled")


class NewWorkflow(Workflow):
    jobs: dict[str, int]
    warnings: list[str]


class StepWait(Struct):
    step: str | None
    job: int
    when: str
    by_task: bool
    task: int | None


class WorkflowStep(Struct):
    name: str
    job: int
    state: str
    counts: dict[str, int]
    after: list[StepWait]
    why: str | None


class WorkflowEffect(Struct):
    steps: int
    tasks: int
    summary: str


class WorkflowCalls(Transport):
    def submit_workflow(
        self,
        name: str,
        steps: Iterable[Mapping[str, Any] | reading.Step],
        *,
        notify: Sequence[str] | None = None,
        idempotency_key: str | None = None,
    ) -> NewWorkflow:
        """Each step has a `name`, a `job` with the fields of `submit`, and maybe `after` and `part_of`."""
        body: object = {"name": name, "steps": list(steps), "notify": notify}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        if len(plain := _encoded(body)) > _WORTH_COMPRESSING_BYTES:
            body, headers["Content-Encoding"] = msgspec.Raw(gzip.compress(plain, compresslevel=6)), "gzip"
        return self._call(NewWorkflow, "POST", "/workflows", body, headers, patience_s=_SUBMIT_TIMEOUT_S)

    def workflows(
        self, *, mine: bool = False, unfinished: bool = False, q: str = "", limit: int = 100, offset: int = 0
    ) -> Page[Workflow]:
        wanted = {"mine": mine, "unfinished": unfinished, "q": q}
        return self._call(Page[Workflow], "GET", "/workflows", None, None, limit=limit, offset=offset, **wanted)

    def workflow(self, workflow_id: int) -> Workflow:
        return self._call(Workflow, "GET", f"/workflows/{workflow_id}")

    def workflow_steps(
        self, workflow_id: int, *, state: str | None = None, limit: int = 100, offset: int = 0
    ) -> Page[WorkflowStep]:
        wanted = {"state": state, "limit": limit, "offset": offset}
        return self._call(Page[WorkflowStep], "GET", f"/workflows/{workflow_id}/steps", None, None, **wanted)

    def wait_for_workflow(self, workflow_id: int, timeout_s: float | None = None) -> Workflow:
        """Until it is at rest, however it went. Raises `TimeoutError`."""
        began = time.monotonic()
        while not (workflow := self.workflow(workflow_id)).is_at_rest:
            waited_s = time.monotonic() - began
            if timeout_s is not None and waited_s > timeout_s:
                raise TimeoutError(f"Workflow {workflow_id} is still {workflow.state}.")
            time.sleep(min(max(_POLL_S[0], waited_s / 10), _POLL_S[1]))
        return workflow

    def act_on_workflow(self, workflow_id: int, action: WorkflowAction, *, dry_run: bool = False) -> WorkflowEffect:
        """Says how much it touched, or would."""
        return self._call(WorkflowEffect, "POST", f"/workflows/{workflow_id}/{action}", dry_run=dry_run)


def _encoded(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        return b""  # Sending it says what is wrong.
