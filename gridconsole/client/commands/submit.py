"""`grid submit` and `grid edit`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TextIO

import click

from gridconsole.client.api import Client
from gridconsole.client.commands import following
from gridconsole.client.commands.bookings import typed_moment
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json
from gridconsole.client.commands.environment import carried
from gridconsole.client.records import Job, NewJob
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.resources import format_resources, parse_resources
from gridconsole.formats.text import counted

_INTERRUPTED = 130
Attributes = tuple[tuple[str, str], ...]
Resources = tuple[dict[str, int], ...]
_MAY_BE_NONE = ("memory_mb", "gpu_memory_mb", "time_limit_s", "deadline")


def _attribute(text: str) -> tuple[str, str]:
    name, has_value, expression = text.partition("=")
    if not has_value:
        raise ValueError("write it as NAME=EXPRESSION, such as +GPGPU=True")
    return re.sub(r"(?i)\A(\+|MY\.)", "", name.strip()), expression.strip()


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _deadline(text: str) -> datetime | str:
    return text if text == "none" else typed_moment(text)


def _merged(*resources: Mapping[str, int]) -> dict[str, int]:
    return {name: count for each in resources for name, count in each.items()}


def _request_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--name", help="What to call the job."),
        click.option("-Q", "--queue", help="[default: the best that fits, if the pool has queues]"),
        click.option("-N", "--nodes", type=int, help="Nodes for each task. -c, -m and -g are for each.  [default: 1]"),
        click.option("--same", metavar="ATTRIBUTE", help="All of a task's nodes must agree in this: Rack."),
        click.option("-c", "--cpus", type=int, help="Cores for each task.  [default: 1]"),
        click.option(
            *("-m", "--memory", "--mem", "--memory-mb", "memory_mb"),
            metavar="SIZE",
            help="Memory for each task: 512M, 4G.  [default: the same share of the node as its cores]",
        ),
        click.option("-g", "--gpus", type=int, help="GPUs for each task.  [default: 0, or 1 with the next three]"),
        click.option("--gpu-model", metavar="TEXT", help="Any part of the model's name: a100."),
        click.option("--gpu-memory", "--gpu-memory-mb", "gpu_memory_mb", metavar="SIZE", help="The least on each GPU."),
        click.option(
            "--gpus-optional/--gpus-required", default=None, help="Take a free GPU first, and otherwise run on CPUs."
        ),
        click.option(
            *("-t", "--time", "--time-limit", "time_limit_s"),
            metavar="DURATION",
            help="The time limit of each attempt: 90m, 1-12:00:00.  [default: the queue's, or none]",
        ),
        click.option(
            "--deadline", type=_deadline, metavar="TIME", help="Warn if it may end later: '2030-01-31 14:00'."
        ),
        click.option(
            *("-L", "--resource", "resources"),
            type=parse_resources,
            multiple=True,
            metavar="NAME[=COUNT]",
            help="A counted resource for each task, such as a licence: matlab=2.",
        ),
        click.option("--max-running", type=int, help="The most tasks to run at once."),
        click.option("--retries", type=int, help="Extra attempts after a failure.  [default: 0]"),
        click.option("--priority", type=int, help="Among your own jobs; higher goes first.  [default: 0]"),
        click.option("--requirements", metavar="EXPR", help="Run only where this is true: 'OpSys == \"LINUX\"'."),
        click.option("--rank", metavar="EXPR", help="Prefer the node where this is highest: Memory."),
        click.option(
            *("--attr", "attributes"),
            type=_attribute,
            multiple=True,
            metavar="NAME=EXPR",
            help="An attribute for the pool's policy to read: +GPGPU=True.",
        ),
        click.option("--project", help="One that you are a member of."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return given | {name: None for name in _MAY_BE_NONE if given.get(name) == "none"}


def _with_attributes(before: Mapping[str, str], given: Attributes) -> dict[str, str]:
    """A later one replaces an earlier of the same name, in any letter case. An empty one only removes it."""
    latest = {name.lower(): (name, text) for name, text in (*before.items(), *given)}
    return {name: text for name, text in latest.values() if text}


def _assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value and name not in os.environ:
        raise ValueError(f"write it as NAME=VALUE; {name!r} is not set here")
    return name, value if has_value else os.environ[name]


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--script", type=click.File(encoding="utf-8-sig"), help="Send this file (- for input) as the job.")
@click.option("-n", "--tasks", "--task-count", "task_count", type=int, help="Run an array; see $GRID_TASK_INDEX.")
@_request_options
@click.option("--pool", help="[default: the oldest pool]")
@click.option("--pools", type=_names, metavar="A,B", help="Or, run in the first of these that has room.")
@click.option("--no-rerun", is_flag=True, help="Never start a task again that may already have run.")
@click.option("--chdir", metavar="FOLDER", help="Run here, or fail.  [default: this folder, or else scratch]")
@click.option("--scratch", "--no-cwd", is_flag=True, help="Run in an empty scratch folder.")
@click.option("-e", "--env", "assignments", type=_assignment, multiple=True, metavar="NAME[=VALUE]", help="Set it.")
@click.option("--unset", multiple=True, metavar="NAME", help="Leave a variable behind. Patterns work: 'AWS_*'.")
@click.option("--no-env", is_flag=True, help="Carry no variables but those given with --env.")
@click.option("-w", "--wait", is_flag=True, help="Follow the output, and exit as the job did.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the job's id, or with --wait only its output.")
@as_json_option
def submit(
    command: tuple[str, ...],
    script: TextIO | None,
    attributes: Attributes,
    resources: Resources,
    no_rerun: bool,
    chdir: str | None,
    scratch: bool,
    assignments: tuple[tuple[str, str], ...],
    unset: tuple[str, ...],
    no_env: bool,
    wait: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run COMMAND on the grid, in this folder and with this environment.

    \b
      grid submit --wait -- python train.py
      grid submit -n 100 -c 2 -m 4G -t 90m -- sh -c './step $GRID_TASK_INDEX'
      grid submit --nodes 4 -c 24 --same Rack -- mpirun ./solver
      grid submit --gpus 2 --gpu-model a100 --attr +GPGPU=True -- python train.py
    """
    if bool(command) == bool(script):
        raise click.UsageError("Give a command after --, or --script FILE.")
    if chdir and scratch:
        raise click.UsageError("Give --chdir or --scratch, not both.")
    request = _given({**options, "attributes": dict(attributes), "resources": _merged(*resources) or None})
    os.umask(umask := os.umask(0o077))  # The only way to read it.
    request["umask"] = umask & 0o077
    request["env"] = ({} if no_env else carried(os.environ, unset)) | dict(assignments)
    try:
        if script:
            request["script"] = script.read()
        if not scratch:
            request |= {"cwd": os.path.abspath(chdir or "."), "cwd_fallback": not chdir}
    except UnicodeDecodeError:
        raise click.ClickException("The script is not UTF-8 text. Save it as UTF-8, or run it as a command.") from None
    except FileNotFoundError:
        raise click.ClickException("This folder no longer exists. Change folder, or use --scratch.") from None
    with Client() as client:
        job = client.submit(command or None, rerunnable=not no_rerun, **request)
        if not quiet:
            _announce(job, request, wait=wait, as_json=as_json)
        if wait:
            sys.exit(_wait(client, job, as_json))
    if as_json:
        show_json(job)
    elif quiet:
        click.echo(job.id)


