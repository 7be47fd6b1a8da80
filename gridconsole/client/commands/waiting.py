"""`grid submit --wait`: following what was submitted to its end, and bringing its results home."""

from collections.abc import Sequence
from typing import Any

from gridconsole.client.api import Client
from gridconsole.client.commands import following, workflows
from gridconsole.client.commands.display import say, show_json
from gridconsole.client.freshness import Freshness
from gridconsole.client.records import Job
from gridconsole.client.workflows import NewWorkflow
from gridconsole.formats.jobfiles.reading import Step
from gridconsole.formats.jobfiles.summary import tasks_of
from gridconsole.formats.placeholders import fill
from gridconsole.formats.text import counted, one_line

Fields = dict[str, Any]
_INTERRUPTED = 130
_LEAVES_FILES = ("outputs", "keep_changed", "stdout", "stderr", "has_groups")
_MOST_NOTES = 20


def see_through(
    client: Client,
    sent: Job | NewWorkflow,
    steps: Sequence[Step] = (),
    *,
    quiet: bool,
    as_json: bool,
    since: float | None = None,
) -> int:
    """Returns the exit code. `steps` are what was submitted, and `since` is when, by the clock of this machine."""
    freshness = Freshness(since or sent.submitted_at.timestamp(), is_graph=not isinstance(sent, Job))
    try:
        if isinstance(sent, Job):
            return _follow_job(client, sent, steps[0].job if steps else {}, freshness, quiet=quiet, as_json=as_json)
        return _follow_workflow(client, sent, steps, freshness, quiet=quiet, as_json=as_json)
    except KeyboardInterrupt:
        if isinstance(sent, Job):
            say(
                f"\nJob {sent.id} goes on. Follow it with `grid logs -f {sent.id}`, or `grid cancel {sent.id}`.",
                aside=True,
            )
        else:
            say(f"\nWorkflow {sent.id} goes on: {sent.url}", aside=True)
        return _INTERRUPTED


def _follow_job(client: Client, job: Job, asked: Fields, freshness: Freshness, *, quiet: bool, as_json: bool) -> int:
    if job.task_count == 1 and not as_json:
        following.follow_output(client, job.id, following.first_index(job))
        job = following.wait_quietly(client, job.id)
    else:
        job = following.wait_with_progress(client, job.id)
    is_home = bring_home(client, job, quiet=quiet, asked=asked, freshness=freshness)
    if as_json:
        show_json(job)
    return following.report_ending(client, job) or int(not is_home)


def _follow_workflow(
    client: Client, workflow: NewWorkflow, steps: Sequence[Step], freshness: Freshness, *, quiet: bool, as_json: bool
) -> int:
    ended = workflows.follow(client, workflow.id, quiet=quiet)
    jobs = [(client.job(workflow.jobs[step.name]), step.job) for step in steps]
    jobs.sort(key=lambda each: each[0].finished_at or each[0].submitted_at)
    are_home = [bring_home(client, job, quiet=quiet, asked=asked, freshness=freshness) for job, asked in jobs]
    if as_json:
        show_json(ended)
    elif ended.state == "completed" and not quiet:
        say(f"Workflow {ended.id} completed.", aside=True)
    return workflows.report_ending(client, ended) or int(not all(are_home))


def bring_home(
    client: Client, job: Job, *, quiet: bool, asked: Fields | None = None, freshness: Freshness | None = None
) -> bool:
    """Fetches what its nodes could not write where it asked. Only the request, `asked`, has each task's own folder."""
    from gridconsole.client.fetching import fetch_undelivered  # Most commands have no use for it.

    staging = job.staging or {}
    if not job.started_at or not any(map(staging.get, _LEAVES_FILES)):
        return True
    known = freshness or Freshness(job.submitted_at.timestamp())
    usual = staging.get("results_to") or job.cwd or ""
    common = asked or {}
    own = {index: _home({**common, **variant}) for index, variant in tasks_of(common)} if "groups" in common else {}

    def home_of(index: int) -> str:
        return fill(own.get(index) or usual, {"job": job.part_of or job.id, "task": index, "name": job.name})

    try:
        outcomes = following.patiently(lambda: list(fetch_undelivered(client, job, home_of, known)))
    except OSError as error:
        say(f"Cannot write in {error.filename}: {error.strerror}. Use `grid fetch {job.id} --to DIR`.", aside=True)
        return False
    problems = [line for each in outcomes for line in each.problems]
    lines = problems + ([] if quiet else [line for each in outcomes for line in each.notes])
    for line in lines[:_MOST_NOTES]:
        say(one_line(line), aside=True)
    if not quiet and (filled := [each for each in outcomes if each.written]):
        place = filled[0].folder if len(filled) == 1 else counted(len(filled), "folder")
        say(f"Fetched {counted(sum(len(each.written) for each in filled), 'file')} into {place}.", aside=True)
    return not problems


def _home(task: Fields) -> str:
    return str(task.get("results_to") or task.get("cwd") or "")
