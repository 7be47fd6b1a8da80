"""`grid fetch`."""

import functools

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, local_time, say, show_json, show_table
from gridconsole.client.paging import every_page
from gridconsole.client.results import Fetched
from gridconsole.client.storage import JobFiles
from gridconsole.formats.quantities import format_bytes
from gridconsole.formats.text import counted, one_line

_MOST_NOTES = 20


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
