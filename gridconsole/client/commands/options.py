"""What the options of unrelated commands have in common."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

import click

from gridconsole.client.api import Client

Function = Callable[..., None]

pool_option = click.option("--pool", metavar="NAME", help="[default: the oldest pool]")


def together(*options: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def decorate(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def typed_moment(text: str) -> datetime:
    try:
        if text == "now":
            return datetime.now().astimezone()
        moment = datetime.fromisoformat(f"{date.today()} {text:0>5}" if re.fullmatch(r"\d\d?:\d\d", text) else text)
        with_zone = moment if moment.tzinfo else moment.astimezone()
    except (ValueError, OverflowError):
        raise ValueError("write it as 14:00, 2030-01-31, '2030-01-31 14:00' or 2030-01-31T14:00Z") from None
    if with_zone.time() != moment.time():
        raise ValueError("this machine's clocks skip that time")
    return with_zone


def without_none(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def pool_or_oldest(client: Client, pool: str | None) -> str:
    if pool := pool or next((each.name for each in client.pools(limit=1)), None):
        return pool
    raise click.ClickException("There is no pool that you can see. Ask an admin to let you into one.")
