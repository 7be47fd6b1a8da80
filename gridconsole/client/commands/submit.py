"""`grid submit`."""

import os
import sys
import time
from collections.abc import Mapping
from itertools import islice
from typing import Any, TextIO

import click
import msgspec

from gridconsole.client.api import Client
from gridconsole.client.commands.describing import describe_request, show_reading, warn
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, tell
from gridconsole.client.commands.request_options import request_options
from gridconsole.client.commands.submit_options import array_options, overrides_from, submit_options
from gridconsole.client.commands.submit_source import job_file_named, read_command, read_file
from gridconsole.client.environment import carried
from gridconsole.client.errors import GridError
from gridconsole.client.jobfiles import send_reading
from gridconsole.client.records import NewJob
from gridconsole.client.workflows import NewWorkflow
from gridconsole.formats.jobfiles.detect import TITLES
from gridconsole.formats.jobfiles.reading import Format, JobFileError, Reading
from gridconsole.formats.jobfiles.summary import summarise
from gridconsole.formats.text import counted, inert

_AFTER_DASHES = "grid.submit.after_dashes"
_MOST_JOBS_SHOWN = 50
# A file names what its old cluster had.
_WAYS_ON = {
    "project": "To run it under no project, add --project '' before the file; or name another, or ask an admin for it.",
    "queue": "To have a queue chosen for it, add --queue '' before the file; or name another.",
    "resources": "To run it without one, add --resource NAME=0 before the file; or have it added to the pool's policy.",
}


class Submit(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Notes whether `--` was given, which click forgets, and keeps `--upload` from taking FILE as its folder."""
        values, _, _ = self.make_parser(context).parse_args(list(args))
        upload = values.get("upload")
        if isinstance(upload, str) and not os.path.isdir(upload) and "--upload" in args and "--" not in args:
            args[args.index("--upload")] = "--upload=."
        typed, rest = list(args), super().parse_args(context, args)
        before_command = typed[: len(typed) - len(context.params["command"] or ())]
        context.meta[_AFTER_DASHES] = before_command[-1:] == ["--"]
        return rest


@click.command(cls=Submit, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="FILE [ARGS]... | -- COMMAND...")
@click.option("--dry-run", is_flag=True, help="Only print how it is understood. Needs no console.")
@click.option("--format", "as_format", type=click.Choice(list(TITLES)), help="Of FILE.  [default: by its content]")
@click.option("--script", type=click.File(encoding="utf-8-sig"), help="Send this file (- for input) as a plain script.")
@array_options
@request_options
@submit_options
@click.option("--unset", multiple=True, metavar="NAME", help="Leave a variable behind. Patterns work: 'AWS_*'.")
@click.option("--no-env", is_flag=True, help="Carry no variables but those given with --env.")
@click.option("-w", "--wait", is_flag=True, help="Follow the output, and exit as the job did.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the job's id, or with --wait only its output.")
@as_json_option
def submit(
    command: tuple[str, ...],
    dry_run: bool,
    as_format: Format | None,
    script: TextIO | None,
    unset: tuple[str, ...],
    no_env: bool,
    wait: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a job file or a command on the grid, in this folder and with this environment.

    FILE (- for input) is an HTCondor submit file, a script with #SBATCH or #PBS lines or with none, a DAGMan file or a
    workflow file. Options go before it, and override it.

    \b
      grid submit --wait job.sbatch
      grid submit --dry-run sweep.sub
      grid submit --wait -- python train.py
      grid submit -n 100 -c 2 -m 4G -t 90m -- sh -c './step $GRID_TASK_INDEX'
      grid submit --upload --keep model.pt --gpus 2 --after 12 -- python train.py
    """
    if bool(command) == bool(script):
        raise click.UsageError("Give a job file, a command after --, or --script FILE.")
    env = {} if no_env else carried(os.environ, unset)
    data = _job_file(command, as_format)
    try:
        overrides = overrides_from(options)
        if data is None:
            reading = read_command(command, script, overrides, env)
        else:
            reading = read_file(data, command, overrides, env, as_format)
    except FileNotFoundError:
        raise click.ClickException("This folder no longer exists. Change folder, or use --scratch.") from None
    except JobFileError as error:
        refusal = str(error) if data is None else _in_file(error, command[0])
        if dry_run and as_json:
            show_json({"refused": refusal})
        raise click.ClickException(inert(refusal)) from None
    if dry_run or not quiet:
        warn(reading.warnings)
    if dry_run and as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(summarise(reading))))
    elif dry_run:
        show_reading(reading, "A command" if data is None else f"{_name_of(command[0])} is {TITLES[reading.format]}")
    else:
        _send(reading, overrides, wait=wait, quiet=quiet, as_json=as_json)


def _job_file(command: tuple[str, ...], as_format: Format | None) -> bytes | None:
    if not command or (click.get_current_context().meta[_AFTER_DASHES] and not as_format):
        return None
    return job_file_named(command[0], is_certain=bool(as_format))


def _name_of(path: str) -> str:
    return "The input" if path == "-" else path


def _in_file(error: JobFileError, path: str) -> str:
    return str(error.remark._replace(file=error.remark.file or ("" if path == "-" else path)))


def _send(reading: Reading, overrides: Mapping[str, Any], *, wait: bool, quiet: bool, as_json: bool) -> None:
    since = time.time()
    with Client() as client:
        try:
            sent = send_reading(client, reading, None if quiet or as_json else tell)
        except GridError as error:
            lacking = {field.rpartition(".")[2] for field in error.fields} - overrides.keys()
            ways = [way for field, way in _WAYS_ON.items() if field in lacking and _asks_for(reading, field)]
            raise GridError("\n".join([str(error), *ways]), error.status, error.fields) from None
        if not (quiet or as_json):
            _announce(sent, reading, aside=wait)
        if not quiet and (wait or not as_json):  # Otherwise they are in the JSON.
            warn(sent.warnings)
        sent.warnings[:0] = map(str, reading.warnings)
        if wait:
            from gridconsole.client.commands.waiting import see_through  # Without --wait, start-up is all of the time.

            sys.exit(see_through(client, sent, reading.steps, quiet=quiet, as_json=as_json, since=since))
    if as_json:
        show_json(sent)
    elif quiet:
        click.echo("\n".join(map(str, [sent.id] if isinstance(sent, NewJob) else sent.jobs.values())))


def _asks_for(reading: Reading, field: str) -> bool:
    return any(step.job.get(field) for step in reading.steps)


def _announce(sent: NewJob | NewWorkflow, reading: Reading, *, aside: bool) -> None:
    if isinstance(sent, NewJob):
        say(f"Submitted job {sent.id}: {sent.url}", aside=aside)
        is_chosen = sent.queue and not _asks_for(reading, "queue")
        facts = describe_request(sent) | ({"Queue": f"{sent.queue}, the best that fits"} if is_chosen else {})
    else:
        say(f"Submitted workflow {sent.id}, of {counted(sent.step_count, 'job')}: {sent.url}", aside=aside)
        facts = {f"Job {job_id}": name for name, job_id in islice(sent.jobs.items(), _MOST_JOBS_SHOWN)}
    show_facts(facts, aside=aside)
