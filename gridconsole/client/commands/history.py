"""The `grid` commands for imported history."""

import codecs
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from gridconsole.client.api import Client
from gridconsole.client.commands.chores import wait_for
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table, tell
from gridconsole.client.commands.options import together, without_none
from gridconsole.client.errors import GridError
from gridconsole.client.history import Chore, Dataset
from gridconsole.client.paging import every_page
from gridconsole.formats.text import counted, inert, one_line

_BAD_ROWS_SHOWN = 20
_IMPORTS_SHOWN = 10


@click.group()
def history() -> None:
    """Import accounting logs as datasets for reports and replays, and export history."""


_site_options = together(
    click.option("--zone", help="Of the site's clocks, such as Europe/Berlin."),
    click.option("--cpus", type=int, help="How many cores the machine has."),
    click.option("--nodes", type=int, help="How many nodes it has."),
    click.option("--gpus", type=int, help="How many GPUs it has."),
    as_json_option,
)


@history.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@click.option("--dataset", required=True, metavar="NAME", help="It is made if it is new.")
@click.option("--format", help="[default: told from the contents]")
@click.option("--columns", metavar="NAME,NAME...", help="For a table without a header, as given to `sacct --format`.")
@_site_options
def import_logs(files: tuple[str, ...], dataset: str, columns: str | None, as_json: bool, **options: Any) -> None:
    """Upload Slurm, HTCondor, PBS, Torque or SWF logs, plain or gzipped, and wait until they are imported.

    Jobs that the dataset has already are not added again. Without --zone, the time zone is the dataset's, else the
    file's own, else UTC. Ctrl-C cancels.
    """
    options["columns"], ended = columns.split(",") if columns else None, []
    with Client() as client:
        for path in files:
            ended.append(chore := wait_for(client, client.import_history(path, dataset, tell=tell, **options).id))
            if not as_json or chore.state != "completed":
                _describe_import(chore, aside=chore.state != "completed")
            if chore.state == "cancelled":
                break
    if as_json:
        results = [_import_facts(each) for each in ended]
        show_json(results[0] if len(files) == 1 else results)
    if any(each.state != "completed" for each in ended):
        raise click.exceptions.Exit(1)


def _import_facts(chore: Chore) -> dict[str, Any]:
    about = {"id": chore.id, "dataset": chore.dataset, "file": chore.request["file"], "state": chore.state}
    return about | {"problem": chore.problem, "created_at": chore.created_at} | (chore.result or {})


def _describe_import(chore: Chore, *, aside: bool = False) -> None:
    result = chore.result or {}
    ending = {"completed": "", "failed": f"Failed. {chore.problem} ", "cancelled": "Cancelled. "}.get(chore.state)
    news = f"{chore.state}, at {chore.progress:.0%}" if ending is None else ending + result["summary"]
    say(f"{chore.request['file']}: {news}", aside=aside)
    for row in (shown := result["bad_rows"][:_BAD_ROWS_SHOWN]):
        say(f"  line {row['line']}: {one_line(row['cause'])}", aside=aside)
    if more := result["bad_row_count"] - len(shown):
        say(f"  and {more:,} more. --json lists the first {len(result['bad_rows']):,}.", aside=aside)


def _period(found: Dataset) -> str | None:
    return f"{found.first_at.date()} to {found.last_at.date()}" if found.first_at and found.last_at else None


def _machine(found: Dataset) -> str | None:
    sizes = (found.cpus, "core"), (found.nodes, "node"), (found.gpus, "GPU")
    return ", ".join(counted(count, noun) for count, noun in sizes if count is not None) or None


@history.command("list")
@as_json_option
def list_datasets(as_json: bool) -> None:
    """List the datasets."""
    with Client() as client:
        page = every_page(client.datasets)
    if as_json:
        show_json(page)
    elif page.items:
        rows = [(each.name, f"{each.jobs:,}", _period(each), each.zone or None, _machine(each)) for each in page]
        show_table(("NAME", "JOBS", "PERIOD", "ZONE", "MACHINE"), rows)
    else:
        tell("There are no datasets. Make one with `grid history import FILE --dataset NAME`.")


def _describe(found: Dataset) -> None:
    say(f"Dataset {found.name}")
    facts = {"Jobs": f"{found.jobs:,}", "Period": _period(found), "Time zone": found.zone}
    show_facts(facts | {"Machine": _machine(found) or "not stated"})


@history.command()
@click.argument("name")
@as_json_option
def show(name: str, as_json: bool) -> None:
    """Show a dataset and its latest imports, with the rows that could not be read."""
    with Client() as client:
        found, imports = client.dataset(name), every_page(functools.partial(client.imports, name)).items
    if as_json:
        show_json(msgspec.structs.asdict(found) | {"imports": [_import_facts(each) for each in imports]})
        return
    _describe(found)
    for chore in imports[:_IMPORTS_SHOWN]:
        say(f"\nImport {chore.id}, by {chore.owner or 'a former user'} at {local_time(chore.created_at)}")
        _describe_import(chore)


