"""The options that `grid submit`, `grid edit` and `grid shell` share."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import click

from gridconsole.client.commands.options import together, typed_moment
from gridconsole.formats.quantities import parse_duration_s, parse_size_mb
from gridconsole.formats.resources import parse_resources

_AMOUNTS = dict.fromkeys(("memory_mb", "gpu_memory_mb", "disk_mb"), parse_size_mb) | {"time_limit_s": parse_duration_s}


def _attribute(text: str) -> tuple[str, str]:
    name, has_value, expression = text.partition("=")
    if not has_value:
        raise ValueError("write it as NAME=EXPRESSION, such as +GPGPU=True")
    return re.sub(r"(?i)\A(\+|MY\.)", "", name.strip()), expression.strip()


def _deadline(text: str) -> datetime | str:
    return text if text == "none" else typed_moment(text)


# A shell is one task, which is never run again.
one_attempt_options = together(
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
    click.option("--disk", "disk_mb", metavar="SIZE", help="Scratch space for each task: 20G."),
    click.option("--exclusive/--shared", default=None, help="Take each node whole.  [default: shared]"),
    click.option(
        "--os",
        type=click.Choice(["linux", "windows", "any"], case_sensitive=False),
        help="[default: Windows for a .bat or .ps1, or from Windows; otherwise any but Windows]",
    ),
    click.option("--image", help="Run in this container image: python:3.12, /images/tool.sif."),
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
    click.option("--deadline", type=_deadline, metavar="TIME", help="Warn if it may end later: '2030-01-31 14:00'."),
    click.option(
        *("-L", "--resource", "resources"),
        type=parse_resources,
        multiple=True,
        metavar="NAME[=COUNT]",
        help="A counted resource for each task, such as a licence: matlab=2.",
    ),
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
)
request_options = together(
    one_attempt_options,
    click.option("--max-running", type=int, help="The most tasks to run at once."),
    click.option("--retries", type=int, help="Extra attempts after a failure.  [default: 0]"),
)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """As fields of a request."""
    fields = {name: value for name, value in options.items() if value not in (None, ())}
    fields |= {name: None for name in (*_AMOUNTS, "deadline") if fields.get(name) == "none"}
    for name, parse in _AMOUNTS.items():
        try:
            fields |= {name: parse(fields[name])} if fields.get(name) is not None else {}
        except ValueError as error:
            raise click.ClickException(f"{name}: {error}") from None
    if "attributes" in fields:
        fields["attributes"] = dict(fields["attributes"])
    if "resources" in fields:
        fields["resources"] = {name: count for each in fields["resources"] for name, count in each.items()}
    return fields
