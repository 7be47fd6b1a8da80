"""The `grid` commands for nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.bridges import staleness
from gridconsole.client.commands.display import as_json_option, say, show_json, show_table
from gridconsole.client.commands.options import together
from gridconsole.client.node_actions import NodeAction, NodeFilter, Nodes
from gridconsole.client.paging import every_page
from gridconsole.client.records import Node, NodePage
from gridconsole.formats.quantities import format_size_mb
from gridconsole.formats.text import counted

_NAMES_PER_URL = 70
_MOST_TOLD_ONE_BY_ONE = 20
_SELECTING = (
    "NODES are names or host ranges, such as 'gpu[01-16]'. In their place, choose by --pool, --state or --where."
)
_reason_option = click.option("-r", "--reason", default="", help="Shown to everyone who looks at the nodes.")


_filter_options = together(
    click.option("--pool", default="", help="Only nodes in this pool."),
    click.option(
        "-s",
        "--state",
        default="",
        help="A state that the list shows, such as drained or retired; or down, busy, idle or spare.",
    ),
    click.option("--where", default="", metavar="EXPR", help="""On their attributes: 'Rack == "r12"'."""),
)


@click.command()
@click.argument("text", default="")
@_filter_options
@as_json_option
def nodes(text: str, pool: str, state: str, where: str, as_json: bool) -> None:
    """List nodes, with what is allocated on them. TEXT is part of a name, or a host range such as 'gpu[01-16]'."""
    with Client() as client:
        page = every_page(functools.partial(client.nodes, pool=pool, state=state or None, q=text, where=where or None))
        troubles = [] if as_json else staleness(client, (node.pool for node in page if node.outside_name))
    if as_json:
        show_json(page)
    elif page.items:
        show_table(("NAME", "POOL", "STATE", "CORES", "MEMORY", "GPUS", "LOAD", "DISK FREE", "REMARK"), map(_row, page))
        for trouble in troubles:
            say(trouble, aside=True)
    else:
        advice = "" if text or state or where else " An operator can add one from the console's Nodes page."
        say(f"No nodes match.{advice}", aside=True)
    if isinstance(page, NodePage) and page.unknown:
        say(f"There is no node named {page.unknown}.", aside=True)


def _row(node: Node) -> tuple[object, ...]:
    simulated = any(device.simulated for device in node.devices) and "simulated GPUs"
    remarks = [
        node.quarantine_reason,
        node.failing_check and f"check {node.failing_check}",
        node.gpus_sick and counted(node.gpus_sick, "sick GPU"),
        node.moving_to and f"moving to pool {node.moving_to}",
        node.drain_reason,
        node.unavailable,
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


def _on_nodes(command: Callable[..., None]) -> click.Command:
    """Makes a command of a function that takes a client and the chosen nodes, then its options."""

    @click.command(epilog=_SELECTING)
    @click.argument("ranges", nargs=-1, metavar="[NODES]...")
    @_filter_options
    @click.option("-n", "--dry-run", is_flag=True, help="Only say what it would touch.")
    @as_json_option
    @functools.wraps(command)
    def choose(ranges: tuple[str, ...], pool: str, state: str, where: str, **options: Any) -> None:
        with Client() as client:
            command(client, _chosen(ranges, pool, state, where), **options)

    return choose


def _chosen(ranges: Sequence[str], pool: str, state: str, where: str) -> Nodes:
    if not (pool or state or where):
        if not ranges:
            raise click.UsageError("Name some nodes, or give --pool, --state or --where.")
        return ranges
    # The comma makes a lone name a range, rather than part of any name.
    return NodeFilter(pool=pool, state=state, where=where, q="".join(f"{each}," for each in ranges))


def _reach(done: NodeAction) -> str:
    unrerunnable = f", {done.unrerunnable_tasks:,} of them not rerunnable" if done.unrerunnable_tasks else ""
    return (
        f"{counted(done.count, 'node')} ({done.nodes}) with {counted(done.running_tasks, 'running task')}{unrerunnable}"
    )


def _tell_remarks(done: NodeAction) -> None:
    for remark in (*(f"Left out {each.nodes}: {each.reason}." for each in done.skipped), *done.warnings):
        say(remark, aside=True)


def _report(done: NodeAction, dry_run: bool, as_json: bool) -> None:
    if as_json:
        show_json(done)
        return
    say(f"That would touch {_reach(done)}." if dry_run and done.count else done.summary)
    _tell_remarks(done)


def _fetch(client: Client, done: NodeAction) -> list[Node]:
    """The nodes that were selected, as they are now."""
    names = sorted([*done.names, *(name for each in done.skipped for name in each.names)])
    batches = (names[start : start + _NAMES_PER_URL] for start in range(0, len(names), _NAMES_PER_URL))
    return [node for batch in batches for node in client.nodes(q=",".join(batch) + ",")]


def _report_states(client: Client, done: NodeAction, dry_run: bool, as_json: bool, *, draining: bool) -> None:
    if dry_run or not (as_json or 0 < done.count <= _MOST_TOLD_ONE_BY_ONE):
        _report(done, dry_run, as_json)
        return
    changed = _fetch(client, done)
    if as_json:
        show_json(changed[0] if len(changed) == 1 else changed)
    else:
        say("\n".join(_standing(node, draining) for node in changed))
    _tell_remarks(done)


def _standing(node: Node, draining: bool) -> str:
    if node.outside_name and (node.state in ("draining", "drained")) != draining:
        return f"Node {node.name} still shows as {node.state}. Its scheduler has been asked."
    return f"Node {node.name} is {node.state}."


@_on_nodes
@_reason_option
def drain(client: Client, chosen: Nodes, reason: str, dry_run: bool, as_json: bool) -> None:
    """Let nodes finish their tasks, and start nothing new on them."""
    _report_states(client, client.drain_nodes(chosen, reason, dry_run=dry_run), dry_run, as_json, draining=True)


@_on_nodes
def resume(client: Client, chosen: Nodes, dry_run: bool, as_json: bool) -> None:
    """Let nodes take work again: end a drain or a quarantine, and call off a move or a benchmark."""
    _report_states(client, client.resume_nodes(chosen, dry_run=dry_run), dry_run, as_json, draining=False)


@_on_nodes
@_reason_option
@click.option("--no-drain", is_flag=True, help="Let them take work again at once.")
def evict(client: Client, chosen: Nodes, reason: str, no_drain: bool, dry_run: bool, as_json: bool) -> None:
    """Drain nodes, and queue their rerunnable tasks again."""
    _report(client.evict_nodes(chosen, reason, drain=not no_drain, dry_run=dry_run), dry_run, as_json)


@_on_nodes
@click.option("--to", required=True, metavar="POOL")
@click.option("--evict", is_flag=True, help="Queue their tasks again, rather than wait for them.")
def move(client: Client, chosen: Nodes, to: str, evict: bool, dry_run: bool, as_json: bool) -> None:
    """Move nodes to another pool, each once its tasks have ended."""
    _report(client.move_nodes(chosen, to, evict=evict, dry_run=dry_run), dry_run, as_json)


@_on_nodes
@click.option("-r", "--reason", default="", help="Kept in the audit trail.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def retire(client: Client, chosen: Nodes, reason: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Revoke nodes, queue their tasks again, and take them off the lists."""
    if not (yes or dry_run) and (planned := client.retire_nodes(chosen, reason, dry_run=True)).count:
        _tell_remarks(planned)
        click.confirm(f"Retire {_reach(planned)}?", abort=True, err=True)
        chosen = planned.nodes
    _report(client.retire_nodes(chosen, reason, dry_run=dry_run), dry_run, as_json)


