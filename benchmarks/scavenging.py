"""How little a machine's owner notices scavenged work: `.venv/bin/python -m benchmarks.scavenging`, on a quiet machine.

A real agent keeps every core busy with a job, and the console is stopped before anything is timed.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import psutil

from benchmarks.findings import Finding, report
from tests.rig import Console, until
from tests.terminal import Terminal

RETURNS = 8
CORES = len(os.sched_getaffinity(0))
BUSY = ["sh", "-c", "while :; do :; done"]
OWNERS_WORK = [sys.executable, "-c", "sum(range(60_000_000))"]
RULE = {"name": "Desktops", "idle_s": 10, "owner_cpus": 0, "evict_after_s": 0}


def _timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def _owners_work_s() -> float:
    """On every core at once, so that there is none to spare."""
    return _timed(lambda: [each.wait() for each in [subprocess.Popen(OWNERS_WORK) for _ in range(CORES)]])


def _slowdown_percent(tasks: list[psutil.Process]) -> float:
    """With the tasks stopped and going in turn, since a virtual machine's speed drifts."""
    ratios = []
    for _ in range(RETURNS):
        beside_s = _owners_work_s()
        for each in tasks:
            each.suspend()
        ratios.append(beside_s / _owners_work_s())
        for each in tasks:
            each.resume()
    return 100 * (statistics.median(ratios) - 1)


def _await(tasks: list[psutil.Process], *, stopped: bool) -> None:
    until(lambda: all((each.status() == psutil.STATUS_STOPPED) == stopped for each in tasks), 180)


def _start(console: Console, rule: dict[str, object]) -> tuple[psutil.Process, list[psutil.Process]]:
    console.admin.change_policy("default", scavenging=[rule])
    agent = console.node("desk")
    job = console.admin.submit(BUSY, task_count=CORES)
    until(lambda: console.admin.job(job.id).counts["running"] == CORES, 180)
    console.up.stop()
    return psutil.Process(agent.process.pid), [each for each in agent.descendants() if each.cmdline() == BUSY]


def by_keyboard() -> Iterator[Finding]:
    delays = []
    with Terminal() as terminal, Console("--no-agent") as console:
        agent, tasks = _start(console, RULE)
        slowdown = _slowdown_percent(tasks)
        yield Finding("Beside tasks that go on, the owner's work is slower by", slowdown, "%")
        agent.cpu_percent()
        for _ in range(RETURNS):
            _await(tasks, stopped=False)
            time.sleep(random.random())
            terminal.type()
            delays.append(_timed(lambda: _await(tasks, stopped=True)))
        yield Finding("The agent's share of a core meanwhile", agent.cpu_percent(), "%")
    yield Finding(f"From a key until every task is suspended, {RETURNS} times: median", statistics.median(delays), "s")
    yield Finding("  the longest", max(delays), "s", at_most=2)


def by_load() -> Iterator[Finding]:
    delays = []
    with Console("--no-agent") as console:
        _, tasks = _start(console, RULE | {"idle_s": 0, "owner_cpus": 0.5, "start": "true"})
        for _ in range(RETURNS):
            _await(tasks, stopped=False)
            time.sleep(3 + random.random())
            _await(tasks, stopped=False)
            with subprocess.Popen(BUSY) as owners:
                delays.append(_timed(lambda: _await(tasks, stopped=True)))
                owners.kill()
    yield Finding(f"From the owner's taking a core until that, {RETURNS} times: median", statistics.median(delays), "s")
    yield Finding("  the longest", max(delays), "s", at_most=2)


if __name__ == "__main__":
    sys.exit(report(each for trial in (by_keyboard, by_load) for each in trial()))
