"""Replays traces in the Standard Workload Format under each order: `.venv/bin/python benchmarks/replay.py FILE:CPUS...`

Add `--fcfs` for that order too. It exits 1 if a target is missed.
"""

import gzip
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.findings import Finding, report
from gridconsole.scheduler.model import Job, Node, Request
from gridconsole.scheduler.policy import Order, Policy
from gridconsole.scheduler.ranges import Range, WaitingTasks
from gridconsole.scheduler.replay import SLOWDOWN_FLOOR_S, Replay, Run

Row = tuple[int, int, int, int, int, int]  # Submitted, number, cores, run time, time limit, user.


def read_trace(path: Path, cpus: int) -> list[Row]:
    rows = []
    with gzip.open(path, "rt") as lines:
        for line in lines:
            if line.strip() and not line.startswith(";"):
                number, submitted, _, run_s, given, _, _, asked, limit_s, _, _, user = map(float, line.split()[:12])
                cores = asked if asked > 0 else given
                if min(cores, run_s, limit_s) > 0 and submitted >= 0 and max(asked, given) <= cpus:
                    rows.append(
                        (int(submitted), int(number), int(cores), int(min(run_s, limit_s)), int(limit_s), int(user))
                    )
    return sorted(rows)


class Summary(NamedTuple):
    jobs: int
    mean_wait_s: float
    p90_wait_s: float
    max_wait_s: float
    mean_bounded_slowdown: float


def summarise(runs: Sequence[Run]) -> Summary:
    if not runs:
        return Summary(0, 0.0, 0.0, 0.0, 1.0)
    waits = [each.started_at - each.job.submitted_at for each in runs]
    p90 = statistics.quantiles(waits, n=10, method="inclusive")[-1] if len(waits) > 1 else waits[0]
    lengths = [each.ended_at - each.started_at for each in runs]
    slowdown = statistics.fmean(
        max(1.0, (wait_s + run_s) / max(run_s, SLOWDOWN_FLOOR_S)) for wait_s, run_s in zip(waits, lengths, strict=True)
    )
    return Summary(len(runs), statistics.fmean(waits), p90, max(waits), slowdown)


def replay(rows: list[Row], cpus: int, order: Order) -> Summary:
    """The pool is one node, since a trace's processors are interchangeable."""
    node = Node(1, "pool", cpus, cpus * 1024, online=True, accepting=True)
    jobs = (
        Job(
            at,
            user,
            Request(cores, time_limit_s=limit_s, owner_name=f"user{user}"),
            WaitingTasks([Range(0, 1)]),
            submitted_at=submitted,
        )
        for at, (submitted, _, cores, _, limit_s, user) in enumerate(rows)
    )
    return summarise(list(Replay([node], Policy(order=order), lambda job: rows[job.id][3]).run(jobs)))


def findings(path: Path, cpus: int, with_fcfs: bool) -> Iterator[Finding]:
    rows = read_trace(path, cpus)
    yield Finding(f"{path.name} on {cpus} cores", len(rows), "jobs")
    orders: list[Order] = ["fcfs", "easy", "fair"] if with_fcfs else ["easy", "fair"]
    summaries: dict[Order, Summary] = {}
    for order in orders:
        began = time.process_time()
        summary = summaries[order] = replay(rows, cpus, order)
        yield Finding(f"  {order}: mean bounded slowdown", summary.mean_bounded_slowdown, "")
        yield Finding("    longest wait", summary.max_wait_s / 3600, "h")
        yield Finding("    time to replay", time.process_time() - began, "s")
    fair, easy = summaries["fair"], summaries["easy"]
    yield Finding(
        "  fair's slowdown, of easy's", 100 * fair.mean_bounded_slowdown / easy.mean_bounded_slowdown, "%", 55
    )
    yield Finding("  fair's longest wait, of easy's", 100 * fair.max_wait_s / easy.max_wait_s, "%", 125)


def main(arguments: list[str]) -> int:
    traces = [each.rpartition(":") for each in arguments if each != "--fcfs"]
    if not traces:
        raise SystemExit(__doc__)
    return report(each for name, _, cpus in traces for each in findings(Path(name), int(cpus), "--fcfs" in arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
