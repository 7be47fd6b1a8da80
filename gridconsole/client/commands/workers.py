"""`grid call` and `grid workers`."""

import io
import sys
from collections.abc import Iterable, Iterator

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, say, show_facts, show_json, show_table
from gridconsole.client.commands.following import Echo
from gridconsole.formats.quantities import exact_duration_s, parse_duration_s

_CALLS_PER_REQUEST = 5000
_CHARACTERS_PER_REQUEST = 500_000  # Even if JSON escapes every one, that fits in a request.


def _in_requests(calls: Iterable[str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for each in calls:
        if batch and (len(batch) == _CALLS_PER_REQUEST or size + len(each) > _CHARACTERS_PER_REQUEST):
            yield batch
            batch, size = [], 0
        batch.append(each)
        size += len(each)
    yield from [batch] if batch else []


def _lines() -> Iterator[str]:
    try:
        yield from (line.removesuffix("\n") for line in io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig") if line.strip())
    except UnicodeDecodeError:
        raise click.ClickException("The input is not UTF-8 text.") from None


@click.command()
@click.argument("job_id", metavar="JOB", type=int)
@click.argument("calls", metavar="[CALL]...", nargs=-1)
@click.option("--share", multiple=True, type=click.Path(exists=True, dir_okay=False), help="A file for the workers.")
@click.option("--timeout", type=parse_duration_s, default="10m", metavar="DURATION", help="[default: 10m]")
@as_json_option
def call(job_id: int, calls: tuple[str, ...], share: tuple[str, ...], timeout: int, as_json: bool) -> None:
    """Send each CALL, or else each line of input that is not blank, to your JOB's workers. Print the answers in order.

    A call that fails leaves an empty line, and says why on standard error.

    \b
      grid submit --workers 8 -- ./pricer
      grid call 12 < options.txt > prices.txt
    """
    results, number, failures, output = [], 0, 0, Echo("stdout")
    with Client() as client:
        shared = [client.upload(each).digest for each in share]
        for batch in _in_requests(calls or _lines()):
            for result in client.call(job_id, batch, shared=shared, timeout_s=timeout):
                number, failures = number + 1, failures + (result.state != "ok")
                if as_json:
                    results.append(result)
                    continue
                output.write((result.data.removesuffix("\n") if result.state == "ok" else "").encode() + b"\n")
                if result.state != "ok":
                    say(f"Call {number}, {result.state}: {result.data}", aside=True)
    if as_json:
        show_json(results)
    sys.exit(int(failures > 0))


@click.command()
@click.argument("job_id", metavar="JOB", type=int)
@as_json_option
def workers(job_id: int, as_json: bool) -> None:
    """Show a JOB's workers, its backlog, and how many calls they answer a second."""
    with Client() as client:
        now = client.workers(job_id)
    if as_json:
        show_json(now)
        return
    leaving = f"Each leaves after {exact_duration_s(now.idle_s)} without a call."
    facts = {"Workers": f"{now.running:,} running and {now.queued:,} queued, of at most {now.most:,}. {leaving}"}
    if now.calls_per_s is not None:
        facts["Backlog"] = f"{now.backlog:,} waiting, {now.in_progress:,} with workers"
        facts["Calls"] = f"{now.calls_per_s:,.1f} a second, {now.answered:,} in all"
    show_facts(facts)
    rows = [(each.task, each.node, each.gpus, f"{each.calls_per_s:,.1f}", f"{each.answered:,}") for each in now.workers]
    if rows:
        show_table(("TASK", "NODE", "GPUS", "CALLS/S", "ANSWERED"), rows)
