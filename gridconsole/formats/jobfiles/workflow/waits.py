"""A step's `after`: `align`, `align:failed`, `align.3` for one task, `align.each` for task by task, or a job's id."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from gridconsole.formats.jobfiles.workflow.document import Mistake

Wait = dict[str, Any]
_WHICH_TASK = re.compile(r"(.+)\.(each|[0-9]{1,10})", re.DOTALL)
_CONDITIONS = ("succeeded", "failed", "ended", "started")
_MAX_JOB_ID = 2**62


def waits_in(after: object, names: Collection[str]) -> list[Wait]:
    """Each has a `step`, or else a `job`."""
    items = after if isinstance(after, list) else [after]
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
