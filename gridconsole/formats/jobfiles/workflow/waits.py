"""A step's `after`: `align`, `align:failed`, `align.3` for one task, `align.each` for task by task, or a job's id."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from gridconsole.formats.indices import first_missing
from gridconsole.formats.jobfiles.graph import RunBudget, check_size
from gridconsole.formats.jobfiles.reading import Step
from gridconsole.formats.jobfiles.workflow.document import Mistake
from gridconsole.formats.request_words import runs_of

Wait = dict[str, Any]
_WHICH_TASK = re.compile(r"(.+)\.(each|[0-9]{1,10})", re.DOTALL)
_CONDITIONS = ("succeeded", "failed", "ended", "started")
_MAX_JOB_ID = 2**62


class Linker:
    """Gives steps their waits. `parts` has the jobs that each step became."""

    def __init__(self, parts: Mapping[str, list[Step]]) -> None:
        self._parts = parts
        self._runs = {part.name: runs_of(part.job) for each in parts.values() for part in each}
        self._edges, self._budget = 0, RunBudget()

    def link(self, name: str, after: object) -> None:
        waits = _waits_in(after, self._parts)
        for part in self._parts[name]:
            if outside := [wait for wait in waits if "job" in wait]:
                part.job["after"] = [*part.job.get("after", ()), *outside]
            for wait in (each for each in waits if "step" in each):
                self._check(part, wait)
                part.after += [wait | {"step": each.name} for each in self._parts[wait["step"]]]
                self._edges += len(self._parts[wait["step"]])
                check_size(0, self._edges)

    def _check(self, step: Step, wait: Wait) -> None:
        upstream, needed = wait["step"], []
        if "by_task" in wait:
            self._budget.spend(needed := self._runs[step.name])
        elif "task" in wait:
            needed = [range(wait["task"], wait["task"] + 1)]
        if (count := len(self._parts[upstream])) > 1 and (
            needed or wait["when"] == "failed" or step.job.get("after_any")
        ):
            raise Mistake(
                f"after: {upstream} becomes {count} jobs, since its tasks ask for different resources, "
                "so a step can only wait for all of it to succeed, end or start",
                "after",
            )
        if (missing := first_missing(needed, self._runs[upstream])) is not None:
            raise Mistake(f"after: step {upstream} has no task {missing} to wait for", "after")


def _waits_in(after: object, names: Collection[str]) -> list[Wait]:
    """Each has a `step`, or else a `job`."""
    items: list[Any] = after if isinstance(after, list) else [after]
    if not all(isinstance(each, str) or (type(each) is int and 0 < each < _MAX_JOB_ID) for each in items):
        raise Mistake('after must be a list of steps, such as ["fetch", "align.each", "check:failed"]', "after")
    return [_wait(each, names) for each in dict.fromkeys(items)]


def _wait(written: str | int, names: Collection[str]) -> Wait:
    if isinstance(written, int):
        if str(written) in names:
            raise Mistake(f'after: {written} would be a job\'s id. For the step, write "{written}"', "after")
        return {"job": written, "when": "succeeded"}
    what, _, when = written.rpartition(":") if ":" in written and written not in names else (written, "", "succeeded")
    if when not in _CONDITIONS:
        raise Mistake(f"after: {when[:40]!r} is not one of {', '.join(_CONDITIONS)}", "after")
    found = None if what in names else _WHICH_TASK.fullmatch(what)
    name, task = found.groups() if found else (what, None)
    if name not in names:
        hint = "".join(f". Did you mean {close}?" for close in get_close_matches(name[:200], names, n=1))
        raise Mistake(f"after: no step is named {name[:200]!r}{hint}", "after")
    which = {"by_task": True} if task == "each" else {"task": int(task)} if task else {}
    return {"step": name, "when": when, **which}
