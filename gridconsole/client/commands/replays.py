"""The `grid` commands for what-if replays."""

import functools
from typing import Any, BinaryIO

import click
import msgspec

from gridconsole.client.accounting import Cell, Unit, format_cell
from gridconsole.client.api import Client
from gridconsole.client.commands.chores import follow
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, show_table, tell
from gridconsole.client.commands.options import without_none
from gridconsole.client.commands.policy import policy_text
from gridconsole.client.paging import every_page
from gridconsole.client.replays import Replay, ReplayResult, ReplayRow
from gridconsole.formats.limits import ORDERS

_ROWS_SHOWN = 8
_RUN: dict[str, tuple[str, Unit]] = {
    "jobs": ("JOBS", "count"),
    "refused": ("REFUSED", "count"),
    "mean_wait_s": ("MEAN WAIT", "seconds"),
    "p90_wait_s": ("90TH", "seconds"),
    "max_wait_s": ("LONGEST", "seconds"),
    "mean_bounded_slowdown": ("SLOWDOWN", "number"),
    "utilisation": ("CORES BUSY", "share"),
}
_GROUP: dict[str, tuple[str, Unit]] = {
    "jobs": ("JOBS", "count"),
    "refused": ("REFUSED", "count"),
    "current_mean_wait_s": ("MEAN WAIT", "seconds"),
    "draft_mean_wait_s": ("DRAFT", "seconds"),
    "change": ("CHANGE", "change"),
}
_REFUSAL: dict[str, tuple[str, Unit]] = {"jobs": ("JOBS", "count"), "example": ("FOR EXAMPLE", "text")}
_GROUPINGS = {"by-queue": "QUEUE", "by-size": "CORES", "gains": "WHO GAINS", "losses": "WHO LOSES"}


class NodeGroup(click.ParamType):
    """Only splits it. The console judges the values."""

    name = "count=N,cpus=N"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        group: dict[str, Any] = {"attributes": {}}
        for part in value.split(","):
            key, _, text = (each.strip() for each in part.partition("="))
            if not (key and text):
                self.fail(f"{part!r} is not KEY=VALUE. A group is like count=4,cpus=64,memory=256G,gpus=2.")
            if key in ("count", "cpus", "gpus"):
                group[key] = click.INT(text, param, ctx)
            elif key == "memory":
                group["memory_mb"] = text
            else:
                group["attributes"][key] = text
        return group


@click.command()
@click.option("--dataset", metavar="NAME", help="Whose jobs to replay.")
@click.option("--pool", metavar="NAME", help="Or, a pool's finished jobs.")
@click.option("--since", metavar="DAY", help="Only those submitted from then on: 2030-01-31 or 2030-01-31T14:00Z.")
@click.option("--until", metavar="DAY", help="Only those submitted before then.")
@click.option("--policy", "file", type=click.File("rb"), help="The draft, as `grid policy export` writes one.")
@click.option(
    "--base",
    type=click.Choice(["current", "default"]),
    help="Or, start from the current policy or a new pool's. [default: current for a pool, default for a dataset]",
)
@click.option("--order", type=click.Choice(list(ORDERS)), help="In place of that policy's.")
@click.option("--reroute", is_flag=True, help="Place each job as if it had named no queue.")
@click.option("--cpus", type=int, help="Hardware that is this many cores, which any job may take in any number.")
@click.option("--gpus", type=int, help="With --cpus. [default: as many as now]")
@click.option(
    "--nodes", type=NodeGroup(), multiple=True, help="Or, groups of nodes, with memory=, gpus= and NAME=EXPR."
)
@click.option("--add-nodes", type=NodeGroup(), multiple=True, help="Or, such groups as well as the current hardware.")
@click.option("-m", "--note", help="What you are trying, for the list of replays.")
@click.option("--no-wait", is_flag=True, help="Print its id, and leave it running.")
@as_json_option
def replay(file: BinaryIO | None, order: str | None, no_wait: bool, as_json: bool, **wanted: Any) -> None:
    """Replay past jobs through the scheduler under a draft policy or other hardware, beside the current setup.

    The period is all of a dataset, or a pool's last 30 days, unless given. Ctrl-C cancels.
    """
    if bool(wanted["dataset"]) == bool(wanted["pool"]):
        raise click.UsageError("Give either --dataset or --pool.")
    if file and wanted["base"]:
        raise click.UsageError("Give either --policy or --base.")
    wanted["base"] = wanted["base"] or ("current" if wanted["pool"] else "default")
    wanted |= {"file": file and policy_text(file), "policy": {"order": order} if order else {}}
    with Client() as client:
        found = client.start_replay(**without_none(wanted))
        if not no_wait:
            found = client.replay(follow(client, found.id).id)
    if no_wait and not as_json:
        say(str(found.id))
    else:
        _show(found, as_json)


