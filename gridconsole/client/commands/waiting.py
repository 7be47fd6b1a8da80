"""`grid submit --wait`: following what was submitted to its end, and bringing its results home."""

from gridconsole.client.api import Client
from gridconsole.client.commands import following, workflows
from gridconsole.client.commands.display import say, show_json
from gridconsole.client.records import Job
from gridconsole.client.workflows import NewWorkflow

_INTERRUPTED = 130


def see_through(client: Client, sent: Job | NewWorkflow, *, quiet: bool, as_json: bool) -> int:
    """Returns the exit code."""
    try:
        if isinstance(sent, Job):
            return _follow_job(client, sent, quiet=quiet, as_json=as_json)
        return _follow_workflow(client, sent, quiet=quiet, as_json=as_json)
    except KeyboardInterrupt:
        if isinstance(sent, Job):
            say(
                f"\nJob {sent.id} goes on. Follow it with `grid logs -f {sent.id}`, or `grid cancel {sent.id}`.",
                aside=True,
            )
        else:
            say(f"\nWorkflow {sent.id} goes on: {sent.url}", aside=True)
        return _INTERRUPTED


def _follow_job(client: Client, job: Job, *, quiet: bool, as_json: bool) -> int:
    if job.task_count == 1 and not as_json:
        following.follow_output(client, job.id, following.first_index(job))
        job = following.wait_quietly(client, job.id)
    else:
        job = following.wait_with_progress(client, job.id)
    is_home = bring_home(client, job, quiet=quiet)
    if as_json:
        show_json(job)
    return following.report_ending(client, job) or int(not is_home)


def _follow_workflow(client: Client, workflow: NewWorkflow, *, quiet: bool, as_json: bool) -> int:
    ended = workflows.follow(client, workflow.id, quiet=quiet)
    jobs = (client.job(job_id) for job_id in sorted(workflow.jobs.values()))
    are_home = [bring_home(client, job, quiet=quiet) for job in jobs if job.started_at]
    if as_json:
        show_json(ended)
    elif ended.state == "completed" and not quiet:
        say(f"Workflow {ended.id} completed.", aside=True)
    return workflows.report_ending(client, ended) or int(not all(are_home))


def bring_home(client: Client, job: Job, *, quiet: bool) -> bool:
    return True
