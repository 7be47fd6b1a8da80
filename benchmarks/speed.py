"""A huge array and an idle agent, on a real console: `.venv/bin/python benchmarks/speed.py`.

Starts and throughput are in `benchmarks.peers`.
Run it as root, so that jobs get their own account, and on an otherwise idle machine. It exits 1 if a target is missed.
"""

import os
import sys
import time
from collections.abc import Iterator
from itertools import chain

import psutil

from benchmarks.findings import Finding, report
from gridconsole.client import Client
from tests.rig import Console, until

SLOTS = 2
HUGE = 1_000_000
IDLE_S = 30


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
    with Console("--no-agent") as console:
        agent = psutil.Process(console.node("bench", f"--cpus={SLOTS}").process.pid)
        return report(chain(huge_array(console.admin), idle_agent(agent)))


if __name__ == "__main__":
    sys.exit(main())
