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
        show_table(("NAME", "POOL", "STATE", "CORES", "MEMORY", "GPUS", "LOAD", "DISK FREE", "REMARK"), map(_row, page))
    else:
        say("No nodes match. An operator can add one from the console's Nodes page.", aside=True)


def _row(node: Node) -> tuple[object, ...]:
    simulated = any(device.simulated for device in node.devices) and "simulated GPUs"
    remarks = [
        node.drain_reason,
        simulated,
        node.shared_account and "shared account",
        node.admins_only and "admins only",
    ]
    return (
        *(node.name, node.pool, node.state),
        f"{node.allocated_cpus}/{node.cpus}",
        f"{format_size_mb(node.allocated_memory_mb)}/{format_size_mb(node.memory_mb)}",
        f"{node.allocated_gpus}/{node.gpus}" if node.gpus else None,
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


@click.command()
@click.argument("name")
@click.argument("assignments", nargs=-1, metavar="[KEY=EXPR]...")
@click.option("--remove", "removed", multiple=True, metavar="KEY", help="Take this one away. Repeatable.")
@as_json_option
def label(name: str, assignments: tuple[str, ...], removed: tuple[str, ...], as_json: bool) -> None:
    """Set a node's custom attributes, or show them.

    Text needs quotes that outlast the shell: grid label n1 'Rack="r12"' HasInfiniband=true
    """
    with Client() as client:
        node = client.node(name)
        if assignments or removed:
            node = client.change_node(name, labels=_relabelled(node, assignments, removed))
    if as_json:
        show_json(node)
    elif node.labels:
        show_table(("NAME", "VALUE"), sorted(node.labels.items()), cut=False)
    else:
        say(f"Node {name} has no attributes that were set in the console.", aside=True)
    _warn_of_missing_quotes(node)


def _relabelled(node: Node, assignments: tuple[str, ...], removed: tuple[str, ...]) -> dict[str, str]:
    labels = {key.lower(): (key, text) for key, text in node.labels.items()}
    for key in {key.lower(): key for key in removed}.values():
        if labels.pop(key.lower(), None) is None:
            raise click.ClickException(f"Node {node.name} has no attribute {key!r} that was set in the console.")
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise click.UsageError(f"Write {assignment!r} as KEY=EXPR.")
        labels[key.lower()] = key, text
    return dict(labels.values())


def _warn_of_missing_quotes(node: Node) -> None:
    known = {*map(str.lower, node.attributes), "true", "false", "undefined", "error"}
    for key, text in node.labels.items():
        if text.isidentifier() and text.lower() not in known:
            say(f"""{key} names an attribute {text}, which the node lacks. For text: '{key}="{text}"'""", aside=True)


COMMANDS = [nodes, drain, resume, label]
