"""`grid suggest`."""

from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--name", default="", help="What the job will be called.")
@click.option("-N", "--nodes", default=1, show_default=True)
@click.option("-c", "--cpus", default=1, show_default=True)
@click.option("-g", "--gpus", default=0, show_default=True)
@as_json_option
def suggest(command: tuple[str, ...], as_json: bool, **sketch: Any) -> None:
    """Suggest a time limit and a memory size, from what your similar jobs used."""
    if not (command or sketch["name"]):
        raise click.UsageError("Give a command after --, or --name.")
    with Client() as client:
        found = client.suggest(command or None, **sketch)
    if as_json:
        show_json(found)
        return
    options = [f"--time {exact_duration_s(found.time_limit_s).replace(' ', '')}"] if found.time_limit_s else []
    options += [f"--memory {exact_size_mb(found.memory_mb).replace(' ', '')}"] if found.memory_mb else []
    say(f"Try {' '.join(options)}. {found.summary}" if options else found.summary)