def _announce(job: NewJob, request: Mapping[str, Any], *, wait: bool, as_json: bool) -> None:
    if not as_json:
        say(f"Submitted job {job.id}: {job.url}", aside=wait)
        chosen = {"Queue": f"{job.queue}, the best that fits"} if job.queue and not request.get("queue") else {}
        show_facts(describe_request(job) | chosen, aside=wait)
    if wait or not as_json:  # Otherwise they are in the JSON.
        for warning in job.warnings:
            say(f"Warning: {warning}", aside=True)


def _wait(client: Client, job: Job, as_json: bool) -> int:
    try:
        if job.task_count == 1 and not as_json:
            following.follow_output(client, job.id, 0)
            job = following.patiently(lambda: client.wait(job.id))
        else:
            job = following.wait_with_progress(client, job.id)
    except KeyboardInterrupt:
        say(f"\nJob {job.id} goes on. Follow it with `grid logs -f {job.id}`, or `grid cancel {job.id}`.", aside=True)
        return _INTERRUPTED
    if as_json:
        show_json(job)
    return following.report_ending(client, job)


def describe_request(job: Job) -> dict[str, str | None]:
    memory = exact_size_mb(job.memory_mb) if job.memory_mb else "the same share of the node's memory"
    limit = f"at most {exact_duration_s(job.time_limit_s)}" if job.time_limit_s else "no time limit"
    facts = {
        "Name": job.name,
        "Command": shlex.join(job.command or ()) or job.summary,
        "Pool": _describe_pool(job),
        "Queue": job.queue,
        "Project": job.project,
        "Tasks": f"{job.task_count:,}" + (f", at most {job.max_running:,} at once" if job.max_running else ""),
        "Nodes": _describe_nodes(job) if job.nodes > 1 else None,
        "Each gets": f"{counted(job.cpus, 'core')}, {memory}, {limit}",
        "GPUs": _describe_gpus(job) if job.gpus else None,
        "Resources": format_resources(job.resources),
        "Deadline": local_time(job.deadline) if job.deadline else None,
        "Requirements": job.requirements,
        "Rank": job.rank,
        "Attributes": "\n".join(f"{name} = {text}" for name, text in sorted((job.attributes or {}).items())),
        "Retries": str(job.retries) if job.rerunnable else "0, and never run twice",
        "Priority": str(job.priority),
    }
    if job.env is not None:
        fallback = " (or scratch, on a node that cannot enter it)" if job.cwd_fallback else ""
        facts["Folder"] = job.cwd + fallback if job.cwd else "scratch, deleted afterwards"
        facts["Environment"] = counted(len(job.env), "variable")
    return facts


