"""How a job file was understood: for programs, and for people."""

import heapq
import itertools
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gridconsole.formats import request_words as words
from gridconsole.formats.indices import count_of
from gridconsole.formats.jobfiles.reading import Reading, Step
from gridconsole.formats.placeholders import fill
from gridconsole.formats.text import counted
from gridconsole.formats.waits import wait_in_words

Fields = Mapping[str, Any]
_TASKS_SHOWN = 5


def tasks_of(job: Fields) -> Iterator[tuple[int, Fields]]:
    """Each task's index, and how it differs from its job."""
    groups = job.get("groups") or [{"count": count_of(words.runs_of(job))}]
    variants = itertools.chain.from_iterable(itertools.repeat(each, each.get("count", 1)) for each in groups)
    return zip(itertools.chain.from_iterable(words.runs_of(job)), variants, strict=False)


def _as_it_runs(job: Fields, variant: Fields) -> Fields:
    added = {name: [*(job.get(name) or ()), *(variant.get(name) or ())] for name in ("inputs", "takes")}
    return {**job, **{name: value for name, value in variant.items() if value is not None}, **added}


def _known(job: Fields, index: int) -> dict[str, object]:
    return {"task": index} | ({"name": job["name"]} if job.get("name") else {})


def _argv(job: Fields, index: int, variant: Fields) -> list[str]:
    command, known = variant.get("command") or job.get("command") or [], _known(job, index)
    return [fill(word, known) for word in command] if job.get("placeholders") else list(command)


def _commands(job: Fields) -> Iterator[tuple[int, list[str]]]:
    return ((index, _argv(job, index, variant)) for index, variant in tasks_of(job))


def task_count(reading: Reading) -> int:
    return sum(count_of(words.runs_of(step.job)) for step in reading.steps)


def summarise(reading: Reading, most_tasks: int | None = None) -> dict[str, Any]:
    """The amounts are the first step's. `indices` and `argv` span the steps that are parts of one job."""
    first = reading.steps[0]
    job, parts = first.job, [step.job for step in reading.steps if step is first or step.part_of == first.name]
    indices = heapq.merge(*(itertools.chain.from_iterable(words.runs_of(part)) for part in parts))
    commands = (argv for _, argv in heapq.merge(*map(_commands, parts)))
    return {
        "format": reading.format,
        "name": (reading.name if reading.format in ("dagman", "workflow") else job.get("name")) or None,
        **{name: job.get(name) or None for name in ("queue", "project")},
        "task_count": task_count(reading),
        "indices": list(itertools.islice(indices, most_tasks)),
        "max_running": job.get("max_running"),
        **{name: job.get(name) or 1 for name in ("nodes", "cpus")},
        "gpus": words.gpu_count(job),
        **{name: job.get(name) or None for name in ("gpu_model", "memory_mb", "time_limit_s")},
        "attributes": job.get("attributes") or {},
        "argv": None if job.get("script") else list(itertools.islice(commands, most_tasks)),
        "warnings": list(map(str, reading.warnings)),
        "steps": [vars(step) for step in reading.steps],
    }


class TaskInWords(NamedTuple):
    number: int
    command: str
    output: str


class StepInWords(NamedTuple):
    name: str
    task_count: int
    share: str
    waits_for: str
    request: words.Facts
    files: words.Facts
    first_tasks: list[TaskInWords]


def in_words(step: Step) -> StepInWords:
    job, first = step.job, list(itertools.islice(tasks_of(step.job), _TASKS_SHOWN))
    count, typical = count_of(words.runs_of(job)), _as_it_runs(job, first[0][1])
    request = words.describe_request(job)
    request.pop("Command", None)
    files = {"Folder": words.describe_folder(typical), **words.describe_files(typical)}
    files.setdefault("Output to", "the console")
    files["Environment"] = counted(len(job.get("env") or ()), "variable")
    if count > 1 and any(first[0][1].get(name) for name in ("cwd", "stdin", "stdout", "stderr", "inputs", "outputs")):
        files["Other tasks"] = f"have their own; these are task {first[0][0]}'s"
    waits = words.listed(list(map(wait_in_words, step.after)), ", or " if job.get("after_any") else ", ")
    tasks = [_task_in_words(job, *each) for each in first]
    return StepInWords(step.name, count, words.describe_share(job), waits, request, files, tasks)


def _task_in_words(job: Fields, index: int, variant: Fields) -> TaskInWords:
    argv = _argv(job, index, variant)
    command = shlex.join(argv) or f"the script {shlex.join(job.get('arguments') or ())}".strip()
    output = fill(words.stream_path(_as_it_runs(job, variant), "stdout"), _known(job, index))
    return TaskInWords(index, words.shortened(command, 500), words.shortened(output, 500))
