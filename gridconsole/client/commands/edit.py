"""`grid edit`."""

from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.describing import describe_request
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json
from gridconsole.client.commands.request_options import given, request_options
from gridconsole.formats.jobfiles.overrides import merged_attributes


@click.command()
@click.argument("job_id", type=int)
@click.argument("command", nargs=-1)
@request_options
@as_json_option
def edit(job_id: int, command: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Change a waiting job, or as an operator, a running job's time limit.

    `none` puts --memory, --gpu-memory, --disk, --time or --deadline back to its default, and '' does so for text.
    --attr and --resource keep the job's others; `--attr NAME=` or `--resource NAME=0` removes one. A new command goes
    after --.
    """
    if not (changes := given({**options, "command": list(command) or None})):
        raise click.UsageError("Give something to change.")
    with Client() as client:
        if "attributes" in changes:
            changes["attributes"] = merged_attributes(client.job(job_id).attributes or {}, changes["attributes"])
        if "resources" in changes:
            changes["resources"] = client.job(job_id).resources | changes["resources"]
        job = client.edit(job_id, **changes)
    if as_json:
        show_json(job)
    elif job.pending_action:
        say(f"Job {job.id} will be changed once the pool's controller is running.")
    else:
        say(f"Changed job {job.id}.")
        show_facts(describe_request(job))
