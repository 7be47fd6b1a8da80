"""`grid workflow`."""

import contextlib
import functools
import sys
import time

import click
import msgspec

from gridconsole.client.api import Client, pauses
from gridconsole.client.commands.display import as_json_option, elapsed, local_time, say, show_json, show_table, tally
from gridconsole.client.commands.following import TIMED_OUT, patiently
from gridconsole.client.errors import Unreachable
from gridconsole.client.paging import every_page
from gridconsole.client.workflows import Workflow, WorkflowAction, WorkflowStep
from gridconsole.formats.quantities import parse_duration_s
from gridconsole.formats.text import counted
from gridconsole.formats.waits import waits_in_brief

_STEP_STATES = ("failed", "running", "stranded", "held", "queued", "waiting", "cancelled", "completed", "skipped")
_TROUBLES_SHOWN = 5
_TELL_EVERY_S = 2.0
_DOING = {"cancel": "Cancelling", "hold": "Holding", "release": "Releasing", "rerun": "Rerunning"}
workflow_id_argument = click.argument("workflow_id", type=click.IntRange(0))


@click.group()
def workflow() -> None:
    """Follow graphs of jobs, and rerun what failed. Submit one with `grid submit FILE`."""


def _row(found: Workflow) -> tuple[object, ...]:
    done = f"{found.counts['completed'] + found.counts['skipped']}/{found.step_count}"
    ran = None if found.state == "stalled" else elapsed(found.started_at, found.finished_at)
    return found.id, found.state, found.owner, done, local_time(found.submitted_at), ran, found.name


