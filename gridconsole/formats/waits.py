"""What a job waits for, typed as `12`, `12:failed`, `12.3` for one task, or `12.each` for task by task."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_VERBS = {"succeeded": "succeed", "failed": "fail", "ended": "end", "started": "start"}
_WAIT = re.compile(rf"([0-9]{{1,18}})(?:\.([0-9]{{1,10}}|each))?(?::({'|'.join(_VERBS)}))?")


def parse_waits(text: str) -> list[dict[str, Any]]:
    """Items of a request's `after`. Raises `ValueError`."""
    waits = []
    for word in text.lower().replace(",", " ").split():
        if not (found := _WAIT.fullmatch(word)):
            raise ValueError(
                f"{word[:40]!r} is not like 12, 12.3 (one task) or 12.each (task by task), "
                "with :succeeded, :failed, :ended or :started after it if need be"
            )
        job, task, when = found.groups()
        which = {"by_task": True} if task == "each" else {"task": int(task)} if task else {}
        waits.append({"job": int(job), "when": when or "succeeded", **which})
    return waits


def format_waits(waits: Iterable[Mapping[str, Any]]) -> str:
    def typed(wait: Mapping[str, Any]) -> str:
        task = ".each" if wait.get("by_task") else "" if wait.get("task") is None else f".{wait['task']}"
        return f"{wait['job']}{task}" + ("" if wait["when"] == "succeeded" else f":{wait['when']}")

    return ", ".join(map(typed, waits))


def condition_in_words(wait: Mapping[str, Any]) -> str:
    """To follow what is waited for: `to succeed, task by task`."""
    verb = f"to {_VERBS[wait.get('when', 'succeeded')]}"
    if wait.get("by_task"):
        return f"{verb}, task by task"
    return verb if wait.get("task") is None else f"(task {wait['task']}) {verb}"


def wait_in_words(wait: Mapping[str, Any] | int) -> str:
    if isinstance(wait, int):
        wait = {"job": wait}
    return f"{wait['step'] if 'step' in wait else 'job ' + str(wait['job'])} {condition_in_words(wait)}"


def waits_in_brief(waits: Sequence[Mapping[str, Any]], most: int = 4) -> str:
    """A step's waits, as a workflow file writes them: `fetch, align.each, check:failed`."""
    named = format_waits({**wait, "job": wait["step"] or f"job {wait['job']}"} for wait in waits[:most])
    return named + (f" and {len(waits) - most:,} more" if len(waits) > most else "")
