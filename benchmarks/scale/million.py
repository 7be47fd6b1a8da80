"""Task after task on one real agent of two slots, which leaves the history that the rest of the run needs."""

import signal
import time
from collections import deque
from collections.abc import Iterator

import psutil

from benchmarks.findings import Finding
from benchmarks.scale.servers import memory_mb, servers_memory_mb
from gridconsole.client import Client
from tests.rig import Console

NODE = "real"
_TASKS_PER_JOB = 1000
_JOBS_AHEAD = 3


def _run(client: Client, tasks: int) -> float:
    """Gives their rate."""
    began, submitted = time.time(), deque[int]()
    for _ in range(tasks // _TASKS_PER_JOB):
        submitted.append(client.submit(["/bin/true"], task_count=_TASKS_PER_JOB).id)
        while len(submitted) >= _JOBS_AHEAD:
            time.sleep(0.25)
            while submitted and client.job(submitted[0]).is_finished:
                assert client.job(submitted.popleft()).counts["completed"] == _TASKS_PER_JOB
    ends = [client.wait(each).finished_at for each in submitted]
    return tasks / (max(each.timestamp() for each in ends if each) - began)


def in_a_row(console: Console, client: Client, tasks: int) -> Iterator[Finding]:
    agent = console.node(NODE, "--cpus=2")
    rates, servers_mb, agent_mb = [], [], []
    for _ in range(10):
        rates.append(_run(client, tasks // 10))
        servers_mb.append(servers_memory_mb(console))
        agent_mb.append(memory_mb(psutil.Process(agent.process.pid), *agent.descendants()))
    agent.stop(signal.SIGTERM)
    console.admin.drain(NODE)
    yield Finding(f"{tasks:,} tasks in a row: the first tenth", rates[0], "tasks/s")
    yield Finding("  the slowest tenth", min(rates), "tasks/s")
    yield Finding("  the last tenth, as a share of the first", 100 * rates[-1] / rates[0], "%", at_least=95)
    yield Finding("  the servers' memory after the first", servers_mb[0], "MB")
    yield Finding("  after the last, as a share of that", 100 * servers_mb[-1] / servers_mb[0], "%", at_most=110)
    yield Finding("  the agent's memory after the first", agent_mb[0], "MB")
    yield Finding("  after the last, as a share of that", 100 * agent_mb[-1] / agent_mb[0], "%", at_most=110)
