"""`grid scavenge`."""

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json, show_table
from gridconsole.client.commands.options import pool_option, pool_or_oldest
from gridconsole.client.scavenging import ScavengedServers
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted


@click.command()
@click.argument("servers", nargs=-1)
@click.option("--start", is_flag=True, help="Start scavenging SERVERS, or else all that allow it.")
@pool_option
@as_json_option
def scavenge(servers: tuple[str, ...], start: bool, pool: str | None, as_json: bool) -> None:
    """Show how many core-hours the monitor-only servers could give, or start using them."""
    if servers and not start:
        raise click.UsageError("Add --start to scavenge those servers.")
    with Client() as client:
        pool = pool_or_oldest(client, pool)
        found = client.scavenge_servers(pool, servers or None) if start else client.idle_servers(pool)
    if as_json:
        show_json(found)
    elif isinstance(found, ScavengedServers):
        say(f"Scavenging {counted(len(found.servers), 'server')}, as version {found.version} of the policy.")
    elif not found.servers:
        say(f"Pool {pool} has no monitor-only nodes.", aside=True)
    else:
        rows = [
            (
                it.name,
                it.cpus,
                f"{it.mean_idle_cpus:.1f}",
                format_duration_s(it.watched_s),
                f"{it.weekly_core_hours:,.0f}",
                it.obstacle,
            )
            for it in found.servers
        ]
        show_table(("SERVER", "CORES", "IDLE", "WATCHED", "CORE-HOURS A WEEK", "REMARK"), rows)
        say(f"\nAt this rate they could give {found.weekly_core_hours:,.0f} core-hours a week.")
