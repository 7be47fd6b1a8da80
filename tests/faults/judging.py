"""The promises, judged from what the tasks wrote, beside what the console says of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import psutil

from gridconsole.client import Client, GridError
from gridconsole.client.records import Task
from tests.faults.injecting import Harm
from tests.faults.load import Acknowledged, Note, exit_code_of
from tests.rig import is_alive

_IN_A_NODES_HANDS_S = 15  # The longest task, and the time to report it.


def broken_promises(
    admin: Client, acknowledged: list[Acknowledged], notes: list[Note], harms: list[Harm]
) -> Iterator[str]:
    by_task = defaultdict(list)
    for note in notes:
        by_task[note.key, note.task].append(note)
    yield from (f"A core or GPU was overbooked: {each}" for each in notes if each.event == "overbooked")
    jobs_by_key = Counter(key for key, _ in {(each.key, each.job) for each in notes})
    yield from (f"One submission made two jobs: {key}" for key, count in jobs_by_key.items() if count > 1)
    ended = {(each.key, each.pid) for each in notes if each.event == "end"}
    unended = [each for each in notes if (each.key, each.pid) not in ended]
    yield from (f"An orphan was left: {each}" for each in unended if _still_runs(each))
    for job in acknowledged:
        try:
            tasks = admin.tasks(job.job).items if admin.job(job.job).name == job.key else []
        except GridError:
            tasks = []
        if len(tasks) != job.task_count:
            yield f"An acknowledged job was lost: {job}"
        for task in tasks:
            for promise in _of_a_task(admin, job, task, by_task[job.key, task.index], harms):
                told = [(each.number, each.state, each.node, each.reason) for each in task.attempts]
                yield f"{promise}: task {task.index} of {job}. It wrote {by_task[job.key, task.index]}. Told: {told}"


def _still_runs(note: Note) -> bool:
    """A long run uses every pid many times, so the process must be as old as the note."""
    try:
        process = psutil.Process(note.pid)
        return is_alive(process) and process.create_time() - psutil.boot_time() <= note.at + 1
    except psutil.NoSuchProcess:
        return False


def _of_a_task(admin: Client, job: Acknowledged, task: Task, notes: list[Note], harms: list[Harm]) -> Iterator[str]:
    starts = [each for each in notes if each.event == "start"]
    if len(starts) > 1 and not job.rerunnable:
        yield "A task that is not rerunnable started twice"
    results = [each for each in task.attempts if each.exit_code == exit_code_of(task.index)]
    harmed = {each.node for each in harms}
    if results == task.attempts[-1:] and results:
        ends = [each for each in notes if each.event == "end" and each.attempt == results[0].number]
        said = {f"{job.key} {task.index} {each.attempt} {each.pid}" for each in ends}
        output = admin.output(job.job, task.index).decode().strip()
        if not ends or not (output in said or any(_was_harmed(each, harms) for each in ends)):
            yield "The result on record is not one that the task produced"
    elif len(results) > 1 or task.state != "failed" or (job.rerunnable and task.attempts[-1].node not in harmed):
        yield "A task has not exactly one result"
    recorded = {(each.number, each.node) for each in results}
    survivors = [each for each in starts if (each.attempt, each.node) in recorded][-1:]
    if any(each not in survivors and not _was_harmed(each, harms) for each in starts):
        yield "Running work was lost, though its node was sound"


def _was_harmed(note: Note, harms: list[Harm]) -> bool:
    return any(
        each.node == note.node and each.since - _IN_A_NODES_HANDS_S <= note.at <= each.until + 1 for each in harms
    )
