"""The `grid` commands for notices, and for how you are told."""

from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import (
    as_json_option,
    local_time,
    say,
    show_facts,
    show_json,
    show_outcome,
    show_table,
)
from gridconsole.client.commands.options import without_none
from gridconsole.client.commands.submit_options import parse_ends
from gridconsole.client.notices import End, Notice
from gridconsole.formats.text import counted, inert


@click.command()
@click.option("--all", "every", is_flag=True, help="Those that you have read too.")
@click.option("--end", type=click.Choice(["completed", "failed", "cancelled"]))
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@as_json_option
def notices(every: bool, end: End | None, limit: int, as_json: bool) -> None:
    """List your unread notices of jobs that have ended, the latest first."""
    with Client() as client:
        page = client.notices(unread=not every, end=end, limit=limit)
    if as_json:
        show_json(page)
    elif page.items:
        show_table(("ID", "STATE", "ABOUT", "ENDED", "NAME"), map(_row, page), notes=[each.text for each in page])
        if page.count > len(page.items):
            say(f"And {page.count - len(page.items):,} more.", aside=True)
    else:
        say("No notices." if every else "No unread notices.", aside=True)


def _row(notice: Notice) -> tuple[object, ...]:
    about = f"job {notice.job_id}" if notice.job_id else f"workflow {notice.workflow_id}"
    return notice.id, notice.end, about, local_time(notice.ended_at), notice.name or None


@click.group()
def notice() -> None:
    """Mark notices as read, and choose how you are told."""


@notice.command()
@click.argument("ids", nargs=-1, type=click.IntRange(1))
@click.option("--all", "every", is_flag=True, help="In place of IDS.")
@as_json_option
def read(ids: tuple[int, ...], every: bool, as_json: bool) -> None:
    """Mark notices as read."""
    if every == bool(ids):
        raise click.UsageError("Give either IDS or --all.")
    with Client() as client:
        marked = client.read_notices(ids or None, all=every)
    show_outcome(marked, f"Marked {counted(marked.count, 'notice')} as read.", as_json)


@notice.command()
@click.option("--address", help="Where mail goes. '' for no mail.")
@click.option("--mail-on", type=parse_ends, metavar="ENDS", help="Some of completed,failed,cancelled; all; or none.")
@click.option("--unread-on", type=parse_ends, metavar="ENDS", help="The ends that count as unread.")
@as_json_option
def settings(as_json: bool, **options: Any) -> None:
    """Show how you are told of ends, or change it."""
    changes = without_none(options)
    with Client() as client:
        found = client.change_notice_settings(**changes) if changes else client.notice_settings()
    if as_json:
        show_json(found)
        return
    show_facts(
        {
            "Address": found.address or "none, so you get no mail",
            "Mail on": ", ".join(found.mail_on) or "none",
            "Unread on": ", ".join(found.unread_on) or "none",
            "Last mail": local_time(found.sent_at) if found.sent_at else None,
            "Problem": found.error if found.has_mail_server else "This console has no mail server.",
        }
    )


@notice.command("test")
@as_json_option
def send_test(as_json: bool) -> None:
    """Mail yourself a test."""
    with Client() as client:
        outcome = client.test_mail()
    if as_json:
        show_json(outcome)
    if not outcome.delivered:
        raise click.ClickException(inert(f"The test could not be sent. {outcome.error}"))
    say("Sent.", aside=True)
