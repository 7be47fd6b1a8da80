"""Times the scheduler on a large, full pool: `.venv/bin/python benchmarks/placement.py`.

It exits 1 if a target is missed.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random

from benchmarks.findings import Finding, report
from gridconsole.scheduler.model import Claim, Job, Node
from tests.scheduler.floor import A100, GIB, T4, Floor, group, job, node, policy, rule

NODES = 3000
WAITING = 100_000
SHAPES = 200
USERS = 50
ROUNDS = 300
HEARTBEATS_PER_ROUND = 10
TARGET_MS = 10

REQUIREMENTS = [
    "",
    'OpSys == "LINUX" && Memory >= 131072',
    'Rack != "r7" && Arch == "X86_64"',
    "HasAvx512",
    "LoadAvg < 70",
]
POLICY = {
    "start": 'Owner != "blocked" && (RequestCpus <= 16 || Cpus >= 64)',
    "groups": [group('Rack == "r0"', start="Interactive =?= true")],
    "rules": [rule(cpus=4, memory_mb=16 * GIB)],
}

random, job_ids = Random(0), count(1)


def make_node(number: int) -> Node:
    """Of three sizes, in 30 racks. A tenth have GPUs."""
    gpus = [random.choice([A100, T4])] * 4 if number % 10 == 3 else []
    attributes = {"Rack": f'"r{number // 100}"', "HasAvx512": random.choice(["true", "false"])}
    return node(number, random.choice([32, 48, 64]), gpus=gpus, attributes=attributes)


def make_job(**asks: object) -> Job:
    made, user = job(next(job_ids), **asks), random.randrange(USERS)
    return replace(made, owner=user, request=made.request._replace(owner_name=f"user{user}"))


def flood_job(shape: int) -> Job:
    """The pool's START reads the owner, so a shape is one user's way of asking."""
    cpus, user = (1, 2, 4, 8)[shape % 4], shape // 4
    made = job(next(job_ids), cpus=cpus, memory_mb=cpus * (1 + user % 4) * GIB, requirements=REQUIREMENTS[user % 5])
    return replace(made, owner=user, request=made.request._replace(owner_name=f"user{user}"))


def settle(floor: Floor, *jobs: Job) -> list[Claim]:
    """As the controller does: pass after pass, until every expression has been judged."""
    claims = floor.plan(*jobs)
    while floor.scheduler.is_behind:
        claims += floor.plan()
    return claims


def full_pool() -> Floor:
    floor = Floor(map(make_node, range(NODES)), stopwatch=time.perf_counter, **POLICY)
    while missing := WAITING - sum(each.tasks.count for each in floor.jobs):
        settle(floor, *(flood_job(number % SHAPES) for number in range(missing)))
    return floor


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def rounds(floor: Floor, what: str, action: Callable[[], float], target: float | None) -> Iterator[Finding]:
    times_ms = []
    for _ in range(ROUNDS):
        floor.now += 0.02
        for each in random.sample(floor.nodes, HEARTBEATS_PER_ROUND):
            floor.scheduler.node_measured(each, random.uniform(0, each.cpus), 0)
        settle(floor)
        times_ms.append(action())
    yield Finding(f"{what}: median", statistics.median(times_ms), "ms", target)
    yield Finding("  99th percentile", statistics.quantiles(times_ms, n=100)[-1], "ms", target)
    yield Finding("  slowest", max(times_ms), "ms")


def place_new(floor: Floor, asks: Callable[[], dict[str, object]]) -> float:
    wanted, began = make_job(**asks()), time.perf_counter()
    claims = floor.plan(wanted)
    while not wanted.claims:
        if not floor.scheduler.is_behind:
            raise SystemExit("A new job was not placed.")
        claims += floor.plan()
    elapsed_ms = (time.perf_counter() - began) * 1000
    floor.end(*(claim for claim in claims if claim.job is wanted))
    return elapsed_ms


def findings() -> Iterator[Finding]:
    floor = full_pool()
    yield Finding(f"Running, on {NODES:,} nodes, with {WAITING:,} waiting", len(floor.running), "tasks")
    interactive = {"attributes": {"Interactive": "true"}}
    arrivals: dict[str, Callable[[], dict[str, object]]] = {
        "A new GPU job": lambda: {"gpus": 1, "cpus": 4},
        "A new job with Requirements never seen": lambda: {
            **interactive,
            "requirements": f"Memory > {random.randrange(100_000)} && HasAvx512",
            "rank": "Cpus",
        },
        "A new job that names its machine": lambda: {
            **interactive,
            "requirements": f'Machine == "n{random.randrange(100)}"',
        },
    }
    for what, asks in arrivals.items():
        yield from rounds(floor, what, partial(place_new, floor, asks), TARGET_MS)

    running = list(floor.running)

    def refill() -> float:
        floor.end(running.pop(random.randrange(len(running))))
        return timed(floor.plan)

    yield from rounds(floor, "Refilling after a task ends", refill, TARGET_MS)
    yield Finding(
        "Following a new policy, to the last verdict",
        timed(lambda: (floor.follow(policy(**POLICY)), settle(floor))),
        "ms",
        1000,
    )
    yield Finding("Explaining one job, from scratch", timed(partial(floor.why, flood_job(3))), "ms")


if __name__ == "__main__":
    sys.exit(report(findings()))
