"""The `grid` commands for usage reports."""

import sys
from typing import Any, get_args

import click

from gridconsole.client.accounting import MEASURES, Report, ReportSection, ReportTable, Step, Topic, format_cell
from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, show_table
from gridconsole.formats.text import counted, one_line

_ROWS_SHOWN = 20


@click.command()
@click.argument("topics", nargs=-1, type=click.Choice([*get_args(Topic), "all"]), metavar="[TOPIC]...")
@click.option("--dataset", metavar="NAME", help="[default: this console's pools]")
@click.option("--pool", metavar="NAME", help="One pool, or one cluster of a dataset.")
@click.option("--since", metavar="DAY", help="From then on: 2030-01-31 or 2030-01-31T14:00.")
@click.option("--until", metavar="DAY", help="Up to then, which is not included.")
@click.option("--queue", metavar="NAME")
@click.option("--project", metavar="NAME")
@click.option("--user", metavar="NAME")
@click.option("--zone", help="Where days begin. [default: the dataset's, or UTC]")
@click.option("--step", type=click.Choice(get_args(Step)), help="Of what is shown over time.")
@click.option("--version", type=int, help="Compare before and after this version of the pool's policy.")
@click.option("--split", metavar="DAY", help="Or, before and after this.")
@click.option("--other-since", metavar="DAY", help="Or, compare the period with another.")
@click.option("--other-until", metavar="DAY")
@click.option("--limit", type=int, help=f"The most rows of each table. [default: {_ROWS_SHOWN}, or 1,000 in JSON]")
@click.option("--csv", "table", metavar="TABLE", help="Print the whole of one table, such as usage-by-user, as CSV.")
@as_json_option
def report(topics: tuple[Topic, ...], table: str | None, limit: int | None, as_json: bool, **scope: Any) -> None:
    """Report on the history of a dataset, a pool or all pools.

    It counts the jobs, and gives the deciles of their waits and sizes. For more, name topics: jobs, usage, waits,
    requests, geometry, waste, compare, or all.
    """
    if table and (topics or as_json or limit is not None):
        raise click.UsageError("--csv prints one whole table, so it takes no topic, --limit or --json.")
    if any(scope[name] is not None for name in ("version", "split", "other_since", "other_until")):
        topics += ("compare",)
    with Client() as client:
        if table:
            _write(client.report_csv(table, **scope))
        elif as_json:
            show_json(client.report(*topics, limit=limit, **scope))
        else:
            _describe(client.report(*topics, limit=_ROWS_SHOWN if limit is None else limit, **scope))


def _write(text: str) -> None:
    if sys.stdout.isatty():
        say(text.rstrip())
    else:
        sys.stdout.buffer.write(text.encode())


def _describe(found: Report) -> None:
    period = f", {format_cell(found.since, 'time')} to {format_cell(found.until, 'time')} ({found.zone})"
    say(f"{counted(found.job_count, 'job')} in {found.source}{period if found.since else ''}")
    if found.by_state:
        say(", ".join(f"{count:,} {state.replace('_', ' ')}" for state, count in found.by_state.items()) + "\n")
        rows = [
            [column.title, *(format_cell(value, column.unit) for value in getattr(found, key) or [None] * 11)]
            for key, column in MEASURES.items()
        ]
        show_table(["DECILES", "LEAST", *(f"{tenths}0%" for tenths in range(1, 10)), "MOST"], rows, cut=False)
    for section in found.sections:
        _describe_section(section)


def _describe_section(section: ReportSection) -> None:
    click.secho(f"\n{section.title}", bold=True, underline=True)
    say(one_line(section.summary))
    show_facts({each.title: f"{each.text}  {each.detail}".rstrip() for each in section.headlines})
    for table in section.tables:
        _describe_table(table)


def _describe_table(table: ReportTable) -> None:
    say(f"\n{table.title} ({table.name})")
    if table.rows:
        show_table(
            [each.title.upper() for each in table.columns], [_texts(table, row) for row in table.rows], cut=False
        )
    if not table.row_count:
        say(one_line(table.note))
    elif more := table.row_count - len(table.rows):
        say(f"and {more:,} more. `--csv {table.name}` has them all.")


def _texts(table: ReportTable, row: dict[str, Any]) -> list[str]:
    return [format_cell(row[each.key], row["unit"] if each.unit == "mixed" else each.unit) for each in table.columns]
