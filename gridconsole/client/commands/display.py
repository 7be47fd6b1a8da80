"""Printing. Whatever came from other people passes through here, and comes out as plain text."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import click
import msgspec

from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import inert, one_line

as_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_COLOURS = {
    **dict.fromkeys(("completed", "online", "current", "ok", "done"), "green"),
    **dict.fromkeys(("failed", "offline", "lost", "stale", "refused"), "red"),
    **dict.fromkeys(("held", "draining", "drained", "evicted", "missing", "unavailable"), "yellow"),
    "running": "blue",
}
_NARROWEST_LAST_COLUMN = 20


def show_json(value: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def say(text: str, *, aside: bool = False) -> None:
    click.echo(inert(text).replace("\r", ""), err=aside)


def tell(news: str) -> None:
    say(news, aside=True)


def show_outcome(record: object, sentence: str, as_json: bool) -> None:
    if as_json:
        show_json(record)
    else:
        say(sentence)


def show_facts(facts: Mapping[str, str | None], *, aside: bool = False) -> None:
    shown = {name: value for name, value in facts.items() if value}
    width = max(map(len, shown))
    for name, value in shown.items():
        say(f"  {name:{width}}  " + value.replace("\n", "\n" + " " * (width + 4)), aside=aside)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, cut: bool = True, notes: Sequence[str | None] = ()
) -> None:
    """One line for each row, so that it can be piped. Only on a terminal is the last column cut to fit.

    `notes` has an item for each row, and any that is text goes on a line beneath it.
    """
    from rich.cells import cell_len, set_cell_size  # Slow to import, and `grid submit` draws no table.

    lines = [list(headings), *([one_line("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headings))]
    if cut and sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
        widths[-1] = min(widths[-1], max(_NARROWEST_LAST_COLUMN, room))
    for number, line in enumerate(lines):
        cells = [set_cell_size(cell, width) for cell, width in zip(line, widths, strict=True)]
        cells[-1] = cells[-1].rstrip()
        if number and "STATE" in headings:
            column = headings.index("STATE")
            cells[column] = click.style(cells[column], fg=_COLOURS.get(line[column]))
        click.secho("  ".join(cells).rstrip(), bold=not number or None)
        if number and notes and (note := notes[number - 1]):
            click.secho(" " * (widths[0] + 2) + one_line(note), dim=True)


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def elapsed(start: datetime | None, end: datetime | None) -> str | None:
    return format_duration_s(max(0, ((end or datetime.now(UTC)) - start).total_seconds())) if start else None


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
