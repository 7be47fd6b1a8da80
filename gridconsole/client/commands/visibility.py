"""The `grid` command for who sees a pool."""

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_json


@click.command()
@click.argument("pool")
@click.option("--user", "users", multiple=True, metavar="NAME", help="One who sees it. It may be repeated.")
@click.option("--project", "projects", multiple=True, metavar="NAME", help="One whose members see it. Likewise.")
@click.option("--staff-only", is_flag=True, help="Show it only to its operators and admins.")
@click.option("--everyone", is_flag=True, help="Show it to everyone.")
@as_json_option
def visibility(
    pool: str, users: tuple[str, ...], projects: tuple[str, ...], staff_only: bool, everyone: bool, as_json: bool
) -> None:
    """Show who sees a pool, or set it. The names given replace those that it has."""
    if (choices := bool(users or projects) + staff_only + everyone) > 1:
        raise click.UsageError("Give names, --staff-only or --everyone, but only one of them.")
    with Client() as client:
        if choices:
            found = client.set_visibility(pool, restricted=not everyone, users=users, projects=projects)
        else:
            found = client.visibility(pool)
    if as_json:
        show_json(found)
        return
    named = ["its operators and admins", *found.users, *(f"project {name}" for name in found.projects)]
    say(f"Pool {pool} is seen {'only by ' + ', '.join(named) if found.restricted else 'by everyone'}.")
