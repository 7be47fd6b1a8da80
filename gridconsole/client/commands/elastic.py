"""The `grid` commands for elastic groups and a pool's power budget."""

import functools
from collections.abc import Callable
from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import (
    as_json_option,
    local_time,
    say,
    show_facts,
    show_json,
    show_table,
    tally,
)
from gridconsole.client.commands.options import pool_option, pool_or_oldest, together, without_none
from gridconsole.client.elastic import ElasticGroup
from gridconsole.client.paging import every_page
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import counted

name_argument = click.argument("name")


def _number_or(word: str) -> Callable[[str], int | str]:
    def read(text: str) -> int | str:
        if text != word and not (text.isascii() and text.isdecimal()):
            raise ValueError(f"must be a whole number, or {word}")
        return text if text == word else int(text)

    return read


_group_options = together(
    click.option("--provisioner", metavar="NAME", help="One of `grid elastic provisioners`."),
    click.option("--nodes", metavar="RANGE", help="Their names: 'cloud[01-16]'."),
    click.option("--least", type=int, help="How many are kept running with nothing to do."),
    click.option("--most", type=_number_or("all"), metavar="N|all", help="How many may run at once."),
    click.option("--idle", "idle_s", metavar="DURATION", help="Stop a node that has had no task for this long."),
    click.option("--cooldown", "cooldown_s", metavar="DURATION", help="Between rounds of starts or stops."),
    click.option("--label", "labels", multiple=True, metavar="KEY=EXPR", help="Repeatable. '' for none."),
    click.option("--cpus", type=int, help="This and what follows describe nodes that have never joined."),
    click.option("--memory", "memory_mb", metavar="SIZE"),
    click.option("--gpus", type=int),
    click.option("--gpu-model"),
    click.option("--gpu-memory", "gpu_memory_mb", metavar="SIZE"),
    click.option("--gpu-capability", type=float),
    click.option("--disk", "disk_mb", metavar="SIZE"),
    click.option("--architecture", metavar="NAME"),
    pool_option,
    as_json_option,
)


def _given(labels: tuple[str, ...], **options: Any) -> dict[str, Any]:
    given = without_none(options)
    if wrong := [each for each in labels if each and "=" not in each]:
        raise click.UsageError(f"Write {wrong[0]!r} as KEY=EXPR.")
    if labels:
        given["labels"] = {key.strip(): text for key, _, text in (each.partition("=") for each in labels if each)}
    return given | ({"most": None} if given.get("most") == "all" else {})


def _show(group: ElasticGroup, as_json: bool) -> None:
    if as_json:
        show_json(group)
        return
    say(f"Elastic group {group.name} of pool {group.pool} is {group.state}.")
    most = "all" if group.most is None else f"{group.most:,}"
    facts = {
        "Provisioner": group.provisioner,
        "Nodes": f"{group.nodes}: {tally(group.counts)}",
        "Running": f"{group.running:,}, of at least {group.least:,} and at most {most}",
        "Stops after": f"{exact_duration_s(group.idle_s)} idle",
        "Cooldown": exact_duration_s(group.cooldown_s),
        "Labels": "\n".join(f"{key} = {text}" for key, text in group.labels.items()),
        "Decided": group.decision,
        "Trouble": "\n".join(group.troubles),
    }
    show_facts(facts)


@click.group()
def elastic() -> None:
    """Groups of nodes that are started for waiting work and stopped when idle."""


@elastic.command("list")
@click.option("--pool", metavar="NAME", help="[default: all]")
@as_json_option
def list_groups(pool: str | None, as_json: bool) -> None:
    """List the groups, with what each last decided."""
    with Client() as client:
        pools = [pool] if pool else [each.name for each in every_page(client.pools)]
        groups = [group for name in pools for group in client.elastic_groups(name)]
    if as_json:
        show_json({"items": groups, "count": len(groups)})
    elif groups:
        rows = ((each.pool, each.name, each.state, each.provisioner, tally(each.counts)) for each in groups)
        notes = [" ".join([each.decision, *each.troubles]) for each in groups]
        show_table(("POOL", "NAME", "STATE", "PROVISIONER", "NODES"), rows, notes=notes)
    else:
        say("There are no elastic groups. An admin can make one with `grid elastic add`.", aside=True)


@elastic.command()
@name_argument
@pool_option
@as_json_option
def show(name: str, pool: str | None, as_json: bool) -> None:
    """Show a group's settings."""
    with Client() as client:
        _show(client.elastic_group(pool_or_oldest(client, pool), name), as_json)


