"""The `grid` commands for bookings."""

import functools
from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.bookings import Booking
from gridconsole.client.commands.display import as_json_option, local_time, say, show_json, show_table
from gridconsole.client.commands.options import together, typed_moment
from gridconsole.client.paging import every_page


def _holder(booking: Booking) -> str:
    return "maintenance" if booking.maintenance else booking.user or f"project {booking.project}"


_period_options = together(
    click.option("--from", "starts_at", type=typed_moment, metavar="TIME", help="[default: now]"),
    click.option("--until", "ends_at", type=typed_moment, metavar="TIME"),
    click.option("--for", "duration_s", metavar="DURATION", help="In place of --until: 90m, 2d."),
    click.option("--note", default="", help="Shown to everyone on the calendar."),
    as_json_option,
)


@click.command()
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="A whole node. Repeatable.")
@click.option("--gpu", "gpus", multiple=True, metavar="NODE:NUMBER|UUID", help="One GPU. Repeatable.")
@click.option("--user", help="Who it is for.")
@click.option("--project", help="Or, the project that it is for.")
@_period_options
def book(as_json: bool, **wanted: Any) -> None:
    """Keep GPUs or whole nodes for a user or a project.

    A TIME is 14:00 (today), 2030-01-31 or '2030-01-31 14:00', in this machine's zone unless it ends in Z or an offset.
    """
    if not (wanted["nodes"] or wanted["gpus"]):
        raise click.UsageError("Give at least one --node or --gpu.")
    if bool(wanted["user"]) == bool(wanted["project"]):
        raise click.UsageError("Give either --user or --project.")
    _book(as_json, **wanted)


@click.command()
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--pool", "whole_pool", metavar="NAME", help="Or, every node of this pool.")
@_period_options
def maintenance(as_json: bool, **wanted: Any) -> None:
    """Plan a window in which no job runs on some nodes. They are drained just in time.

    A TIME is as for `grid book`. `grid bookings` lists windows, and `grid unbook` cancels one or ends it early.
    """
    if bool(wanted["nodes"]) == bool(wanted["whole_pool"]):
        raise click.UsageError("Give either --pool or at least one --node.")
    _book(as_json, maintenance=True, **wanted)


def _book(as_json: bool, **wanted: Any) -> None:
    if bool(wanted["ends_at"]) == bool(wanted["duration_s"]):
        raise click.UsageError("Give either --until or --for.")
    with Client() as client:
        made = client.book(**wanted)
    if as_json:
        show_json(made)
    else:
        period = f"from {local_time(made.starts_at)} until {local_time(made.ends_at)}"
        say(f"Booking {made.id} holds {made.summary} for {_holder(made)}, {period}.")
        for warning in made.warnings:
            say(warning, aside=True)


@click.command()
@click.option("--pool")
@click.option("--node", metavar="NAME")
@click.option("--since", type=typed_moment, metavar="TIME", help="Include those that have ended since.  [default: now]")
@click.option("--until", type=typed_moment, metavar="TIME", help="Leave out those that start later.")
@as_json_option
def bookings(as_json: bool, **wanted: Any) -> None:
    """List bookings, earliest first."""
    with Client() as client:
        page = every_page(functools.partial(client.bookings, **wanted))
    if as_json:
        show_json(page)
    elif page.items:
        notes = [" ".join(booking.warnings) for booking in page]
        show_table(("ID", "STATE", "FOR", "FROM", "UNTIL", "WHAT", "NOTE"), map(_row, page), notes=notes)
    else:
        say("Nothing is booked. An operator can make a booking with `grid book`.", aside=True)


def _row(booking: Booking) -> tuple[object, ...]:
    period = local_time(booking.starts_at), local_time(booking.ends_at)
    return booking.id, booking.state, _holder(booking), *period, booking.summary, booking.note


@click.command()
@click.argument("ids", nargs=-1, required=True, type=click.IntRange(1))
@as_json_option
def unbook(ids: tuple[int, ...], as_json: bool) -> None:
    """Cancel bookings. Jobs that are running under them carry on."""
    with Client() as client:
        found = [client.booking(booking_id) for booking_id in dict.fromkeys(ids)]
        for booking in found:
            client.cancel_booking(booking.id)
            if not as_json:
                say(f"Cancelled booking {booking.id}, of {booking.summary} for {_holder(booking)}.")
    if as_json:
        show_json(found[0] if len(found) == 1 else found)
