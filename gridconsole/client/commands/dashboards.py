"""The `grid` commands for the dashboard and the map."""

import statistics
from collections import Counter
from typing import Any, get_args

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_json, show_table
from gridconsole.client.commands.options import typed_moment
from gridconsole.client.dashboards import Colouring, Range
from gridconsole.formats.quantities import format_duration_s, format_units


@click.command()
@click.option("--pool", help="[default: all together]")
@click.option("--range", type=click.Choice(get_args(Range)), default="1h", show_default=True)
@click.option("--since", type=typed_moment, metavar="TIME", help="In place of --range.")
@click.option("--until", type=typed_moment, metavar="TIME")
@as_json_option
def dashboard(as_json: bool, **wanted: Any) -> None:
    """Sum up the dashboard's charts. --json gives every step."""
    with Client() as client:
        found = client.dashboard(**wanted)
    if as_json:
        show_json(found)
        return
    say(f"From {local_time(found.since)} to {local_time(found.until)}, in steps of {format_duration_s(found.step_s)}.")
    rows = []
    for chart, series in found.charts.items():
        for name, values in series.items():
            if any(known := [value for value in values if value is not None]):
                figures = map(format_units, (known[-1], statistics.fmean(known), max(known)))
                rows.append((chart, name, *figures, f"{sum(known):,}" if chart == "outcomes" else None))
    show_table(("CHART", "SERIES", "LATEST", "MEAN", "MOST", "TOTAL"), rows)


@click.command("map")
@click.option("--pool", help="[default: all]")
@click.option("--colour", type=click.Choice(get_args(Colouring)), default="state", show_default=True)
@click.option("--group", default="", metavar="ATTRIBUTE", help="[default: by pool]")
@as_json_option
def pool_map(as_json: bool, **wanted: Any) -> None:
    """Count the nodes of each shade of the map. --json gives every node."""
    with Client() as client:
        found = client.pool_map(**wanted)
    if as_json:
        show_json(found)
    else:
        counts = Counter((node.group, node.shade) for node in found.items)
        show_table(("GROUP", "NODES", "SHADE"), ((group, count, shade) for (group, shade), count in counts.items()))