@history.command("set")
@click.argument("name")
@click.option("--forget-size", is_flag=True, help="Let the machine's size be inferred from the jobs.")
@_site_options
def set_dataset(name: str, forget_size: bool, as_json: bool, **options: Any) -> None:
    """State a dataset's time zone, or the size of its machine."""
    changes = dict.fromkeys(("cpus", "nodes", "gpus") if forget_size else ())
    if not (changes := changes | without_none(options)):
        raise click.UsageError("Give --zone, --cpus, --nodes, --gpus or --forget-size.")
    with Client() as client:
        (show_json if as_json else _describe)(client.change_dataset(name, **changes))


@history.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@as_json_option
def delete(name: str, yes: bool, as_json: bool) -> None:
    """Delete a dataset, with its jobs, replays and recommendations. On a terminal it asks first."""
    with Client() as client:
        found = client.dataset(name)
        what = f"dataset {found.name} and its {counted(found.jobs, 'job')}"
        if not yes and sys.stdin.isatty():
            click.confirm(f"Delete {what}?", abort=True, err=True)
        client.delete_dataset(name)
    if as_json:
        show_json(found)
    else:
        say(f"Deleted {what}.")


@history.command()
@click.option("--dataset", metavar="NAME")
@click.option("--pool", metavar="NAME", help="Or, a pool's finished jobs.")
@click.option("--format", type=click.Choice(["csv", "swf"]), help="[default: swf if FILE ends so, else csv]")
@click.option("--since", metavar="DAY", help="Only those submitted from then on: 2030-01-31 or 2030-01-31T14:00Z.")
@click.option("--until", metavar="DAY", help="Only those submitted before then.")
@click.option("--output", "-o", type=click.Path(dir_okay=False), metavar="FILE", help="[default: standard output]")
def export(output: str | None, **wanted: str | None) -> None:
    """Write history as CSV, with a row for each attempt, or in the Standard Workload Format."""
    if bool(wanted["dataset"]) == bool(wanted["pool"]):
        raise click.UsageError("Give either --dataset or --pool.")
    wanted["format"] = wanted["format"] or ("swf" if (output or "").lower().endswith(".swf") else "csv")
    with Client() as client:
        pieces = client.export_history(**wanted)
        if output and output != "-":
            _save(pieces, Path(output))
        elif sys.stdout.isatty():
            for text in codecs.iterdecode(pieces, "utf-8"):
                click.echo(inert(text), nl=False)
        else:
            sys.stdout.buffer.writelines(pieces)


def _save(pieces: Iterator[bytes], path: Path) -> None:
    """A file that was there is lost only to a whole export."""
    is_plain = path.is_file() or not path.exists()
    partial = Path(f"{path.resolve()}.{os.getpid()}.part") if is_plain else path
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        if is_plain:
            partial.replace(path.resolve())
    except OSError as error:
        raise GridError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if is_plain:
            partial.unlink(missing_ok=True)


@history.command()
@click.argument("name")
@click.option("--field", "fields", multiple=True, metavar="PROJECT=FIELD", help="An empty FIELD takes it away.")
@click.option("--units-per-core-hour", type=float, help="For jobs whose charge the log does not give.")
@click.option("--units-per-gpu-hour", type=float)
@click.option("--forget-rates", is_flag=True, help="Leave those jobs' service units unknown.")
@as_json_option
def terms(name: str, fields: tuple[str, ...], forget_rates: bool, as_json: bool, **rates: float | None) -> None:
    """Show or state a dataset's fields of study and charge rates, which its logs do not have."""
    changes: dict[str, Any] = {rate: value for rate, value in rates.items() if forget_rates or value is not None}
    for project, _, field in (each.rpartition("=") for each in fields):
        if not project:
            raise click.BadParameter("must be like lattice=Physics.", param_hint="--field")
        changes.setdefault("fields_of_study", {})[project] = field
    with Client() as client:
        found = client.change_dataset_terms(name, **changes) if changes else client.dataset_terms(name)
    if as_json:
        show_json(found)
        return
    stated = {"a core-hour": found.units_per_core_hour, "a GPU-hour": found.units_per_gpu_hour}
    show_facts(
        {f"Service units for {what}": "not stated" if rate is None else f"{rate:g}" for what, rate in stated.items()}
    )
    if found.fields_of_study:
        show_table(("PROJECT", "FIELD OF STUDY"), sorted(found.fields_of_study.items()))
