"""`grid cancel`, `hold`, `release` and `retry`."""

from collections.abc import Callable

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json, show_outcome
from gridconsole.client.commands.options import Function, together
from gridconsole.client.errors import GridError
from gridconsole.client.records import Job, JobAction
from gridconsole.formats.text import counted


def _action(action: JobAction, doing: str, description: str, *options: Callable[[Function], Function]) -> click.Command:
    @click.command(action, help=description)
    @click.argument("job_ids", type=int, nargs=-1)
    @click.option("--mine", is_flag=True, help="All your jobs that it applies to.")
    @together(*options)
    @as_json_option
    def command(job_ids: tuple[int, ...], mine: bool, as_json: bool, indices: str | None = None) -> None:
        if indices is not None:
            if mine or len(job_ids) != 1:
                raise click.UsageError("--task goes with one job's id.")
            _cancel_tasks(job_ids[0], indices, as_json)
            return
        if bool(job_ids) == mine:
            raise click.UsageError("Give the jobs' ids, or --mine.")
        with Client() as client:
            if mine:
                count = client.act_on_many(action, mine=True)
                show_outcome({"count": count}, f"{doing} {counted(count, 'job')}.", as_json)
                return
            done, errors = _act_on_each(client, action, job_ids)
        if as_json and done:
            show_json(done[0] if len(job_ids) == 1 else done)
        for job in () if as_json else done:
            say(f"{doing} job {job.id}.")
        for error in errors[:-1]:
            say(f"Error: {error}", aside=True)
        if errors:
            raise errors[-1]

    return command


def _cancel_tasks(job_id: int, indices: str, as_json: bool) -> None:
    with Client() as client:
        job = client.cancel_tasks(job_id, indices)
    show_outcome(job, f"Cancelling task{'' if indices.isdecimal() else 's'} {indices} of job {job.id}.", as_json)


def _act_on_each(client: Client, action: JobAction, job_ids: tuple[int, ...]) -> tuple[list[Job], list[GridError]]:
    """One refusal does not stop the rest."""
    done, errors = [], []
    for job_id in job_ids:
        try:
            done.append(client.act(job_id, action))
        except GridError as error:
            errors.append(error)
    return done, errors


cancel = _action(
    "cancel",
    "Cancelling",
    "End jobs, running tasks included.",
    click.option("--task", "indices", metavar="INDICES", help="Only these tasks, such as 7 or 10-20,25."),
)
hold = _action("hold", "Holding", "Start no more of these jobs' tasks until they are released.")
release = _action("release", "Releasing", "Let held jobs go on.")
retry = _action("retry", "Retrying the failed tasks of", "Queue jobs' failed tasks again.")
