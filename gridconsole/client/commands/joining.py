"""The `grid` commands that let machines in."""

from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_json, show_outcome, show_table
from gridconsole.client.commands.options import pool_or_oldest
from gridconsole.client.paging import every_page
from gridconsole.formats.text import counted

_FORMS = {
    "shell": "join_line",
    "systemd": "systemd",
    "unit": "systemd_unit",
    "cloud-init": "cloud_init",
    "powershell": "powershell",
}


@click.group()
def join() -> None:
    """Make join lines, and answer machines that wait for a node's name."""


@join.command()
@click.option("--pool", help="By default, the oldest.")
@click.option("--as", "form", type=click.Choice(list(_FORMS)), default="shell", show_default=True)
@click.option("--valid-for", "expires_in_s", default="1d", show_default=True, metavar="TIME")
@click.option("--name", "node_name", help="Make it work once, for this name, even if the name is taken.")
@click.option("--readmit", "readmits", is_flag=True, help="Let wiped machines take back their offline nodes.")
@click.option("--monitor-only", is_flag=True, help="The machines report, and take no jobs.")
@click.option("--allow-upgrades", is_flag=True, help="Let the console upgrade the agents.")
@click.option("--allow-scavenging", is_flag=True, help="With --monitor-only: let an admin start scavenging them.")
@as_json_option
def line(pool: str | None, form: str, as_json: bool, **options: Any) -> None:
    """Print a new join line. `--as systemd` sets up a service, and `--as unit` is its unit alone.

    `--as powershell` is for Windows.
    """
    with Client() as client:
        made = client.create_join_token(pool_or_oldest(client, pool), **options)
    if as_json:
        show_json(made)
        return
    say(getattr(made, _FORMS[form]).rstrip())
    if form == "unit":
        say(f"Put this in its token file, readable by root alone: GRID_JOIN_TOKEN={made.token}", aside=True)
    say(f"It works until {local_time(made.expires_at)}.", aside=True)


@join.command()
@as_json_option
def tokens(as_json: bool) -> None:
    """List the join lines that still work."""
    with Client() as client:
        page = every_page(client.join_tokens)
    if as_json:
        show_json(page)
        return
    rows = [
        (each.id, each.pool, each.node_name or None, "yes" if each.readmits else "no", local_time(each.expires_at))
        for each in page
    ]
    show_table(("ID", "POOL", "ONLY FOR", "READMITS", "EXPIRES"), rows)


@join.command()
@click.argument("token_id", metavar="ID", type=click.IntRange(1))
def revoke(token_id: int) -> None:
    """Make a join line stop working. Nodes that joined with it stay joined."""
    with Client() as client:
        client.revoke_join_token(token_id)
    say(f"Join token {token_id} is revoked.")


@join.command()
@as_json_option
def requests(as_json: bool) -> None:
    """List the machines that wait to take over a node's name."""
    with Client() as client:
        page = every_page(client.join_requests)
    if as_json:
        show_json(page)
    elif page.items:
        state = {True: "online", False: "offline"}
        rows = [(each.id, each.node, state[each.node_is_online], each.address) for each in page]
        show_table(("ID", "NODE", "STATE", "FROM"), rows)
    else:
        say("No machine is waiting.", aside=True)


@join.command()
@click.argument("ids", nargs=-1, required=True, type=click.IntRange(1))
@as_json_option
def approve(ids: tuple[int, ...], as_json: bool) -> None:
    """Let waiting machines take over the nodes that they ask for."""
    _answer(ids, as_json, approve=True)


@join.command()
@click.argument("ids", nargs=-1, required=True, type=click.IntRange(1))
@as_json_option
def refuse(ids: tuple[int, ...], as_json: bool) -> None:
    """Turn waiting machines away."""
    _answer(ids, as_json, approve=False)


def _answer(ids: tuple[int, ...], as_json: bool, *, approve: bool) -> None:
    with Client() as client:
        answered = client.answer_join_requests(ids, approve=approve)
    show_outcome(
        answered, f"{'Approved' if approve else 'Refused'} {counted(len(answered.nodes), 'machine')}.", as_json
    )
    if closed := len(set(ids)) - len(answered.nodes):
        raise click.ClickException(f"{closed:,} of those requests {'is' if closed == 1 else 'are'} not open.")