@workflow.command("list")
@click.argument("text", default="")
@click.option("-a", "--all", "everyone", is_flag=True, help="Everyone's, not only yours.")
@click.option("--unfinished", is_flag=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--offset", type=click.IntRange(0), default=0)
@as_json_option
def list_workflows(text: str, everyone: bool, unfinished: bool, limit: int, offset: int, as_json: bool) -> None:
    """List workflows, newest first. TEXT searches names and owners."""
    with Client() as client:
        page = client.workflows(mine=not everyone, unfinished=unfinished, q=text, limit=limit, offset=offset)
    if as_json:
        show_json(page)
    elif not page.items:
        say("No workflows match. Submit one with `grid submit FILE`; see everyone's with --all.", aside=True)
    else:
        show_table(("ID", "STATE", "OWNER", "DONE", "SUBMITTED", "RAN", "NAME"), map(_row, page))
        if (older := page.count - offset - len(page.items)) > 0:
            say(f"And {older:,} older; see --limit and --offset.", aside=True)


def _step_row(step: WorkflowStep) -> tuple[object, ...]:
    done = f"{step.counts['completed']}/{sum(step.counts.values())}"
    return step.job, step.name, step.state, done, waits_in_brief(msgspec.to_builtins(step.after)) or None


@workflow.command()
@workflow_id_argument
@click.option("-s", "--state", type=click.Choice(_STEP_STATES, case_sensitive=False), help="Only these steps.")
@as_json_option
def show(workflow_id: int, state: str | None, as_json: bool) -> None:
    """Show a workflow's steps, what each waits for, and why any failed or can never start."""
    with Client() as client:
        found = client.workflow(workflow_id)
        steps = every_page(functools.partial(client.workflow_steps, workflow_id, state=state)).items
    if as_json:
        show_json(msgspec.to_builtins(found) | {"steps": steps})
        return
    say(f"Workflow {found.id} of {found.owner}: {found.state} ({tally(found.counts)})")
    say(f"  {found.name}  {found.url}\n")
    show_table(("JOB", "STEP", "STATE", "DONE", "AFTER"), map(_step_row, steps), notes=[each.why for each in steps])


def follow(client: Client, workflow_id: int, *, quiet: bool = False, timeout_s: float | None = None) -> Workflow:
    """Until it is at rest or the time is up, telling now and then how it is getting on."""
    told, told_at = "", time.monotonic()
    give_up_at = None if timeout_s is None else told_at + timeout_s
    fetch = functools.partial(patiently, lambda: client.workflow(workflow_id), give_up_at)
    found = fetch()
    with contextlib.suppress(Unreachable):
        for _ in pauses():
            now = time.monotonic()
            if found.is_at_rest or (give_up_at is not None and now > give_up_at):
                break
            if not quiet and now - told_at > _TELL_EVERY_S:
                if (news := patiently(functools.partial(_news, client, found), give_up_at)) != told:
                    say(news, aside=True)
                told, told_at = news, now
            found = fetch()
    return found


def _news(client: Client, found: Workflow) -> str:
    in_line = client.workflow_steps(found.id, state="queued", limit=1).items if found.state == "queued" else []
    reasons = "".join(f" Step {step.name} is waiting. {step.why}" for step in in_line if step.why)
    return f"Workflow {found.id}: {tally(found.counts)}.{reasons}"


def report_ending(client: Client, found: Workflow) -> int:
    """Says how one that is at rest went, unless well. Returns an exit code: 0, or that of its first failure."""
    if found.state == "completed":
        return 0
    ending = {"stalled": "is stalled", "cancelled": "was cancelled"}.get(found.state, found.state)
    say(f"Workflow {found.id} {ending}: {tally(found.counts)}.", aside=True)
    failed, stranded = (
        client.workflow_steps(found.id, state=state, limit=_TROUBLES_SHOWN).items for state in ("failed", "stranded")
    )
    for step in (*failed, *stranded):
        say(
            f"  {step.name} (job {step.job}) {'failed' if step.state == 'failed' else 'is stranded'}. {step.why or ''}",
            aside=True,
        )
    if failed and found.state != "cancelled":
        say(f"To repeat only what failed: grid workflow rerun {found.id}", aside=True)
    told_why = [step for step in failed if step.why]  # Anyone may wait for a workflow, but not see its tasks.
    tasks = client.tasks(told_why[0].job, state="failed", limit=1).items if told_why else []
    return min(255, next((task.exit_code for task in tasks if task.exit_code), 1))


def _wait(client: Client, workflow_id: int, timeout_s: int | None, as_json: bool) -> int:
    found = follow(client, workflow_id, timeout_s=timeout_s)
    if as_json:
        show_json(found)
    elif found.state == "completed":
        say(f"Workflow {found.id} completed.")
    if found.is_at_rest:
        return report_ending(client, found)
    say(f"Workflow {found.id} is still {found.state}.", aside=True)
    return TIMED_OUT


@workflow.command()
@workflow_id_argument
@click.option("--timeout", type=parse_duration_s, metavar="DURATION", help="Give up after this, with exit code 124.")
@as_json_option
def wait(workflow_id: int, timeout: int | None, as_json: bool) -> None:
    """Wait until a workflow can go no further, and exit as its first failed step did."""
    with Client() as client:
        sys.exit(_wait(client, workflow_id, timeout, as_json))


def _add_action(action: WorkflowAction, description: str) -> None:
    @workflow.command(action, help=description)
    @workflow_id_argument
    @click.option("--dry-run", is_flag=True, help="Only say how much it would touch.")
    @as_json_option
    def command(workflow_id: int, dry_run: bool, as_json: bool, then_wait: bool = False) -> None:
        with Client() as client:
            effect = client.act_on_workflow(workflow_id, action, dry_run=dry_run)
            then_wait = then_wait and not dry_run
            if as_json and not then_wait:
                show_json(effect)
            elif dry_run or not effect.steps:
                say(effect.summary, aside=then_wait)
            else:
                say(
                    f"{_DOING[action]} {counted(effect.tasks, 'task')} in {counted(effect.steps, 'step')}.",
                    aside=then_wait,
                )
            if then_wait:
                sys.exit(_wait(client, workflow_id, None, as_json))

    if action == "rerun":
        click.option("-w", "--wait", "then_wait", is_flag=True, help="Then do as `grid workflow wait` does.")(command)


_add_action("rerun", "Repeat only the failed tasks. What was stranded behind them then goes on.")
_add_action("cancel", "End every unfinished step, running tasks included.")
_add_action("hold", "Start no more tasks until it is released.")
_add_action("release", "Let held steps go on.")
