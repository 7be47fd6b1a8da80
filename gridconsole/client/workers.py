"""Calls to a job's warm workers, in any language. For Python functions, see `GridExecutor`."""

import base64
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from gridconsole.client.transport import Transport

_ANSWER_WITHIN_S = 30  # Beyond the time that the calls are given.


class CallResult(Struct):
    state: Literal["ok", "error", "lost", "unfinished", "unreadable"]
    data: str
    task: int | None


class CallResults(Struct):
    results: list[CallResult]


class Worker(Struct):
    task: int
    node: str
    gpus: int
    calls_per_s: float
    answered: int


class Workers(Struct):
    running: int
    queued: int
    most: int
    idle_s: int
    backlog: int | None
    in_progress: int | None
    calls_per_s: float | None
    answered: int | None
    history: list[int]
    workers: list[Worker]


class WorkerCalls(Transport):
    def call(
        self,
        job_id: int,
        calls: Sequence[str] | Sequence[bytes],
        *,
        shared: Sequence[str] = (),
        timeout_s: int = 60,
        reruns: int = 3,
    ) -> list[CallResult]:
        """A result for each, in order. If the calls are bytes, the workers' answers come as base64."""
        is_binary = any(isinstance(each, bytes) for each in calls)
        texts = [base64.b64encode(each).decode() if isinstance(each, bytes) else each for each in calls]
        body: dict[str, object] = {"calls": texts, "encoding": "base64" if is_binary else "text", "shared": shared}
        body |= {"timeout_s": timeout_s, "reruns": reruns}
        patience_s = timeout_s + _ANSWER_WITHIN_S
        return self._call(CallResults, "POST", f"/jobs/{job_id}/calls", body, patience_s=patience_s).results

    def share(self, job_id: int, digests: Sequence[str]) -> None:
        """Lets the job's workers fetch these uploads."""
        self._send("POST", f"/jobs/{job_id}/shared", {"shared": digests})

    def workers(self, job_id: int) -> Workers:
        return self._call(Workers, "GET", f"/jobs/{job_id}/workers")
