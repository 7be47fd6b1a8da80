"""What one task is to do: its job's work, changed by its variant, with placeholders filled."""

import functools
import os
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gridagent.journal import Setup
from gridagent.platforms import host
from gridagent.runner.launch import scratch_of
from gridconsole.formats import placeholders
from gridconsole.protocol import Handed, Input, Staging, Task, Variant

T = TypeVar("T")


class Plan(NamedTuple):
    setup: Setup
    staging: Staging
    scratch: str
    resume_from: Input | None
    handed: list[Handed]


def plan_for(setup: Setup, task: Task, variant: Variant, account: str) -> Plan:
    work, staging, scratch = setup.work, setup.work.staging or Staging(), scratch_of(setup.scratch, task)
    values = {
        "job": work.part_of or work.job_id,
        "task": task.index,
        "attempt": task.number,
        "run": task.attempt,
        "name": work.name,
        "user": account,
        "node": work.gang.hosts[0].name if work.gang else setup.node_name,
        "scratch": scratch,
    }
    path = functools.partial(placeholders.fill, values=values)
    word = path if staging.placeholders else str
    env = {name: word(value) for name, value in (work.env | (variant.env or {})).items()}
    work = replace(
        work,
        command=[word(each) for each in _either(variant.command, work.command)],
        env=env | _package_variables(setup, staging, env.get("PATH", host.DEFAULT_PATH)),
        cwd=word(_either(variant.cwd, work.cwd)),
    )
    checkpoint = staging.checkpoint
    staging = replace(
        staging,
        arguments=[word(each) for each in staging.arguments],
        stdin=path(_either(variant.stdin, staging.stdin)),
        stdout=path(_either(variant.stdout, staging.stdout)),
        stderr=path(_either(variant.stderr, staging.stderr)),
        inputs=[replace(each, path=path(each.path)) for each in (*staging.inputs, *(variant.inputs or ()))],
        takes=[
            replace(each, source=path(each.source), path=path(each.path))
            for each in (*staging.takes, *(variant.takes or ()))
        ],
        outputs=[
            replace(each, path=path(each.path), to=path(each.to)) for each in _either(variant.outputs, staging.outputs)
        ],
        results_to=path(_either(variant.results_to, staging.results_to)),
        checkpoint=checkpoint and replace(checkpoint, files=[path(each) for each in checkpoint.files]),
    )
    return Plan(replace(setup, work=work), staging, scratch, variant.resume_from, variant.handed)


def _either(own: T | None, common: T) -> T:
    return common if own is None else own


def _package_variables(setup: Setup, staging: Staging, path: str) -> dict[str, str]:
    folders = {each.variable: os.path.join(setup.packages, each.digest) for each in staging.packages}
    first = [place for each in folders.values() for place in (each, os.path.join(each, "bin"))]
    return folders | {"PATH": os.pathsep.join([*first, path])}
