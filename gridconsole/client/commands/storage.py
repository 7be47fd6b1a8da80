"""`grid storage`."""

import functools

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, show_outcome, show_table
from gridconsole.client.paging import every_page
from gridconsole.client.storage import JobFiles, Storage
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import counted

_user_option = click.option("-u", "--user", default="", help="Another user's, if you are an operator.")
_limit_option = click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)


@click.group(invoke_without_command=True)
@_user_option
@_limit_option
@as_json_option
@click.pass_context
def storage(context: click.Context, user: str, limit: int, as_json: bool) -> None:
    """Show what you have stored, by job, and when it expires."""
    if context.invoked_subcommand:  # These options mean the same on either side of its name.
        context.default_map = {context.invoked_subcommand: {"user": user, "limit": limit, "as_json": as_json}}
        return
    with Client() as client:
        standing, jobs = client.storage(user), client.storage_by_job(user, limit=limit)
    if as_json:
        show_json({"storage": standing, "jobs": jobs})
        return
    _show_standing(standing)
    if jobs.items:
        click.echo()
        headings = ["JOB", "STATE", "RESULTS", "CHECKPOINTS", "OUTPUT", "INPUTS", "NEXT TO EXPIRE", "NAME"]
        show_table(headings, map(_job_row, jobs))
    if jobs.count > len(jobs.items):
        say(f"These are the largest {len(jobs.items):,} of {jobs.count:,} jobs.", aside=True)


def _show_standing(standing: Storage) -> None:
    def kept(size: int, kind: str, after: str) -> str:
        days = standing.keep_days.get(kind)
        return f"{format_bytes(size)}, kept " + (f"{counted(days, 'day')} after {after}" if days else "until deleted")

    say(f"{standing.user} has used {format_bytes(standing.used)} of {format_bytes(standing.quota)}.")
    facts = {
        "Uploads": kept(standing.uploads, "inputs", "their last job ends"),
        "Results": kept(standing.results, "results", "the job ends"),
        "Checkpoints": f"{format_bytes(standing.checkpoints)}, kept until the task completes, or else like results",
        "Output": kept(standing.output, "output", "the job ends"),
    }
    show_facts(facts)


def _job_row(files: JobFiles) -> list[object]:
    sizes = [
        format_bytes(size) if size else None for size in (files.results, files.checkpoints, files.output, files.inputs)
    ]
    expiry = next((f"{at:%Y-%m-%d} {kind}" for kind, at in files.expires_at.items()), None)
    return [files.job, files.state, *sizes, expiry, files.name]


@storage.command()
@_user_option
@_limit_option
@as_json_option
def uploads(user: str, limit: int, as_json: bool) -> None:
    """List what you have uploaded, largest first."""
    with Client() as client:
        page = client.uploads(user, limit=limit)
    if as_json:
        show_json(page)
        return
    rows = [
        (
            each.digest[:12],
            f"{format_bytes(each.stored)} of " * (each.stored < each.size) + format_bytes(each.size),
            "in use" if each.in_use else each.expires_at and f"{each.expires_at:%Y-%m-%d}",
            each.name,
        )
        for each in page
    ]
    show_table(["DIGEST", "SIZE", "EXPIRES", "NAME"], rows)


@storage.command()
@click.argument("job_ids", type=int, nargs=-1)
@click.option("--upload", "digests", multiple=True, metavar="DIGEST", help="An upload, by the start of its digest.")
@_user_option
def delete(job_ids: tuple[int, ...], digests: tuple[str, ...], user: str) -> None:
    """Delete finished jobs' output, results, checkpoints and inputs, for good."""
    if not job_ids and not digests:
        raise click.UsageError("Name a job, or an --upload.")
    with Client() as client:
        for job_id in job_ids:
            client.delete_job_files(job_id)
            say(f"Deleted the files of job {job_id}.")
        known = [each.digest for each in every_page(functools.partial(client.uploads, user))] if digests else []
        for start in digests:
            if len(matches := {each for each in known if start and each.startswith(start.lower())}) != 1:
                raise click.UsageError(f"{len(matches) or 'No'} uploads have a digest that starts with {start!r}.")
            client.delete_upload(matches.pop(), user)
            say(f"Deleted upload {start}.")


@storage.command()
@_limit_option
@as_json_option
def users(limit: int, as_json: bool) -> None:
    """List what each user has stored, most first."""
    with Client() as client:
        page = client.storage_by_user(limit=limit)
    if as_json:
        show_json(page)
        return
    rows = [(e.user, format_bytes(e.used), format_bytes(e.quota) + " (default)" * (not e.has_own_quota)) for e in page]
    show_table(["USER", "USED", "QUOTA"], rows)


@storage.command()
@click.argument("user")
@click.argument("size")
@as_json_option
def quota(user: str, size: str, as_json: bool) -> None:
    """Set a user's quota to a SIZE such as 500G, or to `default`."""
    with Client() as client:
        standing = client.set_quota(user, None if size.lower() == "default" else size)
    show_outcome(
        standing, f"{standing.user} has used {format_bytes(standing.used)} of {format_bytes(standing.quota)}.", as_json
    )
