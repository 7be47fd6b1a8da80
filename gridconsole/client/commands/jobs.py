"""The `grid` commands that look at jobs."""

import sys
import time
from typing import Any

import click

from gridconsole.client.api import Client
from gridconsole.client.commands import following
from gridconsole.client.commands.bridges import staleness
from gridconsole.client.commands.describing import describe_request
from gridconsole.client.commands.display import (
    as_json_option,
    elapsed,
    local_time,
    say,
    show_facts,
    show_json,
    show_table,
    tally,
)
from gridconsole.client.commands.options import typed_moment
from gridconsole.client.records import Attempt, Job, JobRow, JobUsage, Task
from gridconsole.formats.quantities import format_size_mb, parse_duration_s
from gridconsole.formats.text import counted, one_line
from gridconsole.protocol import STREAMS, StreamName

_STATES = ("unfinished", "queued", "running", "held", "completed", "failed", "cancelled")
_TASKS_SHOWN = 10
_PLACES_SHOWN = 8


@click.command()
@click.argument("text", required=False)
@click.option("-a", "--all", "everyone", is_flag=True, help="Everyone's, not only yours.")
@click.option("-u", "--user", "owner", help="This user's.")
@click.option("-s", "--state", type=click.Choice(_STATES, case_sensitive=False))
@click.option("--pool")
@click.option("--queue")
@click.option("--with-gpus", is_flag=True, help="Those that ask for GPUs.")
@click.option(
    "--was",
    type=click.Choice(("waiting", "running", "started", "completed", "failed")),
    help="What a task of it did between --since and --until.",
)
@click.option("--since", type=typed_moment, metavar="TIME")
@click.option("--until", type=typed_moment, metavar="TIME")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--offset", type=click.IntRange(0), default=0)
@as_json_option
def jobs(
    text: str | None,
    everyone: bool,
    owner: str | None,
    state: str | None,
    pool: str | None,
    queue: str | None,
    limit: int,
    offset: int,
    as_json: bool,
    **more: Any,
) -> None:
    """List jobs, newest first. TEXT searches names and commands."""
    with Client() as client:
        mine = not (everyone or owner)
        page = client.jobs(
            mine=mine, owner=owner, state=state, pool=pool, queue=queue, q=text, limit=limit, offset=offset, **more
        )
        troubles = [] if as_json else staleness(client, (job.pool for job in page.items if job.account))
    if as_json:
        show_json(page)
    elif not page.items:
        say("No jobs match. Submit one with `grid submit -- COMMAND`; see everyone's with --all.", aside=True)
    else:
        _show_jobs(page.items)
        for trouble in troubles:
            say(trouble, aside=True)
        if (older := page.count - offset - len(page.items)) > 0:
            say(f"And {older:,} older; see --limit and --offset.", aside=True)


def _show_jobs(jobs: list[JobRow]) -> None:
    headings: tuple[str, ...] = ("ID", "STATE", "OWNER", "DONE", "SUBMITTED", "RAN", "NAME")
    rows = list(map(_job_row, jobs))
    if any(job.queue for job in jobs):
        headings = (*headings[:3], "QUEUE", *headings[3:])
        rows = [(*row[:3], job.queue, *row[3:]) for row, job in zip(rows, jobs, strict=True)]
    if any(job.outside_id for job in jobs):
        headings = (headings[0], "THERE", *headings[1:])
        rows = [(row[0], job.outside_id, *row[1:]) for row, job in zip(rows, jobs, strict=True)]
    if not any(job.why for job in jobs):
        show_table(headings, rows)
    elif sys.stdout.isatty():  # A last column would be cut to a few words.
        show_table(headings, rows, notes=[job.why for job in jobs])
    else:
        show_table((*headings, "WHY"), [(*row, job.why) for row, job in zip(rows, jobs, strict=True)])


def _job_row(job: JobRow) -> tuple[object, ...]:
    done = f"{job.counts['completed'] + job.counts['failed']}/{job.task_count}"
    ran = elapsed(job.started_at, job.finished_at)
    return job.id, job.state, job.owner, done, local_time(job.submitted_at), ran, job.name or job.summary


@click.command()
@click.argument("job_id", type=int)
@click.option("--task", "index", type=int, help="Show this task and its attempts.")
@as_json_option
def show(job_id: int, index: int | None, as_json: bool) -> None:
    """Show a job: its request, its tasks, and why it waits."""
    with Client() as client:
        if index is not None:
            task = client.task(job_id, index)
            show_json(task) if as_json else _show_attempts([task])
            return
        job = client.job(job_id)
        if job.counts["queued"]:
            job.why = client.why(job.id).summary
        if as_json:
            show_json(job)
            return
        say(f"Job {job.id} of {job.owner}: {job.state}" + (f" ({tally(job.counts)})" if job.task_count > 1 else ""))
        times = {"Submitted": local_time(job.submitted_at), "Ran": elapsed(job.started_at, job.finished_at)}
        there = {"Id there": job.outside_id, "Account": job.account}
        show_facts({**describe_request(job), **there, **times, "Waiting": job.why, **_outlook(client, job)})
        if job.env is not None:
            _show_attempts(_tasks_of_interest(client, job))
            _show_usage(client.usage(job.id))


def _show_usage(usage: JobUsage) -> None:
    if usage.measures:
        click.echo()
        advice = {"Next time": "\n".join(usage.advice), "That is": usage.options}
        show_facts({each.title: each.text for each in usage.measures} | advice)


