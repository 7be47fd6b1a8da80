"""qstat's summaries: -Q and -q for queues, and -B for the server."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gridconsole.client import policy
from gridconsole.client.records import JobRow
from gridconsole.client.shims import pbs_terms
from gridconsole.client.shims.invocation import Refusal
from gridconsole.client.shims.queue import DEFAULT_QUEUE, Queue, queue_of


def _counts(queue: Queue, jobs: Iterable[JobRow]) -> list[int]:
    """In all, and then queued, running, held and waiting for their time. An array counts once."""
    states = Counter(pbs_terms.state_of(queue.whole(job)) for job in jobs)
    return [states.total(), states["Q"], states["R"] + states["B"], states["H"], states["W"]]


def _show(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    widths = [16] + [max(5, len(heading)) for heading in headings[1:]]
    for name, *cells in (headings, ["-" * width for width in widths], *rows):
        print(f"{name:<16}", *(str(cell).rjust(width) for cell, width in zip(cells, widths[1:], strict=True)))


def _chosen(queue: Queue, words: Sequence[str]) -> list[tuple[policy.Queue, list[int]]]:
    known: list[policy.Queue] = [*queue.queues] or [policy.Queue(DEFAULT_QUEUE)]
    names = {word.partition("@")[0] for word in words} - {""}
    if unknown := names - {each.name for each in known}:
        raise Refusal(f"Unknown queue {min(unknown)}", pbs_terms.UNKNOWN_QUEUE)
    jobs = queue.jobs(state="unfinished", pool=queue.pool)
    return [
        (each, _counts(queue, (job for job in jobs if queue_of(job) == each.name)))
        for each in known
        if not names or each.name in names
    ]


def show_status(queue: Queue, words: Sequence[str]) -> None:
    rows = [
        (each.name, 0, total, "yes" if each.open else "no", "yes", *by_state, 0, 0, "Exec")
        for each, (total, *by_state) in _chosen(queue, words)
    ]
    _show(("Queue", "Max", "Tot", "Ena", "Str", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "Type"), rows)


def show_limits(queue: Queue, words: Sequence[str]) -> None:
    rows = []
    for each, (total, _, running, *_) in _chosen(queue, words):
        walltime = pbs_terms.clock(each.max_time_s) if each.max_time_s else "--"
        rows.append((each.name, "--", "--", walltime, "--", running, total - running, "--", "DE"[each.open] + " R"))
    print(f"\nserver: {pbs_terms.SERVER}\n")
    _show(("Queue", "Memory", "CPU Time", "Walltime", "Node", "Run", "Que", "Lm", "State"), rows)


def show_server(queue: Queue) -> None:
    row = (pbs_terms.SERVER, 0, *_counts(queue, queue.jobs(state="unfinished")), 0, 0, "Active")
    _show(("Server", "Max", "Tot", "Que", "Run", "Hld", "Wat", "Trn", "Ext", "Status"), [row])
