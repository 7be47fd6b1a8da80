"""Measures the fast path against its targets, on a real console: `.venv/bin/python benchmarks/speed.py`.

Run it as root, so that jobs get their own account, and on an otherwise idle machine. It exits 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain

import httpx
import psutil

from benchmarks.findings import Finding, report
from gridconsole.client import Client
from tests.rig import Console, until

SLOTS = 2
STARTS = 300
ARRAY = 10_000
ARRAY_ROUNDS = 3
HUGE = 1_000_000
IDLE_S = 30


def start_latency(client: Client, http: httpx.Client) -> Iterator[Finding]:
    """From just before the request to the clock as the job itself first reads it."""
    waits_ms = []
    for _ in range(STARTS):
        time.sleep(0.1)  # The pool is idle again.
        began = time.time()
        job_id = http.post("/api/v1/jobs", json={"command": ["date", "+%s.%N"]}).json()["id"]
        time.sleep(0.1)  # Asking at once would compete with the start being measured.
        client.wait(job_id)
        waits_ms.append((float(client.output(job_id)) - began) * 1000)
    yield Finding(f"Submit to first instruction, median of {STARTS}", statistics.median(waits_ms), "ms", at_most=25)
    yield Finding("  99th percentile", statistics.quantiles(waits_ms, n=100)[-1], "ms", at_most=100)


def throughput(client: Client) -> Iterator[Finding]:
    ours, theirs = [], []
    for _ in range(ARRAY_ROUNDS):
        began = time.time()
        subprocess.run(["xargs", f"-P{SLOTS}", "-n1", "/bin/true"], input=b"x\n" * ARRAY, check=True)
        theirs.append(ARRAY / (time.time() - began))
        began = time.time()
        job = client.wait(client.submit(["/bin/true"], task_count=ARRAY).id)
        assert job.counts["completed"] == ARRAY and job.finished_at
        ours.append(ARRAY / (job.finished_at.timestamp() - began))
    yield Finding(f"{ARRAY:,} x /bin/true, median of {ARRAY_ROUNDS}", statistics.median(ours), "tasks/s")
    yield Finding(f"  xargs -P{SLOTS}, in turn with those", statistics.median(theirs), "tasks/s")
    yield Finding(
        "  our share of its rate", 100 * statistics.median(ours) / statistics.median(theirs), "%", at_least=40
    )


def huge_array(client: Client) -> Iterator[Finding]:
    began = time.monotonic()
    job_id = client.submit(["/bin/true"], task_count=HUGE).id
    yield Finding(f"Submitting {HUGE:,} tasks", (time.monotonic() - began) * 1000, "ms", at_most=1000)
    until(lambda: client.job(job_id).counts["completed"] > 2000)
    began = time.monotonic()
    client.cancel(job_id)
    until(lambda: client.job(job_id).is_finished)
    yield Finding("  cancelling them at full speed, until none runs", (time.monotonic() - began) * 1000, "ms", 2000)


def idle_agent(agent: psutil.Process) -> Iterator[Finding]:
    until(lambda: len(agent.children(recursive=True)) == 1)
    both = [agent, *agent.children()]

    def cpu_s() -> float:
        return sum(each.cpu_times().user + each.cpu_times().system for each in both)

    before = cpu_s()
    time.sleep(IDLE_S)
    yield Finding("Idle agent and its fork server, after all that: CPU", (cpu_s() - before) / IDLE_S * 100, "%", 1)
    yield Finding("  memory of the two (PSS)", sum(each.memory_full_info().pss for each in both) / 1e6, "MB", 50)
    yield Finding("  memory of the agent alone (RSS)", agent.memory_info().rss / 1e6, "MB", 50)
    yield Finding("  memory of the fork server alone (RSS)", both[1].memory_info().rss / 1e6, "MB")


def main() -> int:
    if os.geteuid() != 0:
        print("Not root: jobs will share this account, which the targets do not allow for.")
    with Console("--no-agent") as console, console.http() as http:
        agent = psutil.Process(console.node("bench", f"--cpus={SLOTS}").process.pid)
        client = console.admin
        return report(chain(start_latency(client, http), throughput(client), huge_array(client), idle_agent(agent)))


if __name__ == "__main__":
    sys.exit(main())