def _show(found: Replay, as_json: bool) -> None:
    if as_json:
        about, result = msgspec.structs.asdict(found), found.result
        del about["result"]
        show_json(
            about if result is None else msgspec.structs.asdict(result.draft) | about | msgspec.structs.asdict(result)
        )
        return
    say(f"Replay {found.id}, of {_source(found)}" + (f": {found.note}" if found.note else ""))
    if found.result:
        _describe(found.result)
    else:
        show_facts(
            {
                "State": found.state if found.ended_at else f"{found.state}, at {found.progress:.0%}",
                "Problem": found.problem,
            }
        )


def _source(found: ReplayRow) -> str:
    return f"dataset {found.dataset}" if found.dataset else f"pool {found.pool}"


def _describe(result: ReplayResult) -> None:
    headline = result.headline
    show_facts(
        {
            "Period": f"{headline.since.date()} to {headline.until.date()}",
            "Draft": headline.drafted,
            "Verdict": f"{headline.verdict}. {headline.summary}",
            "Trust": f"{headline.trust}. {result.trust_summary}",
        }
    )
    runs = {"real": result.real, "current": result.current, "draft": result.draft}
    _table("RUN", "name", _RUN, [{"name": name, **msgspec.structs.asdict(run)} for name, run in runs.items()])
    _table("REFUSED FOR", "reason", _REFUSAL, result.tables["refusals"])
    for name, heading in _GROUPINGS.items():
        _table(heading, "name", _GROUP, result.tables[name])
    say("\n" + "\n".join(result.caveats))


def _table(heading: str, first: str, columns: dict[str, tuple[str, Unit]], rows: list[dict[str, Cell]]) -> None:
    if rows:
        say("")
        lines = ([row[first], *(format_cell(row[key], unit) for key, (_, unit) in columns.items())] for row in rows)
        show_table([heading, *(title for title, _ in columns.values())], list(lines)[:_ROWS_SHOWN])
    if len(rows) > _ROWS_SHOWN:
        say(f"and {len(rows) - _ROWS_SHOWN:,} more")


@click.group()
def replays() -> None:
    """List, show and cancel what `grid replay` and the What if page started."""


@replays.command("list")
@click.option("--dataset", metavar="NAME")
@click.option("--pool", metavar="NAME")
@as_json_option
def list_replays(dataset: str | None, pool: str | None, as_json: bool) -> None:
    """List the replays, newest first."""
    with Client() as client:
        page = every_page(functools.partial(client.replays, dataset=dataset, pool=pool))
    if as_json:
        show_json(page)
    elif page.items:
        rows = [
            (
                it.id,
                it.state,
                _source(it),
                it.headline and it.headline.verdict,
                it.note or (it.headline and it.headline.drafted) or None,
            )
            for it in page
        ]
        show_table(("ID", "STATE", "OF", "VERDICT", "DRAFT"), rows)
    else:
        tell("There are no replays. Start one with `grid replay`.")


@replays.command()
@click.argument("replay_id", metavar="ID", type=click.IntRange(1))
@click.option("--csv", "table", metavar="TABLE", help="Print one table whole, such as by-queue or refused-jobs.")
@as_json_option
def show(replay_id: int, table: str | None, as_json: bool) -> None:
    """Show a replay's result, or how far it has got."""
    with Client() as client:
        if table:
            say(client.replay_csv(replay_id, table).removesuffix("\n"))
        else:
            _show(client.replay(replay_id), as_json)


@replays.command()
@click.argument("replay_id", metavar="ID", type=click.IntRange(1))
@as_json_option
def cancel(replay_id: int, as_json: bool) -> None:
    """Cancel a replay. One that is over is left as it is."""
    with Client() as client:
        client.cancel_chore(client.replay(replay_id).id)  # An import with that id is not to be cancelled.
        found = client.replay(replay_id)
    if as_json:
        _show(found, as_json)
    else:
        say(
            f"Replay {found.id} is cancelled."
            if found.state == "cancelled"
            else f"Replay {found.id} had {found.state}."
        )
