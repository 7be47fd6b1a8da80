"""The `grid` commands for nodes."""

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json, show_table
from gridconsole.client.records import Node
from gridconsole.formats.quantities import format_size_mb

_PAGE = 1000


@click.command()
@click.argument("text", default="")
@click.option("--pool")
@click.option("-s", "--state", type=click.Choice(["online", "draining", "drained", "offline", "revoked"]))
@as_json_option
def nodes(text: str, pool: str | None, state: str | None, as_json: bool) -> None:
    """List nodes, with what is allocated on them. TEXT searches their names."""
    with Client() as client:
        page = latest = client.nodes(pool=pool, state=state, q=text, limit=_PAGE)
        while latest.items and len(page.items) < latest.count:
            latest = client.nodes(pool=pool, state=state, q=text, limit=_PAGE, offset=len(page.items))
            page.items += latest.items
    if as_json:
        show_json(page)
    elif page.items:
        show_table(("NAME", "POOL", "STATE", "CORES", "MEMORY", "LOAD", "DISK FREE", "REMARK"), map(_row, page))
    else:
        say("No nodes match. An operator can add one from the console's Nodes page.", aside=True)


def _row(node: Node) -> tuple[object, ...]:
    remarks = [node.drain_reason, node.shared_account and "shared account", node.admins_only and "admins only"]
    return (
        *(node.name, node.pool, node.state),
        f"{node.allocated_cpus}/{node.cpus}",
        f"{format_size_mb(node.allocated_memory_mb)}/{format_size_mb(node.memory_mb)}",
        f"{node.cpu_percent:.0f}%" if node.online and node.cpu_percent is not None else None,
        None if node.disk_free_mb is None else format_size_mb(node.disk_free_mb),
        "; ".join(str(each) for each in remarks if each),
    )


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("-r", "--reason", default="", help="Shown to everyone who looks at the node.")
@as_json_option
def drain(names: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Let nodes finish their tasks, and start nothing new on them."""
    with Client() as client:
        _report([client.drain(name, reason) for name in names], as_json)


@click.command()
@click.argument("names", nargs=-1, required=True)
@as_json_option
def resume(names: tuple[str, ...], as_json: bool) -> None:
    """Let drained nodes take work again."""
    with Client() as client:
        _report([client.resume(name) for name in names], as_json)


def _report(changed: list[Node], as_json: bool) -> None:
    if as_json:
        show_json(changed[0] if len(changed) == 1 else changed)
        return
    for node in changed:
        say(f"Node {node.name} is {node.state}.")


COMMANDS = [nodes, drain, resume]