def _describe_pool(job: Job) -> str:
    choice = f" (one of {', '.join(job.pools)})" if job.pools else ""
    return job.pool + choice + (f", moved from {job.former_pools[-1]}" if job.former_pools else "")


def _describe_nodes(job: Job) -> str:
    return f"{job.nodes:,} for each task" + (job.same and f", all with the same {job.same}")


def _describe_gpus(job: Job) -> str:
    parts = [
        f"{job.gpus} for each {'node' if job.nodes > 1 else 'task'}",
        job.gpu_model and f'with "{job.gpu_model}" in the model\'s name',
        f"of at least {exact_size_mb(job.gpu_memory_mb)}" if job.gpu_memory_mb else "",
        "or none if none is free" if job.gpus_optional else "",
    ]
    return ", ".join(filter(None, parts))


@click.command()
@click.argument("job_id", type=int)
@click.argument("command", nargs=-1)
@_request_options
@as_json_option
def edit(
    job_id: int, command: tuple[str, ...], attributes: Attributes, resources: Resources, as_json: bool, **options: Any
) -> None:
    """Change a waiting job, or as an operator, a running job's time limit.

    `none` puts --memory, --gpu-memory, --time or --deadline back to its default, and '' does so for text. --attr and
    --resource keep the job's others; `--attr NAME=` or `--resource NAME=0` removes one. A new command goes after --.
    """
    changes = _given({**options, "command": list(command) or None})
    if not (changes or attributes or resources):
        raise click.UsageError("Give something to change.")
    with Client() as client:
        if attributes:
            changes["attributes"] = _with_attributes(client.job(job_id).attributes or {}, attributes)
        if resources:
            changes["resources"] = _merged(client.job(job_id).resources, *resources)
        job = client.edit(job_id, **changes)
    if as_json:
        show_json(job)
    elif job.pending_action:
        say(f"Job {job.id} will be changed once the pool's controller is running.")
    else:
        say(f"Changed job {job.id}.")
        show_facts(describe_request(job))


COMMANDS = [submit, edit]
