"""The `grid` commands that upgrade agents."""

import functools
import time
from collections.abc import Callable

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import (
    as_json_option,
    elapsed,
    local_time,
    say,
    show_json,
    show_outcome,
    show_table,
    tally,
)
from gridconsole.client.errors import Unreachable
from gridconsole.client.paging import every_page
from gridconsole.client.upgrades import Rollout, RolloutPlan

_POLL_S = 1.0
_id_argument = click.argument("rollout_id", metavar="[ID]", type=click.IntRange(1), required=False)


@click.group()
def upgrade() -> None:
    """Bring agents up to the console's build, a few at a time. Without an ID, a command means the latest rollout."""


@upgrade.command()
@as_json_option
def builds(as_json: bool) -> None:
    """List the builds that nodes run."""
    with Client() as client:
        page = every_page(client.builds)
    if as_json:
        show_json(page)
        return
    state = {True: "current", False: "outdated"}
    rows = [(each.build[:8] or None, each.version, state[each.is_current], each.nodes, each.names) for each in page]
    show_table(("BUILD", "VERSION", "STATE", "NODES", "NAMES"), rows)


@upgrade.command()
@click.argument("nodes", nargs=-1)
@click.option("--pool", help="Only nodes of this pool.")
@click.option("-n", "--at-a-time", type=int, default=5, show_default=True)
@click.option("--timeout", default="10m", show_default=True, metavar="TIME", help="Halt if a node takes longer.")
@click.option("--dry-run", is_flag=True, help="Only say which nodes would be upgraded.")
@click.option("--wait", is_flag=True, help="Follow it, and exit with 1 unless it completes with no failure.")
@as_json_option
def start(
    nodes: tuple[str, ...], pool: str | None, at_a_time: int, timeout: str, dry_run: bool, wait: bool, as_json: bool
) -> None:
    """Upgrade NODES, such as gpu[01-16], or else all that are outdated. Running tasks carry on."""
    chosen = ",".join(nodes) if nodes else None
    with Client() as client:
        if dry_run:
            _show_plan(client.plan_rollout(chosen, pool=pool), as_json)
            return
        rollout = client.start_rollout(chosen, pool=pool, at_a_time=at_a_time, timeout_s=timeout)
        if wait:
            rollout = _follow(client, rollout)
    _report(rollout, as_json)
    if wait and (rollout.state != "completed" or rollout.counts["failed"]):
        raise SystemExit(1)


def _show_plan(plan: RolloutPlan, as_json: bool) -> None:
    if as_json:
        show_json(plan)
        return
    say(f"Would upgrade {plan.ready.names or 'no node'}.")
    for group in plan.skipped:
        say(f"Would skip {group.names}: {group.reason}")


def _follow(client: Client, rollout: Rollout) -> Rollout:
    said = ""
    while rollout.state in ("running", "paused"):
        if said != _summary(rollout):
            say(said := _summary(rollout), aside=True)
        time.sleep(_POLL_S)
        try:
            rollout = client.rollout(rollout.id)
        except Unreachable:
            continue  # A rollout outlasts a restart of the console.
    return rollout


@upgrade.command()
@_id_argument
@as_json_option
def show(rollout_id: int | None, as_json: bool) -> None:
    """Show a rollout, and each of its nodes."""
    with Client() as client:
        rollout = client.rollout(rollout_id or _latest(client))
        nodes = every_page(functools.partial(client.rollout_nodes, rollout.id))
    if as_json:
        show_json({"rollout": rollout, "nodes": nodes})
        return
    _report(rollout, as_json=False)
    rows = [(each.node, each.state, elapsed(each.started_at, each.ended_at), each.note) for each in nodes]
    show_table(("NODE", "STATE", "TOOK", "REMARK"), rows, cut=False)


@upgrade.command("list")
@as_json_option
def list_rollouts(as_json: bool) -> None:
    """List rollouts, the latest first."""
    with Client() as client:
        page = every_page(client.rollouts)
    if as_json:
        show_json(page)
        return
    rows = [(each.id, each.state, each.build[:8], local_time(each.created_at), tally(each.counts)) for each in page]
    show_table(("ID", "STATE", "BUILD", "STARTED", "NODES"), rows)


def _add_action(name: str, method: Callable[[Client, int], Rollout], help_text: str) -> None:
    @upgrade.command(name, help=help_text)
    @_id_argument
    @as_json_option
    def act(rollout_id: int | None, as_json: bool) -> None:
        with Client() as client:
            _report(method(client, rollout_id or _latest(client)), as_json)


_add_action("pause", Client.pause_rollout, "Let no more nodes begin. Those that have begun go on.")
_add_action("continue", Client.continue_rollout, "Go on after a pause or a halt, leaving out nodes that failed.")
_add_action("cancel", Client.cancel_rollout, "End a rollout, leaving out the nodes that have not begun.")


def _latest(client: Client) -> int:
    if latest := client.rollouts(limit=1).items:
        return latest[0].id
    raise click.ClickException("There has been no rollout. Start one with `grid upgrade start`.")


def _summary(rollout: Rollout) -> str:
    return f"Rollout {rollout.id} is {rollout.state}: {tally(rollout.counts)}."


def _report(rollout: Rollout, as_json: bool) -> None:
    show_outcome(
        rollout,
        _summary(rollout) if rollout.state == "completed" else f"{_summary(rollout)} {rollout.reason}".strip(),
        as_json,
    )
