"""Turning what a job has stored back into a request, so that running it again loses nothing."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from gridconsole.formats.text import counted
from gridconsole.jobs.models import Job

Fields = dict[str, Any]
_DIALECTS = {"htcondor": "HTCondor", "slurm": "Slurm", "pbs": "PBS"}
_UNSHOWN = {
    "arguments": "its script's arguments",
    "placeholders": "the filling in of %{task} and the like",
    "append": "adding to its output files",
    "keep_changed": "keeping the files that it makes",
    "keep_stdout": "keeping its output file for later steps",
    "takes": "the files that it takes from earlier steps",
    "results_to": "the folder for its results",
    "time_warning": "its signal before the time limit",
    "workers": "its tasks being warm workers",
    "cancel_if_stranded": "being cancelled if its wait can never end",
}


def _without_sizes(holder: Mapping[str, Any]) -> Fields:
    inputs = [{name: value for name, value in each.items() if name != "size"} for each in holder.get("inputs") or ()]
    return {**holder, "inputs": inputs} if inputs else dict(holder)


def staged_request(job: Job) -> Fields:
    """Without its groups. Its packages stay at the versions that it had."""
    waits = job.dependencies.order_by("id").values_list("upstream_id", "when", "by_task", "task")
    return _without_sizes(job.staging) | {
        "packages": [f"{each.name}@{each.version}" for each in job.staged.packages],
        "after": [dict(zip(("job", "when", "by_task", "task"), each, strict=True)) for each in waits],
        "cancel_if_stranded": job.cancel_if_stranded,
    }


def unshown_fields(job: Job) -> Fields:
    """What the Submit form has no field for."""
    asked = staged_request(job)
    fields = {name: asked[name] for name in (*_UNSHOWN, "dialect", "inputs") if asked.get(name)}
    return fields | {"groups": _groups(job)} if job.staged.has_groups else fields


def unshown_in_words(job: Job) -> list[str]:
    staged, asked = job.staged, {**job.staging, "cancel_if_stranded": job.cancel_if_stranded}
    parts = [
        "each task's own command, variables or files" if staged.has_groups else "",
        counted(len(staged.inputs), "input file") if staged.inputs else "",
        f"{_DIALECTS[staged.dialect]}'s variables and tools" if staged.dialect else "",
    ]
    return [*filter(None, parts), *(words for name, words in _UNSHOWN.items() if asked.get(name))]


def has_own_commands(job: Job) -> bool:
    return job.staged.has_groups and job.groups.filter(variant__has_key="command").exists()


def _groups(job: Job) -> list[Fields]:
    rows = list(job.groups.order_by("first").values_list("first", "variant"))
    starts, tasks_before = [run.start for run in job.runs], [0, *accumulate(map(len, job.runs))]

    def position(index: int) -> int:
        run = bisect_right(starts, index) - 1
        return tasks_before[run] + index - starts[run]

    spans = pairwise([*(position(first) for first, _ in rows), job.task_count])
    return [
        _without_sizes(variant) | {"count": stop - at} for (_, variant), (at, stop) in zip(rows, spans, strict=True)
    ]
