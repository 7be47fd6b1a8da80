"""`grid eval`."""

from typing import Any

import click

from gridconsole import classad
from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json


def _as_ad(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if unpaired := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{unpaired[0]!r} is not NAME=EXPR")
    return {name.strip(): text for name, text in (pair.split("=", 1) for pair in pairs)}


@click.command("eval", context_settings={"ignore_unknown_options": True})  # An expression may start with a minus.
@click.argument("expression")
@click.option("--my", multiple=True, metavar="NAME=EXPR", callback=_as_ad, help="An attribute of its own ad.")
@click.option("--target", multiple=True, metavar="NAME=EXPR", callback=_as_ad, help="One of the other ad.")
@as_json_option
def evaluate(expression: str, my: dict[str, str], target: dict[str, str], as_json: bool) -> None:
    """Evaluate a ClassAd EXPRESSION, as the console would."""
    with Client() as client:
        found = client.evaluate(expression, my, target)
    if as_json:
        show_json(found)
    else:
        say(classad.literal(_value(found.type, found.value)))


def _value(type: str, value: Any) -> classad.Value:
    match type:
        case "undefined" | "error":
            return classad.UNDEFINED if type == "undefined" else classad.ERROR
        case "list":
            return tuple(_value(**item) for item in value)
        case "record":
            return {name: _value(**field) for name, field in value.items()}
    return float(value) if type == "real" else value