@_on_nodes
def benchmark(client: Client, chosen: Nodes, dry_run: bool, as_json: bool) -> None:
    """Measure nodes, each once its tasks have ended."""
    _report(client.benchmark_nodes(chosen, dry_run=dry_run), dry_run, as_json)


@_on_nodes
@click.option("--idle", type=int, metavar="WATTS", help="What a node draws with nothing allocated.")
@click.option("--busy", type=int, metavar="WATTS", help="And when it is fully allocated.")
@click.option("--measured", is_flag=True, help="Go by what is measured again.")
def declare_power(
    client: Client, chosen: Nodes, idle: int | None, busy: int | None, measured: bool, dry_run: bool, as_json: bool
) -> None:
    """Say what nodes draw, in place of what is measured."""
    if (idle is None, busy is None) != (measured, measured):
        raise click.UsageError("Give either --idle and --busy, or --measured.")
    _report(client.declare_power(chosen, idle, busy, dry_run=dry_run), dry_run, as_json)


@click.command()
@click.argument("host_range", metavar="NODES")
@click.argument("assignments", nargs=-1, metavar="[KEY=EXPR]...")
@click.option("--remove", "removed", multiple=True, metavar="KEY", help="Take this one away. Repeatable.")
@as_json_option
def label(host_range: str, assignments: tuple[str, ...], removed: tuple[str, ...], as_json: bool) -> None:
    """Set custom attributes of a node or a host range, or show them.

    Text needs quotes that outlast the shell: grid label 'n[1-4]' 'Rack="r12"' HasInfiniband=true
    """
    with Client() as client:
        if assignments or removed:
            _tell_remarks(client.label_nodes(host_range, _labels_in(assignments), remove=removed))
        page = every_page(functools.partial(client.nodes, q=f"{host_range},"))
    if isinstance(page, NodePage) and page.unknown:
        raise click.ClickException(f"There is no node named {page.unknown}.")
    rows = [(node.name, *each) for node in page for each in sorted(node.labels.items())]
    if as_json:
        show_json(page.items[0] if page.count == 1 else page.items)
    elif rows:
        first = 1 if page.count == 1 else 0
        show_table(("NODE", "NAME", "VALUE")[first:], (row[first:] for row in rows), cut=False)
    else:
        say(f"No attributes were set in the console for {host_range}.", aside=True)
    for advice in dict.fromkeys(advice for node in page for advice in _missing_quotes(node)):
        say(advice, aside=True)


def _labels_in(assignments: Sequence[str]) -> dict[str, str]:
    labels = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise click.UsageError(f"Write {assignment!r} as KEY=EXPR.")
        labels[key.lower()] = key, text
    return dict(labels.values())


def _missing_quotes(node: Node) -> list[str]:
    known = {*map(str.lower, node.attributes), "true", "false", "undefined", "error"}
    return [
        f"""{key} names an attribute {text}, which the node lacks. For text: '{key}="{text}"'"""
        for key, text in node.labels.items()
        if text.isidentifier() and text.lower() not in known
    ]
