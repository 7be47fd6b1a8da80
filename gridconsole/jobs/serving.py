"""What follows from a job's tasks being warm workers, or a terminal."""

from typing import Any

from gridconsole.jobs.requests import JobRequest
from gridconsole.stream_protocol import MAX_WORKERS
from gridconsole.ui.refusals import Refusal

_FOR_NEITHER = ("indices", "groups", "checkpoint", "stdin", "stdout", "keep_stdout")
_NOT_FOR_WORKERS = (*_FOR_NEITHER, "terminal", "after", "start_after")
_NOT_FOR_A_TERMINAL = (*_FOR_NEITHER, "stderr", "retries")


def columns(request: JobRequest) -> dict[str, Any]:
    if request.workers:
        _refuse_any(request, _NOT_FOR_WORKERS, "is not for a job of workers")
        most = request.max_running or request.task_count
        if most > MAX_WORKERS:
            raise Refusal({"max_running": f"a job may have at most {MAX_WORKERS:,} workers"})
        if request.task_count > most:
            raise Refusal({"task_count": f"is more workers than max_running, {most:,}"})
        # It finishes whenever its last worker leaves, which is no news.
        return {"max_running": most, "notify": request.notify or []}
    if request.terminal:
        _refuse_any(request, _NOT_FOR_A_TERMINAL, "is not for a job with a terminal")
        if request.task_count > 1:
            raise Refusal({"task_count": "must be 1 for a job with a terminal"})
        return {"rerunnable": False, "notify": request.notify or []}
    return {}


def _refuse_any(request: JobRequest, fields: tuple[str, ...], why: str) -> None:
    if given := [name for name in fields if getattr(request, name)]:
        raise Refusal(dict.fromkeys(given, why))
