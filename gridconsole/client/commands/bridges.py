"""The `grid bridge` commands."""

import shlex
from collections.abc import Iterable
from http import HTTPStatus

import click

from gridconsole.client.api import Client
from gridconsole.client.bridges import Bridge, Comparison
from gridconsole.client.commands.display import (
    as_json_option,
    elapsed,
    local_time,
    say,
    show_facts,
    show_json,
    show_table,
)
from gridconsole.client.errors import GridError
from gridconsole.client.paging import every_page
from gridconsole.formats.text import counted

_pool = click.argument("pool")


def staleness(client: Client, pools: Iterable[str]) -> list[str]:
    """A sentence for each of these bridged pools whose data is out of date."""
    stale = []
    for pool in sorted({*pools}):
        try:
            found = client.bridge(pool)
        except GridError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # Owners see their jobs even in a pool that is hidden from them.
                raise
        else:
            stale += [found] if found.troubles else []
    return [f"Pool {it.pool} is shown as it was {elapsed(it.as_of, None)} ago. {' '.join(it.troubles)}" for it in stale]


@click.group()
def bridge() -> None:
    """Pools that HTCondor or Slurm runs."""


@bridge.command()
@_pool
@click.argument("scheduler", type=click.Choice(["htcondor", "slurm"]))
def add(pool: str, scheduler: str) -> None:
    """Add a pool, unless it exists, and print the line to run on its front end."""
    with Client() as client:
        if not any(each.name == pool and each.kind == scheduler for each in every_page(client.pools)):
            client.add_pool(pool, kind=scheduler)
        token, installer = client.create_join_token(pool).token, shlex.quote(f"{client.login.url}/install/bridge")
    say(f"curl -fsSL {installer} | GRID_JOIN_TOKEN={token} sh -s -- {scheduler}")


@bridge.command()
@_pool
@as_json_option
def show(pool: str, as_json: bool) -> None:
    """Show how old its data is, and what the bridge may and may not do."""
    with Client() as client:
        found = client.bridge(pool)
    show_json(found) if as_json else _describe(found)


def _describe(found: Bridge) -> None:
    link = f"{'connected' if found.connected else 'silent'}, on {found.name}" if found.name else "none has joined"
    halves = f"{'' if found.allows_control else 'not '}allowed at the bridge, {'on' if found.control else 'off'} here"
    facts = {"Scheduler": found.kind, "Bridge": link, "Control": halves, "Data's age": elapsed(found.as_of, None)}
    show_facts(facts | {"Stale": "\n".join(found.troubles)})
    if found.sources:
        rows = [
            (each.title, "stale" if each.trouble else "current", elapsed(each.as_of, None)) for each in found.sources
        ]
        show_table(("SOURCE", "STATE", "AGE"), rows, notes=[each.history_problem for each in found.sources])
    if found.checks:
        rows_of_checks = [(each.name, "ok" if each.passed else "missing", each.text) for each in found.checks]
        show_table(("CHECK", "STATE", "REMARK"), rows_of_checks, cut=False)


@bridge.command()
@_pool
@click.argument("setting", type=click.Choice(["on", "off"]))
def control(pool: str, setting: str) -> None:
    """Switch control on or off. The bridge must also have been started with --allow-control."""
    with Client() as client:
        found = client.set_control(pool, setting == "on")
    say(found.cannot.get("act") or f"Control of pool {pool} is on.")


@bridge.command()
@_pool
def disconnect(pool: str) -> None:
    """End the bridge's credential, so that another may join."""
    with Client() as client:
        client.disconnect_bridge(pool)
    say(f"Pool {pool} has no bridge now.")


@bridge.command()
@_pool
@as_json_option
def orders(pool: str, as_json: bool) -> None:
    """List what was lately asked of the scheduler, and its answers."""
    with Client() as client:
        found = client.bridge_orders(pool, limit=30).items
    if as_json:
        show_json(found)
        return
    rows = [(local_time(each.created_at), each.actor, each.state, each.summary) for each in found]
    show_table(("WHEN", "BY", "STATE", "ORDER"), rows, notes=[each.answer for each in found])


@bridge.command()
@_pool
@click.option("--file", "as_file", is_flag=True, help="Print only the configuration that makes the policy last.")
@as_json_option
def diff(pool: str, as_file: bool, as_json: bool) -> None:
    """Show how the scheduler differs from the saved policy and the bookings."""
    with Client() as client:
        found = client.compare_policy(pool)
        if not (as_json or as_file or client.bridge(pool).as_of):
            raise click.ClickException(f"Nothing has been heard of pool {pool}'s scheduler yet. Start its bridge.")
    if as_json:
        show_json(found)
    elif as_file:
        say(found.configuration.rstrip())
    else:
        _compare(found)


def _compare(found: Comparison) -> None:
    count, standing = (
        len(found.differences),
        "The scheduler has drifted" if found.has_drifted else "It is not applied yet",
    )
    say(f"Version {found.version}: {f'{standing}.' if count else 'the scheduler agrees with it.'}")
    for each in found.differences:
        say(f"{each.subject}, {each.setting}")
        show_facts({"now": each.now, "wanted": each.wanted})
    for text in (*found.remarks, *found.unsupported):
        say(f"Note: {text}")


@bridge.command()
@_pool
@click.option("--yes", is_flag=True, help="Do not ask.")
def apply(pool: str, yes: bool) -> None:
    """Show the differences, and then change the scheduler to match the policy."""
    with Client() as client:
        _compare(found := client.compare_policy(pool))
        if found.differences and (
            yes or click.confirm(f"Make {counted(len(found.differences), 'change')}?", abort=True)
        ):
            client.apply_policy(pool, found.digest)
            say(f"Sent. {found.advice}")
