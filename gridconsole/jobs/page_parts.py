"""What a job's page shows of its files, and of the jobs before and after it."""

import shlex
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from gridconsole.accounts.models import User
from gridconsole.formats import request_words as words
from gridconsole.formats.placeholders import fill
from gridconsole.formats.waits import condition_in_words
from gridconsole.jobs.models import Dependency, Job
from gridconsole.pools.visibility import hidden_from

_MOST_LINKED = 25


class Link(NamedTuple):
    id: int
    name: str
    state: str
    condition: str


class Links(NamedTuple):
    shown: list[Link]
    more: int


def _links(rows: QuerySet[Dependency], end: str, viewer: User | None, hidden: frozenset[int]) -> Links:
    if hidden:
        rows = rows.filter(~Q(**{f"{end}__pool__in": hidden}) | Q(**{f"{end}__owner": viewer}))
    columns = f"{end}_id", f"{end}__name", f"{end}__state", "when", "by_task", "task"
    shown = [
        Link(job_id, name, state, condition_in_words({"when": when, "by_task": by_task, "task": task}))
        for job_id, name, state, when, by_task, task in rows.order_by("id").values_list(*columns)[:_MOST_LINKED]
    ]
    return Links(shown, rows.count() - len(shown) if len(shown) == _MOST_LINKED else 0)


def neighbours(job: Job, viewer: User | None = None) -> dict[str, Links]:
    hidden = hidden_from(viewer)
    return {
        "awaited": _links(job.dependencies.all(), "upstream", viewer, hidden),
        "waiters": _links(job.dependents.all(), "job", viewer, hidden),
    }


def staging_of(job: Job, index: int) -> dict[str, Any]:
    """As they are for the task that is being shown."""
    variant = job.variant_of(index)
    fields = {"cwd": job.cwd, **job.staging, **variant}
    fields |= {name: [*job.staging.get(name, ()), *variant.get(name, ())] for name in ("inputs", "takes")}
    fields |= {"workers": None, "terminal": None}  # The page has other places for these.
    known = {"job": job.part_of_id or job.id, "task": index, "name": job.name}
    command = [fill(word, known) if job.staged.placeholders else word for word in variant.get("command", ())]
    return {
        "files": {name: fill(text, known) for name, text in words.describe_files(fields).items()},
        "own_command": shlex.join(command),
        "own_folder": fill(variant.get("cwd", ""), known),
        "arguments": shlex.join(job.staged.arguments),
        "notices": words.describe_notices(job.notify),
    }
