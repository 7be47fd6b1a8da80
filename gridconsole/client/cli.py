"""The `grid` command."""

import io
import sys
from collections import UserDict
from http import HTTPStatus
from importlib import import_module
from typing import Any

import click

from gridconsole.client.errors import GridError
from gridconsole.client.start_up import trim_start_and_exit
from gridconsole.formats.text import inert

COMMANDS_BY_MODULE = {
    "accounting": "report",
    "alerts": "alerts acknowledge reopen destinations destination",
    "bookings": "book maintenance bookings unbook",
    "bridges": "bridge",
    "dashboards": "dashboard map",
    "edit": "edit",
    "elastic": "elastic power-budget",
    "expressions": "eval",
    "files": "fetch",
    "health": "gpus gpu benchmarks benchmarking",
    "history": "history",
    "interactive": "shell forward",
    "job_actions": "cancel hold release retry",
    "jobs": "jobs show why logs wait",
    "joining": "join",
    "login": "login logout",
    "nodes": "nodes drain resume evict label move retire benchmark declare-power",
    "notices": "notices notice",
    "packages": "package",
    "policy": "policy queues",
    "projects": "projects project share",
    "replays": "replay replays",
    "scavenging": "scavenge",
    "shims": "shims",
    "storage": "storage",
    "submit": "submit",
    "suggest": "suggest",
    "templates": "template",
    "tuning": "recommend self-tuning",
    "upgrades": "upgrade",
    "visibility": "visibility",
    "workers": "call workers",
    "workflows": "workflow",
}


class _Commands(UserDict[str, Any]):
    """Holds the name of each command's module, which is imported only if that command is wanted."""

    def __getitem__(self, name: str) -> click.Command:
        module = import_module(f"gridconsole.client.commands.{self.data[name]}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name)


class Grid(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows click would expand `*`, `~` and `%NAME%` here, in words that are meant for the node."""
        trim_start_and_exit()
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


@click.group(
    cls=Grid,
    commands=_Commands({name: module for module, names in COMMANDS_BY_MODULE.items() for name in names.split()}),
    context_settings={"help_option_names": ["-h", "--help"]},
)
def main() -> None:
    """Submit and follow jobs on a gridconsole.

    The console is found from GRID_URL and GRID_TOKEN, else from what `grid login` saved, else on this machine.
    """
