"""The `grid` commands for projects and fair share."""

import functools
import re
from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, show_table
from gridconsole.client.commands.options import pool_or_oldest, together, without_none
from gridconsole.client.paging import every_page
from gridconsole.client.projects import Project, ProjectUsage, QueueUsage, Standing, UserUsage
from gridconsole.formats.quantities import format_percent, format_units
from gridconsole.formats.text import counted

_AMOUNTS = ("UNITS", "CORE-HOURS", "GPU-HOURS")


@click.command()
@as_json_option
def projects(as_json: bool) -> None:
    """List your projects, or for an admin all, with what each has used."""
    with Client() as client:
        page = every_page(client.projects)
    if as_json:
        show_json(page)
    elif page.items:
        headings = "NAME", "STATE", "MEMBERS", "USED", "LEFT", "LAST DAY", "FIELD"
        show_table(headings, map(_project_row, page), notes=[each.notice for each in page])
    else:
        say("You are in no project. An admin can add one with `grid project add`.", aside=True)


def _project_row(each: Project) -> tuple[object, ...]:
    left = None if each.left_units is None else format_units(each.left_units)
    used = format_units(each.used_units)
    return each.name, each.state, len(each.members), used, left, each.allocation_ends_on, each.field_of_study


@click.group()
def project() -> None:
    """Show a project's usage; or, as an admin, add, change or remove one."""


@project.command()
@click.argument("name")
@as_json_option
def show(name: str, as_json: bool) -> None:
    """Show what is used and left, and by whom."""
    with Client() as client:
        found, usage = client.project(name), client.project_usage(name)
    if as_json:
        show_json({"project": found, "usage": usage})
    else:
        _show_project(found, as_json=False)
        _show_usage(usage)


def _show_project(found: Project, *, as_json: bool) -> None:
    if as_json:
        show_json(found)
        return
    allocation = "no limit"
    if found.allocation_units is not None:
        until = f" through {found.allocation_ends_on}" if found.allocation_ends_on else ""
        allocation = f"{counted(found.allocation_units, 'service unit')}, from {found.allocation_starts_on}{until}"
    say(f"Project {found.name}")
    show_facts(
        {
            "Field": found.field_of_study,
            "Members": ", ".join(found.members) or "none",
            "Allocation": allocation,
            "Used": format_units(found.used_units),
            "Left": None if found.left_units is None else format_units(found.left_units),
            "Notice": found.notice,
        }
    )


def _show_usage(usage: ProjectUsage) -> None:
    say("\nIts share is " + ", ".join(f"{share:,} in pool {pool}" for pool, share in usage.shares.items()) + ".")
    if usage.runs_out_on:
        say(f"At the last week's pace, its allocation will be used up on {usage.runs_out_on}.")
    if usage.by_queue:
        say("")
        show_table(("USER", *_AMOUNTS), ((each.user, *_amounts(each)) for each in usage.by_user))
        say("")
        rows = ((each.pool, each.queue or None, *_amounts(each)) for each in usage.by_queue)
        show_table(("POOL", "QUEUE", *_AMOUNTS), rows)


def _amounts(each: UserUsage | QueueUsage) -> list[str]:
    return [format_units(amount) for amount in (each.units, each.core_hours, each.gpu_hours)]


_project_options = together(
    click.argument("name"),
    click.option("--member", "members", multiple=True, metavar="USER", help="Add this user. Repeatable."),
    click.option("--field", "field_of_study", help="Its field of study."),
    click.option("--units", "allocation_units", metavar="N|none", help="The service units allocated, in all."),
    click.option("--from", "allocation_starts_on", metavar="DATE", help="The allocation's first day, in UTC."),
    click.option("--through", "allocation_ends_on", metavar="DATE|none", help="Its last day."),
    as_json_option,
)


def _given(options: dict[str, str | None]) -> Any:
    """What cannot be read is passed on, for the console to refuse in its own words."""
    given = without_none(options)
    if re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5}", units := given.get("allocation_units", "")):
        given["allocation_units"] = int(units.replace(",", ""))
    return given | {name: None for name in ("allocation_units", "allocation_ends_on") if given.get(name) == "none"}


@project.command()
@_project_options
def add(name: str, members: tuple[str, ...], as_json: bool, **options: str | None) -> None:
    """Add a project. A DATE is written 2030-01-31, and an allocation starts today unless told otherwise."""
    with Client() as client:
        _show_project(client.add_project(name, members, **_given(options)), as_json=as_json)


@project.command("set")
@click.option("--remove-member", "leavers", multiple=True, metavar="USER", help="Repeatable.")
@_project_options
def change(name: str, members: tuple[str, ...], leavers: tuple[str, ...], as_json: bool, **options: str | None) -> None:
    """Change only what is given. Raising --units tops an allocation up, and a later --from starts its count afresh."""
    changes = _given(options)
    with Client() as client:
        if members or leavers:
            present = set(client.project(name).members)
            if strangers := sorted(set(leavers) - present):
                raise click.UsageError(f"{strangers[0]!r} is not a member of {name}.")
            changes["members"] = sorted(present.union(members).difference(leavers))
        if not changes:
            raise click.UsageError("Give something to change.")
        _show_project(client.change_project(name, **changes), as_json=as_json)


@project.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a project that no job or booking names."""
    with Client() as client:
        client.remove_project(name)
    say(f"Removed project {name}.")


@click.command()
@click.option("--pool", help="[default: the oldest]")
@click.option("--user", help="Whose standing to explain.  [default: yours]")
@as_json_option
def share(pool: str | None, user: str | None, as_json: bool) -> None:
    """Show your standing in a pool's fair share and why, and then everyone's."""
    with Client() as client:
        fetch = functools.partial(client.standings, pool_or_oldest(client, pool))
        own = every_page(functools.partial(fetch, user=user or client.me().name))
        everyone = every_page(fetch)
    if as_json:
        show_json(own if user else everyone)
        return
    for each in own:
        say(f"{each.user}, {f'in project {each.project}' if each.project else 'outside any project'}")
        say("".join(f"  {sentence}\n" for sentence in each.explanation))
    headings = "PLACE", "USER", "PROJECT", "SHARE", "DUE", "USED", "CORES", "QUEUED", "SCORE"
    show_table(headings, map(_standing_row, everyone))


def _standing_row(each: Standing) -> tuple[object, ...]:
    fractions = format_percent(each.share_fraction), format_percent(each.usage_fraction)
    work = each.cpus, each.queued_tasks
    return each.place, each.user, each.project, each.share, *fractions, *work, f"{each.score:.2f}"
