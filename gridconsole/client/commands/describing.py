"""What `grid` prints of a job's request, and of how it understood a job file."""

from collections.abc import Sequence

import msgspec

from gridconsole.client.commands.display import local_time, say, show_facts, show_table
from gridconsole.client.records import Job
from gridconsole.formats import request_words as words
from gridconsole.formats.jobfiles.reading import Reading
from gridconsole.formats.jobfiles.summary import StepInWords, in_words, task_count
from gridconsole.formats.text import counted

_MOST_WARNINGS = 100
_MOST_STEPS = 50


def describe_request(job: Job) -> words.Facts:
    fields = msgspec.structs.asdict(job) | (job.staging or {})
    facts = words.describe_request(fields | {"after": msgspec.to_builtins(job.after)}, local_time)
    if job.env is not None:
        facts["Folder"] = words.describe_folder(fields)
        facts |= words.describe_files(fields) | {"Environment": counted(len(job.env), "variable")}
    return facts


def warn(warnings: Sequence[object]) -> None:
    for warning in warnings[:_MOST_WARNINGS]:
        say(f"Warning: {words.shortened(str(warning))}", aside=True)
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        say(f"And {counted(more, 'more warning')}, which --dry-run --json lists.", aside=True)


def show_reading(reading: Reading, heading: str) -> None:
    steps = list(map(in_words, reading.steps[:_MOST_STEPS]))
    size = f"{counted(len(reading.steps), 'job')}, with {counted(task_count(reading), 'task')}"
    say(f"{heading}: {size}. Nothing was submitted.")
    for step in steps:
        if len(steps) > 1:
            say(f"\nStep {step.name}" + (f", which waits for {step.waits_for}" if step.waits_for else ""))
        _show_step(step)
    if more := len(reading.steps) - len(steps):
        say(f"\nAnd {counted(more, 'more step')}, which --json lists.")


def _show_step(step: StepInWords) -> None:
    if step.task_count == 1:
        show_facts({"Command": step.first_tasks[0].command, **step.request, **step.files})
        return
    show_facts(step.request | step.files)
    columns = 3 if any(task.output for task in step.first_tasks) else 2
    say("")
    show_table(("TASK", "RUNS", "OUTPUT")[:columns], [task[:columns] for task in step.first_tasks], cut=False)
    if more := step.task_count - len(step.first_tasks):
        say(f"And {more:,} more.")
