"""The `grid` command."""

import io
import sys
from http import HTTPStatus
from typing import Any

import click

from gridconsole.client.commands import (
    accounting,
    alerts,
    bookings,
    bridges,
    dashboards,
    elastic,
    files,
    health,
    history,
    interactive,
    jobs,
    joining,
    login,
    nodes,
    notices,
    packages,
    policy,
    projects,
    replays,
    shims,
    submit,
    templates,
    tuning,
    upgrades,
    visibility,
    workers,
    workflows,
)
from gridconsole.client.transport import GridError
from gridconsole.formats.text import inert


class Grid(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows click would expand `*`, `~` and `%NAME%` here, in words that are meant for the node."""
        if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # A pipe has the old code page, which lacks most characters.
        return super().main(*arguments, **{"windows_expand_args": False, **options})

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except GridError as error:
            needs_token = error.status == HTTPStatus.UNAUTHORIZED and error.fields
            advice = "You are not signed in, or your token was revoked. Run `grid login`, or set GRID_TOKEN."
            raise click.ClickException(advice if needs_token else inert(str(error))) from None


@click.group(cls=Grid, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Submit and follow jobs on a gridconsole.

    The console is found from GRID_URL and GRID_TOKEN, else from what `grid login` saved, else on this machine.
    """


for _module in (
    submit,
    shims,
    jobs,
    interactive,
    workers,
    workflows,
    files,
    packages,
    templates,
    nodes,
    joining,
    upgrades,
    health,
    elastic,
    bridges,
    visibility,
    policy,
    bookings,
    dashboards,
    projects,
    history,
    accounting,
    replays,
    tuning,
    alerts,
    notices,
    login,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
