"""`grid fetch` and `grid storage`."""

import functools

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_facts, show_json, show_table
from gridconsole.client.commands.paging import every_page
from gridconsole.client.results import Fetched
from gridconsole.client.storage import JobFiles, Storage
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import counted, one_line

_MOST_NOTES = 20
_user_option = click.option("-u", "--user", default="", help="Another user's, if you are an operator.")
_limit_option = click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)


@click.command()
@click.argument("job_id", type=int)
@click.option("--task", type=int, help="Only this task's.")
@click.option("--to", "folder", default=".", metavar="DIR", help="[default: the current folder]")
@click.option("--checkpoints", is_flag=True, help="Fetch the latest checkpoints instead, as tar archives.")
@click.option("-l", "--list", "only_list", is_flag=True, help="List them, and fetch nothing.")
@as_json_option
def fetch(job_id: int, task: int | None, folder: str, checkpoints: bool, only_list: bool, as_json: bool) -> None:
    """Fetch the files that a job kept, and its output if it named files for that.

    Run it again to go on after a break, or to get what has ended since.
    """
    with Client() as client:
        if only_list:
            (_list_checkpoints if checkpoints else _list_results)(client, job_id, task, as_json)
            return
        tell = None if as_json else lambda text: say(one_line(text))
        fetched = client.fetch(job_id, folder, task=task, checkpoints=checkpoints, tell=tell, strict=False)
        files = client.job_files(job_id)
    if loss := _loss_of_results(files):
        fetched.problems.append(loss)
    if as_json:
        show_json(fetched)
    else:
        _report(fetched, files, "checkpoints" if checkpoints else "results")
    if fetched.problems:
        raise SystemExit(1)


def _loss_of_results(files: JobFiles) -> str:
    fate = files.gone.get("results")
    return f"The results of job {files.job} {fate}." if fate and not files.results else ""


def _list_checkpoints(client: Client, job_id: int, task: int | None, as_json: bool) -> None:
    saved = [each for each in every_page(functools.partial(client.checkpoints, job_id)) if task in (None, each.task)]
    if as_json:
        show_json({"items": saved, "count": len(saved)})
        return
    rows = [(each.task, each.attempt, format_bytes(each.size), local_time(each.saved_at)) for each in saved]
    show_table(["TASK", "ATTEMPT", "SIZE", "SAVED"], rows)


def _list_results(client: Client, job_id: int, task: int | None, as_json: bool) -> None:
    results = every_page(functools.partial(client.results, job_id, task=task))
    if not results.count and (loss := _loss_of_results(client.job_files(job_id))):
        raise click.ClickException(loss)
    if as_json:
        show_json(results)
        return
    rows = [(each.task, format_bytes(each.size) if each.kind == "file" else each.kind, each.name) for each in results]
    show_table(["TASK", "SIZE", "NAME"], rows, cut=False)


def _report(fetched: Fetched, files: JobFiles, what: str) -> None:
    for lines in (fetched.notes, fetched.problems):
        for line in lines[:_MOST_NOTES]:
            say(one_line(line), aside=True)
        if len(lines) > _MOST_NOTES:
            say(f"And {len(lines) - _MOST_NOTES:,} more like these; --json has them all.", aside=True)
    if fetched.written or fetched.present:
        already = f" {len(fetched.present):,} already there." if fetched.present else ""
        size = format_bytes(fetched.size)
        say(f"Fetched {counted(len(fetched.written), 'file')} ({size}) into {fetched.folder}.{already}")
    elif not fetched.problems and files.finished_at:
        say(f"Job {files.job} has no {what} to fetch. `grid logs {files.job}` prints its output.", aside=True)
    if not files.finished_at:
        say(f"Job {files.job} is still {files.state}. Fetch again for what is to come.", aside=True)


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
    if as_json:
        show_json(standing)
    else:
        say(f"{standing.user} has used {format_bytes(standing.used)} of {format_bytes(standing.quota)}.")


COMMANDS = [fetch, storage]