def _outlook(client: Client, job: Job) -> dict[str, str | None]:
    if job.finished_at:
        return {}
    found = client.estimate(job.id)
    about = "very roughly" if found.is_rough else "about"
    return {
        "In line": f"{found.place:,} of {found.line_length:,}" if found.place else None,
        "Starts": f"{about} {local_time(found.starts_at)}" if found.starts_at else None,
        "Finishes": f"{about} {local_time(found.finishes_at)}" if found.finishes_at else None,
        "At risk": found.deadline_warning,
    }


def _tasks_of_interest(client: Client, job: Job) -> list[Task]:
    state = next((each for each in ("failed", "running") if job.task_count > _TASKS_SHOWN and job.counts[each]), None)
    return client.tasks(job.id, state=state, limit=_TASKS_SHOWN).items


def _place(attempt: Attempt) -> str:
    if len(attempt.nodes) > 1:
        return f"{attempt.node} and {len(attempt.nodes) - 1:,} more"
    return f"slot{attempt.slot}@{attempt.node}" if attempt.slot else attempt.node


def _show_attempts(tasks: list[Task]) -> None:
    rows = [
        (
            *(task.index, each.number, "suspended" if each.suspension else each.state, _place(each), each.exit_code),
            elapsed(each.started_at, each.ended_at),
            each.peak_memory_mb and format_size_mb(each.peak_memory_mb),
            f"{each.suspension and f'Because {each.suspension}.'}{each.reason} {each.note}"
            + (f" On {', '.join(each.gpu_uuids)}." if each.gpu_uuids else ""),
        )
        for task in tasks
        for each in task.attempts
    ]
    click.echo()
    if rows:
        show_table(("TASK", "ATTEMPT", "STATE", "NODE", "EXIT", "RAN", "PEAK", "REMARK"), rows, cut=False)
    else:
        say("Nothing has started.")


@click.command()
@click.argument("job_id", type=int)
@click.option("-a", "--all", "name_all", is_flag=True, help="Name every node, not only the first few.")
@as_json_option
def why(job_id: int, name_all: bool, as_json: bool) -> None:
    """Say why a job is waiting, which nodes each reason rules out, and what would let it run."""
    with Client() as client:
        answer = client.why(job_id)
    if as_json:
        show_json(answer)
        return
    say(answer.summary)
    most = None if name_all else _PLACES_SHOWN
    for heading, lasting in (("Ruled out", True), ("Ruled out for now", False)):
        if reasons := [reason for reason in answer.reasons if reason.lasting == lasting]:
            say(f"\n{heading}:")
            for reason in reasons:
                say(f"  {one_line(reason.text)}")
                if reason.nodes or reason.slots:
                    say(f"    {_places(reason.nodes, reason.slots, answer.node_count, most, reason.more_nodes)}")
    if answer.suited_nodes or answer.suited_slots:
        say("\nCould run, given time:")
        say(f"  {_places(answer.suited_nodes, answer.suited_slots, answer.node_count, most)}")


def _places(nodes: list[str], slots: list[str], node_count: int, most: int | None, more: int = 0) -> str:
    counts = [
        nodes and f"{len(nodes) + more:,} of {counted(node_count, 'node')}",
        slots and counted(len(slots), "slot"),
    ]
    named = (nodes + slots)[:most]
    unnamed = len(nodes) + more + len(slots) - len(named)
    rest = f" and {unnamed:,} more (see --all)" if unnamed else ""
    return f"{' and '.join(count for count in counts if count)}: {', '.join(named)}{rest}"


@click.command()
@click.argument("job_id", type=int)
@click.option("--task", "index", type=int, help="[default: the first]")
@click.option("--attempt", type=int, help="[default: the latest]")
@click.option("--stdout", "only", flag_value="stdout", help="Only standard output.")
@click.option("--stderr", "only", flag_value="stderr", help="Only standard error.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the task ends.")
@as_json_option
def logs(
    job_id: int, index: int | None, attempt: int | None, only: StreamName | None, follow: bool, as_json: bool
) -> None:
    """Print a task's standard output to ours, and its standard error to ours."""
    if follow and (as_json or attempt is not None):
        raise click.UsageError("--follow goes with neither --json nor --attempt.")
    streams = (only,) if only else STREAMS
    with Client() as client:
        if index is None:
            index = following.first_index(client.job(job_id))
        if follow:
            following.follow_output(client, job_id, index, streams)
            return
        output = {stream: client.output(job_id, index, stream, attempt=attempt) for stream in streams}
    if as_json:
        show_json({stream: data.decode(errors="replace") for stream, data in output.items()})
        return
    for stream, data in output.items():
        following.Echo(stream, is_alone=bool(only)).write(data)


@click.command()
@click.argument("job_ids", type=int, nargs=-1, required=True)
@click.option("--timeout", type=parse_duration_s, metavar="DURATION", help="Give up after this, with exit code 124.")
@as_json_option
def wait(job_ids: tuple[int, ...], timeout: int | None, as_json: bool) -> None:
    """Wait for jobs to finish, and exit as the first that failed did."""
    give_up_at = None if timeout is None else time.monotonic() + timeout
    codes, seen = [], []
    with Client() as client:
        for job_id in job_ids:
            seen.append(job := following.wait_with_progress(client, job_id, give_up_at))
            is_over = job.is_finished or following.is_stuck(job)
            codes.append(following.report_ending(client, job) if is_over else following.TIMED_OUT)
            if not as_json and codes[-1] == 0:
                say(f"Job {job.id} completed.")
            elif not is_over:
                say(f"Job {job.id} is still {job.state}.", aside=True)
    if as_json:
        show_json(seen[0] if len(job_ids) == 1 else seen)
    sys.exit(next(filter(None, codes), 0))
