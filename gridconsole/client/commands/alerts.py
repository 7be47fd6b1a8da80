"""The `grid` commands for alerts and their destinations."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from gridconsole.client.alerts import Alert, Destination
from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_json, show_outcome, show_table
from gridconsole.client.commands.options import together
from gridconsole.client.paging import every_page
from gridconsole.formats.text import counted

_SEVERITY = click.Choice(["critical", "warning"])
_EVERY = "*"


_filters = together(
    click.option("--pool"),
    click.option("--kind", help="Such as node_lost or gpu_sick."),
    click.option("--severity", type=_SEVERITY),
    click.option("--search", "q", metavar="TEXT", help="Words in the text, or a host range."),
    as_json_option,
)
_choice = together(
    click.argument("ids", nargs=-1, type=click.IntRange(1)),
    click.option("--all", "every", is_flag=True, help="In place of IDS: all that match the other options."),
    _filters,
)
_routing = together(
    click.option("--severity", type=_SEVERITY, help="The least that it is sent."),
    click.option("--kind", "kinds", multiple=True, help=f"Repeatable. '{_EVERY}' for all."),
    click.option("--pool", "pools", multiple=True, help=f"Repeatable. '{_EVERY}' for all."),
    as_json_option,
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: [] if value == (_EVERY,) else value for name, value in options.items() if value not in (None, ())}


@click.command()
@click.option("--state", type=click.Choice(["open", "acknowledged", "cleared"]), help="[default: both of the first]")
@_filters
def alerts(state: str | None, as_json: bool, **wanted: Any) -> None:
    """List alerts, most pressing first."""
    with Client() as client:
        page = every_page(functools.partial(client.alerts, state or "uncleared", **_given(wanted)))
    if as_json:
        show_json(page)
    elif page.items:
        notes = [each.acknowledged_by and f"{each.acknowledged_by}: {each.note or 'no note'}" for each in page]
        show_table(("ID", "STATE", "SEVERITY", "KIND", "POOL", "SINCE", "TEXT"), map(_alert_row, page), notes=notes)
    else:
        say("No alerts.", aside=True)


def _alert_row(alert: Alert) -> tuple[object, ...]:
    return alert.id, alert.state, alert.severity, alert.kind, alert.pool, local_time(alert.since), alert.text


@click.command()
@click.option("--note", default="", help="Shown beside each alert.")
@_choice
def acknowledge(**options: Any) -> None:
    """Acknowledge open alerts. They still clear themselves."""
    _change(Client.acknowledge_alerts, "Acknowledged", **options)


@click.command()
@_choice
def reopen(**options: Any) -> None:
    """Take back the acknowledgement of alerts."""
    _change(Client.reopen_alerts, "Reopened", **options)


def _change(call: Callable[..., Any], done: str, ids: tuple[int, ...], every: bool, as_json: bool, **rest: Any) -> None:
    if bool(ids) == every:
        raise click.UsageError("Give either IDS or --all.")
    with Client() as client:
        changed = call(client, ids or None, all=every, **_given(rest))
    show_outcome(changed, f"{done} {counted(changed.count, 'alert')}.", as_json)


@click.command()
@as_json_option
def destinations(as_json: bool) -> None:
    """List where alerts are sent."""
    with Client() as client:
        page = every_page(client.destinations)
    if as_json:
        show_json(page)
    elif page.items:
        headings = ("NAME", "STATE", "SERVICE", "WAITING", "FROM", "POOLS", "KINDS")
        show_table(headings, map(_destination_row, page), notes=[each.error for each in page])
    else:
        say("Alerts are not sent anywhere. Add a destination with `grid destination add`.", aside=True)


def _destination_row(each: Destination) -> tuple[object, ...]:
    chosen = (",".join(names) or "all" for names in (each.pools, each.kinds))
    return each.name, each.state, each.service, each.waiting, each.severity, *chosen


@click.group()
def destination() -> None:
    """Add, change, test or remove a destination for alerts."""


def _ask_for_url() -> str:
    """Never an argument, which `ps` and the shell's history would show."""
    return click.prompt("Apprise URL", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()


@destination.command()
@click.argument("name")
@_routing
def add(name: str, as_json: bool, **routing: Any) -> None:
    """Add one. Its apprise URL is asked for, or read from standard input."""
    with Client() as client:
        added = client.add_destination(name, _ask_for_url(), **_given(routing))
    show_outcome(added, f"Added {name}, which sends through {added.service}.", as_json)


@destination.command()
@click.argument("name")
@click.option("--new-url", is_flag=True, help="Ask for it, or read it from standard input.")
@click.option("--resume/--pause", "enabled", default=None)
@_routing
def change(name: str, new_url: bool, as_json: bool, **routing: Any) -> None:
    """Change what is given, and leave the rest."""
    with Client() as client:
        changed = client.change_destination(name, url=_ask_for_url() if new_url else None, **_given(routing))
    show_outcome(changed, f"Saved {name}.", as_json)


@destination.command()
@click.argument("name")
@as_json_option
def test(name: str, as_json: bool) -> None:
    """Send it a message now. Fails if that does not arrive."""
    with Client() as client:
        outcome = client.test_destination(name)
    failure = f"The test did not reach {name}. {outcome.error}"
    show_outcome(outcome, f"{name} accepted the test." if outcome.delivered else failure, as_json)
    sys.exit(not outcome.delivered)


@destination.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove one, and forget its URL."""
    with Client() as client:
        client.remove_destination(name)
    say(f"Removed {name}.")
