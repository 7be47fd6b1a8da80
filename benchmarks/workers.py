"""Warm workers beside `ProcessPoolExecutor`, on a real console: `.venv/bin/python -m benchmarks.workers`.

Run it on an otherwise idle machine. As root, it needs /usr/bin/python3 to be of this version, for the jobs' account.
"""

import operator
import os
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

from benchmarks.findings import Finding, report
from gridconsole.client import Client, GridExecutor
from tests.rig import Console

SLOTS = 2
WARM_CALLS = 1000
MAPPED = 50_000
ROUNDS = 3
REST_CALLS = 200
ECHO = 'echo ready 0; while read -r _ size; do read -r -N "$size" call; printf "ok %s\\n%s" "$size" "$call"; done'


def warm_call_ms(executor: Executor) -> list[float]:
    waits_ms = []
    for number in range(WARM_CALLS):
        began = time.perf_counter()
        assert executor.submit(operator.neg, number).result() == -number
        waits_ms.append((time.perf_counter() - began) * 1000)
    return waits_ms


def calls_per_s(executor: Executor, chunksize: int = 1) -> float:
    rates, count = [], MAPPED * (1 if chunksize == 1 else 10)
    for _ in range(ROUNDS):
        began = time.perf_counter()
        assert sum(executor.map(operator.neg, range(count), chunksize=chunksize)) == -sum(range(count))
        rates.append(count / (time.perf_counter() - began))
    return statistics.median(rates)


def measure(name: str, executor: Executor, *, has_targets: bool) -> Iterator[Finding]:
    with executor:
        began = time.perf_counter()
        executor.submit(operator.neg, 1).result()
        yield Finding(f"{name}: the first call", (time.perf_counter() - began) * 1000, "ms")
        list(executor.map(time.sleep, [0.5] * 2 * SLOTS))  # Both workers are then warm.
        waits_ms = warm_call_ms(executor)
        median_ms = statistics.median(waits_ms)
        yield Finding(f"  a warm call, median of {WARM_CALLS:,}", median_ms, "ms", at_most=15 if has_targets else None)
        yield Finding("  99th percentile", statistics.quantiles(waits_ms, n=100)[-1], "ms")
        what = f"  map over {MAPPED:,}, median of {ROUNDS}"
        yield Finding(what, calls_per_s(executor), "calls/s", at_least=5000 if has_targets else None)
        yield Finding("  with chunksize=100, over ten times as many", calls_per_s(executor, 100), "calls/s")


def over_rest(client: Client) -> Iterator[Finding]:
    job = client.submit(["bash", "-c", ECHO], workers={}, task_count=SLOTS)
    client.call(job.id, ["warm"] * 1000)
    waits_ms = []
    for _ in range(REST_CALLS):
        began = time.perf_counter()
        assert client.call(job.id, ["x"])[0].data == "x"
        waits_ms.append((time.perf_counter() - began) * 1000)
    yield Finding(f"REST, to a bash worker: one call, median of {REST_CALLS}", statistics.median(waits_ms), "ms")
    began = time.perf_counter()
    assert {each.state for each in client.call(job.id, ["x"] * 10_000)} == {"ok"}
    yield Finding("  10,000 in one request", 10_000 / (time.perf_counter() - began), "calls/s")


def findings(console: Console) -> Iterator[Finding]:
    yield from measure("ProcessPoolExecutor", ProcessPoolExecutor(SLOTS), has_targets=False)
    python = "/usr/bin/python3" if os.geteuid() == 0 else None
    yield from measure("GridExecutor", GridExecutor(SLOTS, python=python, client=console.admin), has_targets=True)
    yield from over_rest(console.admin)


def main() -> int:
    with Console("--no-agent") as console:
        console.node("bench", f"--cpus={SLOTS}")
        return report(findings(console))


if __name__ == "__main__":
    sys.exit(main())