@elastic.command()
@name_argument
@pool_option
@as_json_option
def nodes(name: str, pool: str | None, as_json: bool) -> None:
    """List a group's nodes."""
    with Client() as client:
        page = every_page(functools.partial(client.elastic_nodes, pool_or_oldest(client, pool), name))
    if as_json:
        show_json(page)
    else:
        rows = ((each.name, each.state, local_time(each.since), each.remark) for each in page)
        show_table(("NAME", "STATE", "SINCE", "REMARK"), rows)


@elastic.command()
@name_argument
@_group_options
def add(name: str, pool: str | None, as_json: bool, **options: Any) -> None:
    """Make a group. It needs --provisioner and --nodes, and for nodes that have never joined, --cpus and --memory."""
    with Client() as client:
        _show(client.add_elastic_group(pool_or_oldest(client, pool), name, **_given(**options)), as_json)


@elastic.command()
@name_argument
@_group_options
def change(name: str, pool: str | None, as_json: bool, **options: Any) -> None:
    """Change the settings that are given."""
    with Client() as client:
        _show(client.change_elastic_group(pool_or_oldest(client, pool), name, **_given(**options)), as_json)


def _switch(word: str, call: Callable[[Client, str, str], ElasticGroup], summary: str) -> None:
    @elastic.command(word, help=summary)
    @name_argument
    @pool_option
    @as_json_option
    def switch(name: str, pool: str | None, as_json: bool) -> None:
        with Client() as client:
            _show(call(client, pool_or_oldest(client, pool), name), as_json)


_switch("pause", Client.pause_elastic_group, "Leave a group's nodes as they are.")
_switch("resume", Client.resume_elastic_group, "Let a paused group start and stop nodes again.")
_switch("retry", Client.retry_elastic_group, "End the waits that failed commands have brought.")


@elastic.command()
@name_argument
@pool_option
@click.option("--at-once", is_flag=True, help="Forget it now, and leave its nodes running.")
def remove(name: str, pool: str | None, at_once: bool) -> None:
    """Remove a group. Nodes that it made are stopped and retired; others are left as they are."""
    with Client() as client:
        is_gone = client.remove_elastic_group(pool_or_oldest(client, pool), name, at_once=at_once)
    say(f"Removed elastic group {name}." if is_gone else f"Elastic group {name} goes once its nodes have stopped.")


@elastic.command()
@pool_option
@click.option("--group", metavar="NAME")
@click.option("--node", metavar="NAME")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@click.option("--output", "with_output", is_flag=True, help="Print what each command printed.")
@as_json_option
def log(pool: str | None, with_output: bool, as_json: bool, **wanted: Any) -> None:
    """List the latest starts and stops."""
    with Client() as client:
        page = client.command_runs(pool_or_oldest(client, pool), **wanted)
    if as_json:
        show_json(page)
    elif with_output:
        for each in page:
            say(f"{local_time(each.decided_at)} {each.kind} {each.node}: {each.failure or each.state}\n{each.output}\n")
    else:
        rows = ((local_time(each.decided_at), each.node, each.kind, each.state, each.reason) for each in page)
        show_table(("AT", "NODE", "COMMAND", "STATE", "WHY"), rows, notes=[each.failure for each in page])


@elastic.command()
@as_json_option
def provisioners(as_json: bool) -> None:
    """List the provisioners in the server's configuration file. Exits 1 if the file has mistakes."""
    with Client() as client:
        found = client.provisioning()
    if as_json:
        show_json(found)
    else:
        rows = (
            (each.name, exact_duration_s(each.time_limit_s), exact_duration_s(each.come_up_within_s), each.at_once)
            for each in found.provisioners
        )
        show_table(("NAME", "TIME LIMIT", "COME UP WITHIN", "AT ONCE"), rows)
        for problem in found.problems:
            say(f"In the configuration file, {problem}", aside=True)
    if found.problems:
        raise SystemExit(1)


@click.command("power-budget")
@click.argument("watts", required=False, type=_number_or("none"), metavar="[WATTS|none]")
@pool_option
@as_json_option
def power_budget(watts: int | str | None, pool: str | None, as_json: bool) -> None:
    """Show what a pool draws against its budget, or set the budget."""
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        budget_w = watts if isinstance(watts, int) else None
        power = client.power(pool) if watts is None else client.set_power_budget(pool, budget_w)
    if as_json:
        show_json(power)
        return
    budget = "and has no budget" if power.budget_w is None else f"of its budget of {power.budget_w:,} W"
    say(f"Pool {pool} draws {power.draw_w:,.0f} W {budget}{', so nothing new starts' * power.at_budget}.")
    known = f"{counted(power.measured_nodes, 'node')} measured, {power.declared_nodes:,} declared"
    say(f"Online: {known}, {power.unknown_nodes:,} unknown.")
